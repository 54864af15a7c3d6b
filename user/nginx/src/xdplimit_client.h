/*
 * A worker's client of `xdplimit serve`. The checks that are ready together go in one request
 * to /check-batch, which user/serve/check_batch.h describes. Nothing here blocks.
 */
#pragma once

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_event.h>
#include <stdbool.h>

enum {
    XDPLIMIT_MAX_BATCH_SIZE = 16384 /* as in serve; no line may be longer */
};

struct xdplimit_check {
    /* Set by the caller. */
    ngx_str_t line; /* with its newline */
    ngx_pool_t *pool;
    ngx_event_t done; /* posted once there is an answer, or none will come */

    ngx_str_t answer; /* in `pool`, without its newline; empty if serve gave none */

    ngx_queue_t link; /* link.next is NULL unless the client holds the check */
    ngx_uint_t position;
};

struct xdplimit_client;

struct xdplimit_timeouts {
    ngx_msec_t answer;
    ngx_msec_t start; /* for a connection's first, as systemd accepts it while serve restarts */
};

/* Connects only when first used, so each worker's copy has connections of its own. */
struct xdplimit_client *xdplimit_client_new(ngx_pool_t *pool, ngx_addr_t *server,
                                            struct xdplimit_timeouts timeouts);
void xdplimit_client_close(struct xdplimit_client *client);

void xdplimit_check_submit(struct xdplimit_client *client, struct xdplimit_check *check);

/* Safe in any state. Afterwards `done` will not run, whether it was posted or is a timer. */
void xdplimit_check_cancel(struct xdplimit_check *check);

/*
 * Adds `delta` to what the check with these fields was charged. The client keeps a copy until serve
 * has taken it, and sends it again only if serve cannot have.
 */
void xdplimit_settlement_submit(struct xdplimit_client *client, ngx_str_t fields, ngx_int_t delta,
                                ngx_msec_t charged_ms);

/* Takes from `rest` what stands before the first `separator`, or all of it. */
ngx_str_t xdplimit_split(ngx_str_t *rest, u_char separator);
