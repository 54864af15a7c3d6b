#include "xdplimit_settle.h"

#include "xdplimit_inputs.h"

/* nginx's own, which is the same for every request and both directions. */
static ngx_event_handler_pt client_event_handler;

/* An upload that breaks off leaves no answer to wait for, and a tunnel has had its answer. */
static bool is_backend_working(const ngx_http_request_t *r)
{
    const ngx_http_upstream_t *upstream = r->upstream;

    return r == r->main && upstream && upstream->cleanup && upstream->request_sent &&
           !r->reading_body && !upstream->upgrade;
}

/* Every upstream module watches the client through these handlers, also for an HTTP/2 reset. */
static void on_client_event(ngx_event_t *event)
{
    const ngx_connection_t *c = event->data;
    ngx_http_request_t *r = c->data;

    if (is_backend_working(r)) {
        r->read_event_handler = ngx_http_block_reading;
        if (!r->header_sent)
            r->write_event_handler = ngx_http_request_empty_handler;
    }
    client_event_handler(event);
}

/* nginx sets a connection's handlers anew when the request ends. */
void xdplimit_outlast_client(ngx_http_request_t *r)
{
    const ngx_connection_t *c = r->connection;

    client_event_handler = client_event_handler ?: c->read->handler;
    if (c->read->handler == client_event_handler && c->write->handler == client_event_handler)
        c->read->handler = c->write->handler = on_client_event;
}

void xdplimit_settle_question(ngx_http_request_t *r, const struct question *question,
                              ngx_int_t final_cost)
{
    const struct main_conf *conf = ngx_http_get_module_main_conf(r, ngx_http_xdplimit_module);
    const ngx_str_t text = question->inputs[INPUT_COST];
    const ngx_int_t cost = text.len ? xdplimit_parse_cost(text) : 1;

    if (question->admitted && cost != NGX_ERROR && final_cost != cost)
        xdplimit_settlement_submit(conf->client, question->fields, final_cost - cost,
                                   question->answered_ms);
}

static bool has_reached_backend(const ngx_http_request_t *r)
{
    const ngx_array_t *tries = r->upstream_states;

    for (ngx_uint_t i = 0; tries && i < tries->nelts; i++)
        if (((const ngx_http_upstream_state_t *)tries->elts)[i].bytes_sent)
            return true;
    return false;
}

/* The client left, and neither nginx nor a backend had begun to serve it. */
static bool is_abandoned(const ngx_http_request_t *r)
{
    const ngx_connection_t *c = r->connection;

    return (c->error || c->timedout || r->headers_out.status == NGX_HTTP_CLIENT_CLOSED_REQUEST) &&
           !r->header_sent && !has_reached_backend(r);
}

/* NGX_ERROR if the cost stays. */
static ngx_int_t read_final_cost(ngx_http_request_t *r, ngx_http_complex_value_t *value)
{
    const ngx_str_t text = xdplimit_read_late_value(r, value);
    const ngx_int_t cost = xdplimit_parse_cost(text);

    if (text.len && cost == NGX_ERROR)
        ngx_log_error(NGX_LOG_ERR, r->connection->log, 0,
                      "xdplimit: the value of xdplimit_settle is not a whole number from 0 to "
                      "1000000000, so the request keeps its cost");
    return cost;
}

void xdplimit_settle_request(const struct request_state *state)
{
    ngx_http_request_t *r = state->request;
    const ngx_int_t cost = is_abandoned(r) ? 0 : read_final_cost(r, state->final_cost);

    for (const struct question *each = state->last; each && cost != NGX_ERROR;
         each = each->previous)
        xdplimit_settle_question(r, each, cost);
}
