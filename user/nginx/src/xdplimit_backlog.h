/* A worker's settlements, which outlive their requests, from their making until serve has them. */
#pragma once

#include <ngx_config.h>
#include <ngx_core.h>
#include <stdbool.h>

/* Each settlement is in `unsent`, or in a queue that stands for the batch it was sent in. */
struct xdplimit_backlog {
    ngx_queue_t unsent;
    size_t size; /* of them all */
    bool has_logged;
    ngx_msec_t logged_ms;
};

/* With too many waiting, it is dropped. */
void xdplimit_backlog_add(struct xdplimit_backlog *backlog, ngx_str_t fields, ngx_int_t delta,
                          ngx_msec_t charged_ms);

/* Writes the lines of as many as fit, up to `max_count`, and moves them. Returns how many. */
size_t xdplimit_backlog_write(struct xdplimit_backlog *backlog, ngx_queue_t *sent,
                              ngx_buf_t *output, size_t max_count);

/* Takes serve's status for the first of `sent`. True if that one is to be sent again. */
bool xdplimit_backlog_confirm(struct xdplimit_backlog *backlog, ngx_queue_t *sent,
                              ngx_int_t status);

/* Gives up all in the queue. The log is told why, at most once a minute. */
void xdplimit_backlog_drop(struct xdplimit_backlog *backlog, ngx_queue_t *queue, const char *cause);
