#include "xdplimit_request.h"

#include "xdplimit_inputs.h"
#include "xdplimit_settle.h"

/* A client on a Unix socket has no address, unless realip gives it one. It is on this host. */
#define LOCAL_CLIENT "127.0.0.1"

enum {
    MAX_EARLIER_ROUTES = 4, /* as in serve */
    ESCAPED_SIZE = 3,
    MAX_FRAME_SIZE = 256, /* the fields' names, an address, and what a settlement adds */
    MAX_VALUES_SIZE = (1 + MAX_EARLIER_ROUTES) * MAX_ROUTE_SIZE + 2 * MAX_WORD_SIZE + MAX_KEY_SIZE +
                      MAX_SUBJECT_SIZE,
};

_Static_assert(MAX_FRAME_SIZE + ESCAPED_SIZE * MAX_VALUES_SIZE <= XDPLIMIT_MAX_BATCH_SIZE,
               "a line must fit in a batch");

static ngx_http_output_header_filter_pt next_header_filter;

static void release_state(void *data)
{
    struct request_state *state = data;

    xdplimit_check_cancel(&state->check);
}

struct request_state *xdplimit_find_state(const ngx_http_request_t *r)
{
    for (const ngx_pool_cleanup_t *cleanup = r->pool->cleanup; cleanup; cleanup = cleanup->next)
        if (cleanup->handler == release_state)
            return cleanup->data;
    return NULL;
}

static struct request_state *create_state(ngx_http_request_t *r)
{
    ngx_pool_cleanup_t *cleanup = ngx_pool_cleanup_add(r->pool, sizeof(struct request_state));

    if (!cleanup)
        return NULL;

    struct request_state *state = cleanup->data;

    *state = (struct request_state){
        .request = r,
        .check = {.pool = r->pool, .done = {.data = state, .log = r->connection->log}},
    };
    cleanup->handler = release_state;
    return state;
}

static void resume(ngx_event_t *event)
{
    const struct request_state *state = event->data;
    ngx_http_request_t *r = state->request;
    ngx_connection_t *c = r->connection;

    ngx_http_set_log_request(c->log, r);
    r->read_event_handler = ngx_http_block_reading;
    r->write_event_handler = ngx_http_core_run_phases;
    if (c->error)
        ngx_http_finalize_request(r, NGX_HTTP_CLIENT_CLOSED_REQUEST);
    else if (ngx_handle_read_event(c->read, 0) != NGX_OK)
        ngx_http_finalize_request(r, NGX_HTTP_INTERNAL_SERVER_ERROR);
    else
        ngx_http_core_run_phases(r);
    ngx_http_run_posted_requests(c);
}

/* A client that hangs up meanwhile, or has already, ends its request at once. */
static void delay(struct request_state *state, ngx_msec_t delay_ms)
{
    ngx_http_request_t *r = state->request;
    ngx_event_t *read = r->connection->read;

    state->check.done.handler = resume;
    ngx_add_timer(&state->check.done, delay_ms);
    r->read_event_handler = ngx_http_test_reading;
    if (read->ready) {
        ngx_post_event(read, &ngx_posted_events);
    } else if (ngx_handle_read_event(read, 0) != NGX_OK) {
        ngx_http_finalize_request(r, NGX_HTTP_INTERNAL_SERVER_ERROR);
    }
}

static ngx_int_t take_number(ngx_str_t *fields)
{
    const ngx_str_t field = xdplimit_split(fields, '\t');

    return ngx_atoi(field.data, field.len);
}

static void on_answer(ngx_event_t *event)
{
    struct request_state *state = event->data;
    ngx_str_t fields = state->check.answer;
    const ngx_int_t status = fields.len ? take_number(&fields) : NGX_ERROR;
    const ngx_int_t delay_ms = fields.len ? take_number(&fields) : 0;
    const bool judged = status == NGX_HTTP_OK || status == NGX_HTTP_TOO_MANY_REQUESTS ||
                        status == NGX_HTTP_FORBIDDEN || status == NGX_HTTP_BAD_REQUEST;

    state->status = judged ? (ngx_uint_t)status : NGX_HTTP_SERVICE_UNAVAILABLE;
    state->last->admitted = status == NGX_HTTP_OK;
    state->last->answered_ms = ngx_current_msec;
    if (status == NGX_HTTP_BAD_REQUEST)
        ngx_log_error(NGX_LOG_ERR, event->log, 0,
                      "xdplimit: $xdplimit_cost is not a whole number from 0 to 1000000000");
    if (!xdplimit_headers_take(state->request, fields, status != NGX_HTTP_OK, &state->headers))
        state->status = NGX_HTTP_INTERNAL_SERVER_ERROR;
    if (delay_ms > 0 && !state->request->connection->error)
        delay(state, delay_ms);
    else
        resume(event);
}

static u_char *write_value(u_char *at, const char *start, ngx_str_t value)
{
    at = ngx_cpymem(at, start, strlen(start));
    return (u_char *)ngx_escape_uri(at, value.data, value.len, NGX_ESCAPE_URI_COMPONENT);
}

static u_char *write_field(u_char *at, const char *start, ngx_str_t value)
{
    return value.len ? write_value(at, start, value) : at;
}

static bool write_line(struct request_state *state, struct question *question)
{
    ngx_http_request_t *r = state->request;
    const ngx_connection_t *c = r->connection;
    const ngx_str_t address =
        c->sockaddr->sa_family == AF_UNIX ? (ngx_str_t)ngx_string(LOCAL_CLIENT) : c->addr_text;
    const ngx_str_t method = {ngx_min(r->method_name.len, MAX_WORD_SIZE), r->method_name.data};
    const struct question *early = question->early ?: question;
    u_char line[XDPLIMIT_MAX_BATCH_SIZE];
    u_char *at = ngx_sprintf(line, "address=%V", &address);
    size_t routes = 0;

    at = write_field(at, "&method=", method);
    at = write_field(at, "&route=", question->inputs[INPUT_ROUTE]);
    at = write_field(at, "&key=", question->inputs[INPUT_KEY]);
    at = write_field(at, "&subject=", question->inputs[INPUT_SUBJECT]);
    for (const struct question *each = early->previous; each; each = each->previous)
        if (!each->early && routes++ < MAX_EARLIER_ROUTES)
            at = write_value(at, "&after=", each->inputs[INPUT_ROUTE]);
    if (early->awaits)
        at = ngx_sprintf(at, question->early ? "&awaited=%ui" : "&awaits=%ui", early->awaits);
    question->fields.len = at - line;
    at = write_field(at, "&cost=", question->inputs[INPUT_COST]);
    *at++ = '\n';
    state->check.line = (ngx_str_t){at - line, ngx_pstrdup(r->pool, &(ngx_str_t){at - line, line})};
    question->fields.data = state->check.line.data;
    return state->check.line.data;
}

static ngx_int_t ask(struct request_state *state, struct question *question)
{
    ngx_http_request_t *r = state->request;
    const struct main_conf *conf = ngx_http_get_module_main_conf(r, ngx_http_xdplimit_module);

    question->previous = state->last;
    if (!write_line(state, question))
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    state->last = question;
    state->check.done.handler = on_answer;
    r->read_event_handler = ngx_http_block_reading;
    r->write_event_handler = ngx_http_request_empty_handler;
    xdplimit_check_submit(conf->client, &state->check);
    return NGX_AGAIN;
}

static ngx_int_t ask_early(struct request_state *state, ngx_str_t route)
{
    ngx_http_request_t *r = state->request;
    struct question *question = ngx_palloc(r->pool, sizeof(*question));

    if (!question)
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    *question = (struct question){.loc_conf = r->loc_conf, .inputs[INPUT_ROUTE] = route};
    question->inputs[INPUT_COST] = xdplimit_read_input(r, INPUT_COST);
    for (enum input input = INPUT_KEY; input <= INPUT_SUBJECT; input++)
        if (xdplimit_is_late(r, input))
            question->awaits |= 1U << input;
        else
            question->inputs[input] = xdplimit_read_input(r, input);
    return ask(state, question);
}

static ngx_int_t ask_late(struct request_state *state, struct question *early)
{
    ngx_http_request_t *r = state->request;
    struct question *question = ngx_palloc(r->pool, sizeof(*question));

    if (!question)
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    *question = (struct question){.early = early};
    for (enum input input = 0; input < INPUTS; input++)
        question->inputs[input] = early->awaits & 1U << input
                                      ? xdplimit_read_late_input(r, early->loc_conf, input)
                                      : early->inputs[input];
    early->followed = true;
    return ask(state, question);
}

/* An internal redirect may bring a request to a route whose rules have yet to see it. */
static bool is_checked(const struct request_state *state, ngx_str_t route)
{
    for (const struct question *each = state->last; each; each = each->previous) {
        const ngx_str_t name = each->inputs[INPUT_ROUTE];

        if (!route.len ||
            (name.len == route.len && ngx_strncasecmp(name.data, route.data, route.len) == 0))
            return true;
    }
    return false;
}

static bool must_refuse(const struct request_state *state, const struct location_conf *location)
{
    const bool excused =
        state->status == NGX_HTTP_SERVICE_UNAVAILABLE && location->failure_mode == FAIL_OPEN;

    return state->last && state->status != NGX_HTTP_OK && !excused;
}

/* An early question and its late one stand for one check, and a refused check costs nothing. */
static ngx_int_t refuse(struct request_state *state)
{
    ngx_http_request_t *r = state->request;

    ngx_log_error(NGX_LOG_INFO, r->connection->log, 0, "xdplimit: refused with %ui", state->status);
    state->refused = true;
    if (state->last->early)
        xdplimit_settle_question(r, state->last->early, 0);
    return (ngx_int_t)state->status;
}

/* Neither an error page nor a backend's redirect changes how the work is priced. */
static void note_final_cost(struct request_state *state, const struct location_conf *location)
{
    const ngx_http_request_t *r = state->request;

    if (location->final_cost && (!state->final_cost || (!r->error_page && !r->upstream)))
        state->final_cost = location->final_cost;
}

static bool is_on_in_server(ngx_http_request_t *r)
{
    const ngx_http_core_srv_conf_t *server = ngx_http_get_module_srv_conf(r, ngx_http_core_module);
    const struct location_conf *conf = server->ctx->loc_conf[ngx_http_xdplimit_module.ctx_index];

    return conf->enabled;
}

/* Runs again when a check or a delay is over, and after each internal redirect. */
static ngx_int_t preaccess_handler(ngx_http_request_t *r)
{
    const struct location_conf *location =
        ngx_http_get_module_loc_conf(r, ngx_http_xdplimit_module);
    struct request_state *state = xdplimit_find_state(r);

    /* This is the site's error_page for the refusal. */
    if (state && state->refused) {
        xdplimit_forget_password(r);
        return NGX_DECLINED;
    }
    /* A location that opts out may have the same backend. */
    if (!state && r == r->main && (location->enabled || is_on_in_server(r)))
        xdplimit_forget_claims(r);
    if (!location->enabled || r != r->main)
        return NGX_DECLINED;
    if (!state && !(state = create_state(r)))
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    if (must_refuse(state, location))
        return refuse(state);
    note_final_cost(state, location);
    /* A volatile variable may differ at each reading, so read it once for each location. */
    if (ngx_http_get_module_ctx(r, ngx_http_xdplimit_module))
        return NGX_DECLINED;
    ngx_http_set_ctx(r, state, ngx_http_xdplimit_module);

    const ngx_str_t route = xdplimit_read_input(r, INPUT_ROUTE);

    return is_checked(state, route) ? NGX_DECLINED : ask_early(state, route);
}

/*
 * Runs again when a check or a delay is over. A request that auth_request turned away may come here
 * through an error_page, and must not be served there with rules left out.
 */
static ngx_int_t precontent_handler(ngx_http_request_t *r)
{
    const struct location_conf *location =
        ngx_http_get_module_loc_conf(r, ngx_http_xdplimit_module);
    struct request_state *state = r == r->main ? xdplimit_find_state(r) : NULL;

    xdplimit_keep_late_variables(r);
    if (!state || state->refused)
        return NGX_DECLINED;
    if (location->enabled && must_refuse(state, location))
        return refuse(state);
    for (struct question *each = state->last; each && location->enabled; each = each->previous)
        if (each->awaits && !each->followed)
            return ask_late(state, each);
    note_final_cost(state, location);
    if (state->final_cost)
        xdplimit_outlast_client(r);
    return NGX_DECLINED;
}

static ngx_int_t log_handler(ngx_http_request_t *r)
{
    const struct request_state *state = r == r->main ? xdplimit_find_state(r) : NULL;

    if (state && state->final_cost && !state->refused)
        xdplimit_settle_request(state);
    return NGX_OK;
}

static ngx_int_t header_filter(ngx_http_request_t *r)
{
    const struct request_state *state = r == r->main ? xdplimit_find_state(r) : NULL;

    if (!state)
        return next_header_filter(r);
    /* The site's error page wants a password, so nginx's own takes its place. */
    if (state->refused && r->headers_out.status == NGX_HTTP_UNAUTHORIZED && !r->filter_finalize) {
        r->error_page = 1;
        r->keepalive = 0;
        return ngx_http_filter_finalize_request(r, NULL, (ngx_int_t)state->status);
    }
    if (!xdplimit_headers_send(r, &state->headers, state->refused))
        return NGX_ERROR;
    return next_header_filter(r);
}

/*
 * A phase before the content runs its handlers from last to first. Ours follows realip's, which
 * sets the address, and comes before those of try_files and mirror.
 */
ngx_int_t xdplimit_add_handlers(ngx_conf_t *cf)
{
    ngx_http_core_main_conf_t *core = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    ngx_array_t *phase = &core->phases[NGX_HTTP_PREACCESS_PHASE].handlers;
    ngx_http_handler_pt *precontent =
        ngx_array_push(&core->phases[NGX_HTTP_PRECONTENT_PHASE].handlers);
    ngx_http_handler_pt *log = ngx_array_push(&core->phases[NGX_HTTP_LOG_PHASE].handlers);

    if (!precontent || !log || !ngx_array_push(phase))
        return NGX_ERROR;

    ngx_http_handler_pt *handlers = phase->elts;

    ngx_memmove(handlers + 1, handlers, (phase->nelts - 1) * sizeof(*handlers));
    handlers[0] = preaccess_handler;
    *precontent = precontent_handler;
    *log = log_handler;
    next_header_filter = ngx_http_top_header_filter;
    ngx_http_top_header_filter = header_filter;
    return NGX_OK;
}
