/* The directives. xdplimit_request.h tells what the module does with a request. */
#include "xdplimit_inputs.h"
#include "xdplimit_request.h"

#define DEFAULT_HOST "127.0.0.1"

enum {
    DEFAULT_PORT = 9464,
    DEFAULT_TIMEOUT_MS = 1000,
    DEFAULT_START_TIMEOUT_MS = 10000,
};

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

/* A constant that is no cost would fail at every request. */
static char *set_any_cost(ngx_conf_t *cf, ngx_command_t *command, void *data)
{
    char *fault = ngx_http_set_complex_value_slot(cf, command, data);
    const ngx_http_complex_value_t *cost =
        *(ngx_http_complex_value_t **)((char *)data + command->offset);

    if (fault != NGX_CONF_OK || cost->lengths || !cost->value.len)
        return fault;
    return xdplimit_parse_cost(cost->value) == NGX_ERROR
               ? "takes a whole number from 0 to 1000000000"
               : NGX_CONF_OK;
}

static bool is_of_response(ngx_str_t name)
{
    static const char prefix[] = "upstream_", status[] = "status";

    return (name.len >= strlen(prefix) && ngx_strncmp(name.data, prefix, strlen(prefix)) == 0) ||
           (name.len == strlen(status) && ngx_strncmp(name.data, status, name.len) == 0);
}

static char *set_cost(ngx_conf_t *cf, ngx_command_t *command, void *data)
{
    const ngx_http_core_main_conf_t *core =
        ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    const struct location_conf *conf = data;
    char *fault = set_any_cost(cf, command, data);

    if (fault != NGX_CONF_OK)
        return fault;
    for (const ngx_uint_t *index = conf->inputs[INPUT_COST]->flushes;
         index && *index != (ngx_uint_t)-1; index++)
        if (is_of_response(((const ngx_http_variable_t *)core->variables.elts)[*index].name))
            return "is read before there is a response; for a cost that rests on $upstream_* or "
                   "$status, use xdplimit_settle";
    return NGX_CONF_OK;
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
    if (!xdplimit_index_inputs(cf, conf))
        return NGX_CONF_ERROR;
    conf->client = xdplimit_client_new(cf->pool, conf->server, conf->timeouts);
    return conf->server && conf->client ? NGX_CONF_OK : NGX_CONF_ERROR;
}

static void *create_location_conf(ngx_conf_t *cf)
{
    struct location_conf *conf = ngx_palloc(cf->pool, sizeof(*conf));

    if (conf)
        *conf = (struct location_conf){NGX_CONF_UNSET, NGX_CONF_UNSET_UINT, {NULL}, NULL};
    return conf;
}

static char *merge_location_conf(ngx_conf_t *cf, void *outer, void *inner)
{
    const struct location_conf *parent = outer;
    struct location_conf *conf = inner;

    ngx_conf_merge_value(conf->enabled, parent->enabled, 0);
    ngx_conf_merge_uint_value(conf->failure_mode, parent->failure_mode, FAIL_OPEN);
    for (enum input input = 0; input < INPUTS; input++)
        conf->inputs[input] = conf->inputs[input] ?: parent->inputs[input];
    conf->final_cost = conf->final_cost ?: parent->final_cost;
    return xdplimit_note_assignments(cf) ? NGX_CONF_OK : NGX_CONF_ERROR;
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
    {ngx_string("xdplimit_subject"), ANY_LEVEL | NGX_CONF_TAKE1, ngx_http_set_complex_value_slot,
     NGX_HTTP_LOC_CONF_OFFSET, offsetof(struct location_conf, inputs[INPUT_SUBJECT]), NULL},
    {ngx_string("xdplimit_settle"), ANY_LEVEL | NGX_CONF_TAKE1, set_any_cost,
     NGX_HTTP_LOC_CONF_OFFSET, offsetof(struct location_conf, final_cost), NULL},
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
    .preconfiguration = xdplimit_add_variables,
    .postconfiguration = xdplimit_add_handlers,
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
