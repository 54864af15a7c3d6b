/*
 * Asks `xdplimit serve` about each request, and refuses or delays it as told. It runs in the
 * preaccess phase, as limit_req does, so it comes before passwords and can never grant access.
 */
#include "xdplimit_client.h"
#include "xdplimit_headers.h"

#define DEFAULT_HOST "127.0.0.1"

/* A client on a Unix socket has no address, unless realip gives it one. It is on this host. */
#define LOCAL_CLIENT "127.0.0.1"

enum {
    DEFAULT_PORT = 9464,
    DEFAULT_TIMEOUT_MS = 1000,
    DEFAULT_START_TIMEOUT_MS = 10000,

    /* Longer values are cut, or a client could have its check refused and so pass unjudged. */
    MAX_ROUTE_SIZE = 128,
    MAX_WORD_SIZE = 32,     /* likewise more than any method or cost */
    MAX_EARLIER_ROUTES = 4, /* as in serve */
    MAX_KEY_SIZE = 4097,    /* one more than any key has, so that a cut one matches none */
    MAX_COST = 1000000000,  /* as in serve */
    ESCAPED_SIZE = 3,
    MAX_FRAME_SIZE = 192, /* the fields' names, and an address */
    MAX_VALUES_SIZE = (1 + MAX_EARLIER_ROUTES) * MAX_ROUTE_SIZE + 2 * MAX_WORD_SIZE + MAX_KEY_SIZE,
};

_Static_assert(MAX_FRAME_SIZE + ESCAPED_SIZE * MAX_VALUES_SIZE <= XDPLIMIT_MAX_BATCH_SIZE,
               "a line must fit in a batch");

enum failure_mode {
    FAIL_OPEN,
    FAIL_CLOSED,
};

/* What a site may say of a request. Each has a directive, and a variable of the same name. */
enum input {
    INPUT_ROUTE,
    INPUT_KEY,
    INPUT_COST,
    INPUTS,
};

static ngx_str_t input_names[INPUTS] = {
    [INPUT_ROUTE] = ngx_string("xdplimit_route"),
    [INPUT_KEY] = ngx_string("xdplimit_key"),
    [INPUT_COST] = ngx_string("xdplimit_cost"),
};

struct main_conf {
    ngx_addr_t *server;
    struct xdplimit_timeouts timeouts;
    ngx_int_t indexes[INPUTS]; /* of variables */
    struct xdplimit_client *client;
};

struct location_conf {
    ngx_flag_t enabled;
    ngx_uint_t failure_mode;                  /* enum failure_mode, in the type that nginx sets */
    ngx_http_complex_value_t *inputs[INPUTS]; /* NULL where no directive holds */
};

struct route {
    struct route *next;
    ngx_str_t name;
};

/* It lives in a cleanup of the request's pool, because an internal redirect clears contexts. */
struct request_state {
    ngx_http_request_t *request;
    struct xdplimit_check check;
    struct route *routes;     /* that it has been checked under, "" for none */
    ngx_str_t inputs[INPUTS]; /* of the last check */
    ngx_uint_t status;        /* of the last check; 503 if that failed */
    struct xdplimit_headers headers;
    bool refused;
};

extern ngx_module_t ngx_http_xdplimit_module;

static ngx_http_output_header_filter_pt next_header_filter;

static void release_state(void *data)
{
    struct request_state *state = data;

    xdplimit_check_cancel(&state->check);
}

static struct request_state *find_state(const ngx_http_request_t *r)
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
    if (status == NGX_HTTP_BAD_REQUEST)
        ngx_log_error(NGX_LOG_ERR, event->log, 0,
                      "xdplimit: $xdplimit_cost is not a whole number from 0 to 1000000000");
    if (!xdplimit_headers_take(state->request, fields, &state->headers))
        state->status = NGX_HTTP_INTERNAL_SERVER_ERROR;
    if (delay_ms > 0 && !state->request->connection->error)
        delay(state, delay_ms);
    else
        resume(event);
}

static ngx_int_t give(ngx_http_variable_value_t *value, ngx_str_t text)
{
    *value = (ngx_http_variable_value_t){
        .len = text.len, .valid = 1, .no_cacheable = 1, .data = text.data ?: (u_char *)""};
    return NGX_OK;
}

/*
 * The variable, unless a `set` has run or a `map` defines it. It is never cached, as it depends on
 * the location. What a request was checked with follows it through a redirect, as after a `set`.
 */
static ngx_int_t get_input(ngx_http_request_t *r, ngx_http_variable_value_t *value, uintptr_t input)
{
    const struct location_conf *location =
        ngx_http_get_module_loc_conf(r, ngx_http_xdplimit_module);
    const struct request_state *state = find_state(r);
    ngx_str_t text = {0};

    if (location->inputs[input]) {
        if (ngx_http_complex_value(r, location->inputs[input], &text) != NGX_OK)
            return NGX_ERROR;
    } else if (state && state->routes) {
        text = state->inputs[input];
    } else if (input == INPUT_KEY) {
        text = xdplimit_offered_key(r);
    }
    return give(value, text);
}

static bool is_mapped(ngx_http_request_t *r, ngx_int_t index)
{
    const ngx_http_core_main_conf_t *core = ngx_http_get_module_main_conf(r, ngx_http_core_module);

    return ((const ngx_http_variable_t *)core->variables.elts)[index].get_handler != get_input;
}

static ngx_str_t input_text(ngx_http_request_t *r, enum input input, size_t max_size)
{
    const struct main_conf *conf = ngx_http_get_module_main_conf(r, ngx_http_xdplimit_module);
    const struct location_conf *location =
        ngx_http_get_module_loc_conf(r, ngx_http_xdplimit_module);
    const ngx_http_variable_value_t *value = ngx_http_get_flushed_variable(r, conf->indexes[input]);
    ngx_str_t text = ngx_string("");

    /* A map defines the variable everywhere, and must not silence the directives. */
    if (value && !value->not_found && value->len)
        text = (ngx_str_t){value->len, value->data};
    else if (location->inputs[input] && is_mapped(r, conf->indexes[input]))
        ngx_http_complex_value(r, location->inputs[input], &text);
    return (ngx_str_t){ngx_min(text.len, max_size), text.data};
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

static bool write_line(struct request_state *state)
{
    ngx_http_request_t *r = state->request;
    const ngx_connection_t *c = r->connection;
    const ngx_str_t address =
        c->sockaddr->sa_family == AF_UNIX ? (ngx_str_t)ngx_string(LOCAL_CLIENT) : c->addr_text;
    const ngx_str_t method = {ngx_min(r->method_name.len, MAX_WORD_SIZE), r->method_name.data};
    const struct route *earlier = state->routes;
    u_char line[XDPLIMIT_MAX_BATCH_SIZE];
    u_char *at = ngx_sprintf(line, "address=%V", &address);

    at = write_field(at, "&method=", method);
    at = write_field(at, "&route=", state->inputs[INPUT_ROUTE]);
    at = write_field(at, "&key=", state->inputs[INPUT_KEY]);
    at = write_field(at, "&cost=", state->inputs[INPUT_COST]);
    for (size_t i = 0; earlier && i < MAX_EARLIER_ROUTES; i++, earlier = earlier->next)
        at = write_value(at, "&after=", earlier->name);
    *at++ = '\n';
    state->check.line = (ngx_str_t){at - line, ngx_pstrdup(r->pool, &(ngx_str_t){at - line, line})};
    return state->check.line.data;
}

static ngx_int_t begin_check(struct request_state *state, ngx_str_t route)
{
    ngx_http_request_t *r = state->request;
    const struct main_conf *conf = ngx_http_get_module_main_conf(r, ngx_http_xdplimit_module);
    struct route *checked = ngx_palloc(r->pool, sizeof(*checked));

    state->inputs[INPUT_ROUTE] = route;
    state->inputs[INPUT_KEY] = input_text(r, INPUT_KEY, MAX_KEY_SIZE);
    state->inputs[INPUT_COST] = input_text(r, INPUT_COST, MAX_WORD_SIZE);
    if (!checked || !write_line(state))
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    *checked = (struct route){state->routes, route};
    state->routes = checked;
    state->check.done.handler = on_answer;
    r->read_event_handler = ngx_http_block_reading;
    r->write_event_handler = ngx_http_request_empty_handler;
    xdplimit_check_submit(conf->client, &state->check);
    return NGX_AGAIN;
}

/* An internal redirect may bring a request to a route whose rules have yet to see it. */
static bool is_checked(const struct request_state *state, ngx_str_t route)
{
    for (const struct route *each = state->routes; each; each = each->next)
        if (!route.len || (each->name.len == route.len &&
                           ngx_strncasecmp(each->name.data, route.data, route.len) == 0))
            return true;
    return false;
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
    struct request_state *state = find_state(r);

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

    const bool excused =
        state->status == NGX_HTTP_SERVICE_UNAVAILABLE && location->failure_mode == FAIL_OPEN;

    if (state->routes && state->status != NGX_HTTP_OK && !excused) {
        ngx_log_error(NGX_LOG_INFO, r->connection->log, 0, "xdplimit: refused with %ui",
                      state->status);
        state->refused = true;
        return (ngx_int_t)state->status;
    }
    /* A volatile variable may differ at each reading, so read it once for each location. */
    if (ngx_http_get_module_ctx(r, ngx_http_xdplimit_module))
        return NGX_DECLINED;
    ngx_http_set_ctx(r, state, ngx_http_xdplimit_module);

    const ngx_str_t route = input_text(r, INPUT_ROUTE, MAX_ROUTE_SIZE);

    return is_checked(state, route) ? NGX_DECLINED : begin_check(state, route);
}

static ngx_int_t header_filter(ngx_http_request_t *r)
{
    const struct request_state *state = r == r->main ? find_state(r) : NULL;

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

static ngx_addr_t *resolve(ngx_conf_t *cf, ngx_str_t text)
{
    ngx_url_t url = {.url = text, .default_port = DEFAULT_PORT};

    if (ngx_parse_url(cf->pool, &url) == NGX_OK && url.family != AF_UNIX)
        return url.addrs;
    ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                       "%s in \"%V\"; give xdplimit_server the HOST:PORT that serve listens on",
                       url.err ? url.err : "no TCP address", &text);
    return NULL;
}

static char *set_server(ngx_conf_t *cf, ngx_command_t *command, void *data)
{
    struct main_conf *conf = data;
    const ngx_str_t *words = cf->args->elts;

    (void)command;
    if (conf->server)
        return "is duplicate";
    conf->server = resolve(cf, words[1]);
    return conf->server ? NGX_CONF_OK : NGX_CONF_ERROR;
}

static char *check_timeout(ngx_conf_t *cf, void *post, void *timeout)
{
    (void)cf;
    (void)post;
    return *(ngx_msec_t *)timeout ? NGX_CONF_OK : "must be more than 0";
}

/* A constant that is no cost would have every request refused. */
static char *set_cost(ngx_conf_t *cf, ngx_command_t *command, void *data)
{
    const struct location_conf *conf = data;
    char *fault = ngx_http_set_complex_value_slot(cf, command, data);

    if (fault != NGX_CONF_OK || conf->inputs[INPUT_COST]->lengths)
        return fault;

    const ngx_str_t text = conf->inputs[INPUT_COST]->value;
    const ngx_int_t cost = ngx_atoi(text.data, text.len);

    return cost == NGX_ERROR || cost > MAX_COST ? "takes a whole number from 0 to 1000000000"
                                                : NGX_CONF_OK;
}

static void *create_main_conf(ngx_conf_t *cf)
{
    struct main_conf *conf = ngx_pcalloc(cf->pool, sizeof(*conf));

    if (conf)
        conf->timeouts.answer = conf->timeouts.start = NGX_CONF_UNSET_MSEC;
    return conf;
}

static char *init_main_conf(ngx_conf_t *cf, void *data)
{
    struct main_conf *conf = data;

    ngx_conf_init_msec_value(conf->timeouts.answer, DEFAULT_TIMEOUT_MS);
    ngx_conf_init_msec_value(conf->timeouts.start, DEFAULT_START_TIMEOUT_MS);
    if (!conf->server)
        conf->server = resolve(cf, (ngx_str_t)ngx_string(DEFAULT_HOST));
    for (enum input input = 0; input < INPUTS; input++)
        if ((conf->indexes[input] = ngx_http_get_variable_index(cf, &input_names[input])) ==
            NGX_ERROR)
            return NGX_CONF_ERROR;
    conf->client = xdplimit_client_new(cf->pool, conf->server, conf->timeouts);
    return conf->server && conf->client ? NGX_CONF_OK : NGX_CONF_ERROR;
}

static void *create_location_conf(ngx_conf_t *cf)
{
    struct location_conf *conf = ngx_palloc(cf->pool, sizeof(*conf));

    if (conf)
        *conf = (struct location_conf){NGX_CONF_UNSET, NGX_CONF_UNSET_UINT, {NULL}};
    return conf;
}

static char *merge_location_conf(ngx_conf_t *cf, void *outer, void *inner)
{
    const struct location_conf *parent = outer;
    struct location_conf *conf = inner;

    (void)cf;
    ngx_conf_merge_value(conf->enabled, parent->enabled, 0);
    ngx_conf_merge_uint_value(conf->failure_mode, parent->failure_mode, FAIL_OPEN);
    for (enum input input = 0; input < INPUTS; input++)
        conf->inputs[input] = conf->inputs[input] ?: parent->inputs[input];
    return NGX_CONF_OK;
}

static ngx_int_t get_identity(ngx_http_request_t *r, ngx_http_variable_value_t *value,
                              uintptr_t part)
{
    const struct request_state *state = find_state(r);

    return give(value, state ? state->headers.identity[part] : (ngx_str_t){0});
}

static bool add_variable(ngx_conf_t *cf, ngx_str_t name, ngx_uint_t flags,
                         ngx_http_get_variable_pt get, uintptr_t data)
{
    ngx_http_variable_t *variable = ngx_http_add_variable(cf, &name, flags);

    if (variable) {
        variable->get_handler = get;
        variable->data = data;
    }
    return variable;
}

static ngx_int_t add_variables(ngx_conf_t *cf)
{
    static const ngx_str_t identity_names[XDPLIMIT_IDENTITY_PARTS] = {
        [XDPLIMIT_CUSTOMER] = ngx_string("xdplimit_customer"),
        [XDPLIMIT_TIER] = ngx_string("xdplimit_tier"),
    };

    for (enum input input = 0; input < INPUTS; input++)
        if (!add_variable(cf, input_names[input], NGX_HTTP_VAR_CHANGEABLE, get_input, input))
            return NGX_ERROR;
    for (enum xdplimit_identity part = 0; part < XDPLIMIT_IDENTITY_PARTS; part++)
        if (!add_variable(cf, identity_names[part], NGX_HTTP_VAR_NOCACHEABLE, get_identity, part))
            return NGX_ERROR;
    return NGX_OK;
}

/* A phase runs its handlers from last to first. Ours follows realip's, which sets the address. */
static ngx_int_t add_handlers(ngx_conf_t *cf)
{
    ngx_http_core_main_conf_t *core = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    ngx_array_t *phase = &core->phases[NGX_HTTP_PREACCESS_PHASE].handlers;

    if (!ngx_array_push(phase))
        return NGX_ERROR;

    ngx_http_handler_pt *handlers = phase->elts;

    ngx_memmove(handlers + 1, handlers, (phase->nelts - 1) * sizeof(*handlers));
    handlers[0] = preaccess_handler;
    next_header_filter = ngx_http_top_header_filter;
    ngx_http_top_header_filter = header_filter;
    return NGX_OK;
}

static void exit_process(ngx_cycle_t *cycle)
{
    const struct main_conf *conf =
        ngx_http_cycle_get_module_main_conf(cycle, ngx_http_xdplimit_module);

    if (conf)
        xdplimit_client_close(conf->client);
}

#define ANY_LEVEL                                                                                  \
    (NGX_HTTP_MAIN_CONF | NGX_HTTP_SRV_CONF | NGX_HTTP_LOC_CONF | NGX_HTTP_LIF_CONF |              \
     NGX_HTTP_LMT_CONF)

static ngx_conf_enum_t failure_modes[] = {
    {ngx_string("open"), FAIL_OPEN},
    {ngx_string("closed"), FAIL_CLOSED},
    {ngx_null_string, 0},
};

static ngx_conf_post_t timeout_bounds = {check_timeout};

static ngx_command_t commands[] = {
    {ngx_string("xdplimit"), ANY_LEVEL | NGX_CONF_FLAG, ngx_conf_set_flag_slot,
     NGX_HTTP_LOC_CONF_OFFSET, offsetof(struct location_conf, enabled), NULL},
    {ngx_string("xdplimit_fail"), ANY_LEVEL | NGX_CONF_TAKE1, ngx_conf_set_enum_slot,
     NGX_HTTP_LOC_CONF_OFFSET, offsetof(struct location_conf, failure_mode), failure_modes},
    {ngx_string("xdplimit_route"), ANY_LEVEL | NGX_CONF_TAKE1, ngx_http_set_complex_value_slot,
     NGX_HTTP_LOC_CONF_OFFSET, offsetof(struct location_conf, inputs[INPUT_ROUTE]), NULL},
    {ngx_string("xdplimit_key"), ANY_LEVEL | NGX_CONF_TAKE1, ngx_http_set_complex_value_slot,
     NGX_HTTP_LOC_CONF_OFFSET, offsetof(struct location_conf, inputs[INPUT_KEY]), NULL},
    {ngx_string("xdplimit_cost"), ANY_LEVEL | NGX_CONF_TAKE1, set_cost, NGX_HTTP_LOC_CONF_OFFSET,
     offsetof(struct location_conf, inputs[INPUT_COST]), NULL},
    {ngx_string("xdplimit_server"), NGX_HTTP_MAIN_CONF | NGX_CONF_TAKE1, set_server,
     NGX_HTTP_MAIN_CONF_OFFSET, 0, NULL},
    {ngx_string("xdplimit_timeout"), NGX_HTTP_MAIN_CONF | NGX_CONF_TAKE1, ngx_conf_set_msec_slot,
     NGX_HTTP_MAIN_CONF_OFFSET, offsetof(struct main_conf, timeouts.answer), &timeout_bounds},
    {ngx_string("xdplimit_start_timeout"), NGX_HTTP_MAIN_CONF | NGX_CONF_TAKE1,
     ngx_conf_set_msec_slot, NGX_HTTP_MAIN_CONF_OFFSET, offsetof(struct main_conf, timeouts.start),
     &timeout_bounds},
    ngx_null_command,
};

static ngx_http_module_t context = {
    .preconfiguration = add_variables,
    .postconfiguration = add_handlers,
    .create_main_conf = create_main_conf,
    .init_main_conf = init_main_conf,
    .create_loc_conf = create_location_conf,
    .merge_loc_conf = merge_location_conf,
};

ngx_module_t ngx_http_xdplimit_module = {
    NGX_MODULE_V1,
    .ctx = &context,
    .commands = commands,
    .type = NGX_HTTP_MODULE,
    .exit_process = exit_process,
};
