#include "xdplimit_backlog.h"

#include <ngx_http.h>

enum {
    MAX_SIZE = 16 << 20, /* some 100,000 settlements */
    REMINDER_MS = 60000,
};

struct settlement {
    ngx_queue_t link;
    ngx_int_t delta;
    ngx_msec_t charged_ms;
    size_t size;
    u_char fields[];
};

static struct settlement *first_of(ngx_queue_t *queue)
{
    return ngx_queue_data(ngx_queue_head(queue), struct settlement, link);
}

static void move(struct settlement *settlement, ngx_queue_t *queue)
{
    ngx_queue_remove(&settlement->link);
    ngx_queue_insert_tail(queue, &settlement->link);
}

static void release(struct xdplimit_backlog *backlog, struct settlement *settlement)
{
    ngx_queue_remove(&settlement->link);
    backlog->size -= sizeof(*settlement) + settlement->size;
    ngx_free(settlement);
}

static void log_loss(struct xdplimit_backlog *backlog, const char *cause)
{
    if (backlog->has_logged && ngx_current_msec - backlog->logged_ms < REMINDER_MS)
        return;
    backlog->has_logged = true;
    backlog->logged_ms = ngx_current_msec;
    ngx_log_error(NGX_LOG_ERR, ngx_cycle->log, 0,
                  "xdplimit: some requests may not be settled, because %s", cause);
}

void xdplimit_backlog_add(struct xdplimit_backlog *backlog, ngx_str_t fields, ngx_int_t delta,
                          ngx_msec_t charged_ms)
{
    const size_t size = sizeof(struct settlement) + fields.len;
    struct settlement *settlement =
        backlog->size + size <= MAX_SIZE ? ngx_alloc(size, ngx_cycle->log) : NULL;

    if (!settlement) {
        log_loss(backlog, "too many wait for serve");
        return;
    }
    *settlement = (struct settlement){.delta = delta, .charged_ms = charged_ms, .size = fields.len};
    ngx_memcpy(settlement->fields, fields.data, fields.len);
    backlog->size += size;
    ngx_queue_insert_tail(&backlog->unsent, &settlement->link);
}

size_t xdplimit_backlog_write(struct xdplimit_backlog *backlog, ngx_queue_t *sent,
                              ngx_buf_t *output, size_t max_count)
{
    size_t count = 0;

    for (; count < max_count && !ngx_queue_empty(&backlog->unsent); count++) {
        struct settlement *next = first_of(&backlog->unsent);
        u_char *end =
            ngx_slprintf(output->last, output->end, "%*s&cost=0&settle=%i&age=%M\n", next->size,
                         next->fields, next->delta, ngx_current_msec - next->charged_ms);

        if (end == output->end)
            break;
        output->last = end;
        move(next, sent);
    }
    return count;
}

bool xdplimit_backlog_confirm(struct xdplimit_backlog *backlog, ngx_queue_t *sent, ngx_int_t status)
{
    /* No limiter is loaded, so nothing was taken. */
    if (status == NGX_HTTP_SERVICE_UNAVAILABLE) {
        move(first_of(sent), &backlog->unsent);
        return true;
    }
    if (status != NGX_HTTP_OK)
        log_loss(backlog, "serve rejects their settlements");
    release(backlog, first_of(sent));
    return false;
}

void xdplimit_backlog_drop(struct xdplimit_backlog *backlog, ngx_queue_t *queue, const char *cause)
{
    for (ngx_queue_t *link = ngx_queue_head(queue), *next; link != queue; link = next) {
        next = ngx_queue_next(link);
        log_loss(backlog, cause);
        release(backlog, ngx_queue_data(link, struct settlement, link));
    }
}
