#include "xdplimit_inputs.h"

#include "xdplimit_request.h"

static struct {
    ngx_str_t name;
    size_t max_size;
} inputs[INPUTS] = {
    [INPUT_KEY] = {ngx_string("xdplimit_key"), MAX_KEY_SIZE},
    [INPUT_SUBJECT] = {ngx_string("xdplimit_subject"), MAX_SUBJECT_SIZE},
    [INPUT_ROUTE] = {ngx_string("xdplimit_route"), MAX_ROUTE_SIZE},
    [INPUT_COST] = {ngx_string("xdplimit_cost"), MAX_WORD_SIZE},
};

/* The auth_request module's location conf, which no header declares. */
struct auth_conf {
    ngx_str_t uri;
    ngx_array_t *assignments; /* each starts with the index of its variable */
};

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
    const struct request_state *state = xdplimit_find_state(r);
    ngx_str_t text = {0};

    if (location->inputs[input]) {
        if (ngx_http_complex_value(r, location->inputs[input], &text) != NGX_OK)
            return NGX_ERROR;
    } else if (state && state->last) {
        text = state->last->inputs[input];
    } else if (input == INPUT_KEY) {
        text = xdplimit_offered_key(r);
    }
    return give(value, text);
}

static const ngx_array_t *definitions(ngx_http_request_t *r)
{
    const ngx_http_core_main_conf_t *core = ngx_http_get_module_main_conf(r, ngx_http_core_module);

    return &core->variables;
}

static ngx_http_variable_t *definition(ngx_http_request_t *r, ngx_uint_t index)
{
    return (ngx_http_variable_t *)definitions(r)->elts + index;
}

ngx_str_t xdplimit_read_input(ngx_http_request_t *r, enum input input)
{
    const struct main_conf *conf = ngx_http_get_module_main_conf(r, ngx_http_xdplimit_module);
    const struct location_conf *location =
        ngx_http_get_module_loc_conf(r, ngx_http_xdplimit_module);
    const ngx_http_variable_value_t *value = ngx_http_get_flushed_variable(r, conf->indexes[input]);
    ngx_str_t text = ngx_string("");

    /* A map defines the variable everywhere, and must not silence the directives. */
    if (value && !value->not_found && value->len)
        text = (ngx_str_t){value->len, value->data};
    else if (location->inputs[input] &&
             definition(r, conf->indexes[input])->get_handler != get_input)
        ngx_http_complex_value(r, location->inputs[input], &text);
    return (ngx_str_t){ngx_min(text.len, inputs[input].max_size), text.data};
}

/* As by `map`. A variable of `set` is weak, and a regular expression's capture has no data. */
static bool is_derived(const ngx_http_variable_t *variable)
{
    return (variable->flags & NGX_HTTP_VAR_CHANGEABLE) && !(variable->flags & NGX_HTTP_VAR_WEAK) &&
           variable->data && variable->get_handler != get_input;
}

/*
 * Gives the request a copy of its variables, in which the derived ones are yet to be computed.
 * Returns the originals, to be put back. With no memory for a copy, it goes on with those.
 */
static ngx_http_variable_value_t *use_fresh_variables(ngx_http_request_t *r)
{
    const struct main_conf *conf = ngx_http_get_module_main_conf(r, ngx_http_xdplimit_module);
    const ngx_int_t *assigned = conf->assigned.elts;
    const ngx_uint_t count = definitions(r)->nelts;
    ngx_http_variable_value_t *originals = r->variables;
    ngx_http_variable_value_t *copy = ngx_pcalloc(r->pool, count * sizeof(*copy));

    for (ngx_uint_t i = 0; copy && i < count; i++)
        if (!is_derived(definition(r, i)))
            copy[i] = originals[i];
    /* Those of auth_request_set look derived in some versions of nginx. */
    for (ngx_uint_t i = 0; copy && i < conf->assigned.nelts; i++)
        copy[assigned[i]] = originals[assigned[i]];
    r->variables = copy ?: originals;
    return originals;
}

ngx_str_t xdplimit_read_late_input(ngx_http_request_t *r, void **loc_conf, enum input input)
{
    ngx_http_variable_value_t *variables = use_fresh_variables(r);
    void **current = r->loc_conf;

    r->loc_conf = loc_conf;

    const ngx_str_t text = xdplimit_read_input(r, input);

    r->loc_conf = current;
    r->variables = variables;
    return text;
}

ngx_str_t xdplimit_read_late_value(ngx_http_request_t *r, ngx_http_complex_value_t *value)
{
    ngx_http_variable_value_t *variables = use_fresh_variables(r);
    ngx_str_t text;
    const ngx_int_t result = ngx_http_complex_value(r, value, &text);

    r->variables = variables;
    return result == NGX_OK ? text : (ngx_str_t){0};
}

/* The auth_request_set lines that will run in this location, or NULL. */
static const ngx_array_t *assignments_in(const struct main_conf *conf, void **loc_conf)
{
    const struct auth_conf *auth =
        conf->auth_module ? loc_conf[conf->auth_module->ctx_index] : NULL;

    return auth && auth->uri.len ? auth->assignments : NULL;
}

static ngx_int_t assigned_index(const ngx_array_t *assignments, ngx_uint_t position)
{
    return *(const ngx_int_t *)((const u_char *)assignments->elts + position * assignments->size);
}

static ngx_int_t note_reading(ngx_http_request_t *r, ngx_http_variable_value_t *value,
                              uintptr_t was_read)
{
    (void)r;
    *(bool *)was_read = true; // NOLINT(performance-no-int-to-ptr)
    return give(value, (ngx_str_t){0});
}

/* Reads the input while the late variables stand in for themselves, and leaves no trace. */
bool xdplimit_is_late(ngx_http_request_t *r, enum input input)
{
    const struct main_conf *conf = ngx_http_get_module_main_conf(r, ngx_http_xdplimit_module);
    const ngx_array_t *assignments = assignments_in(conf, r->loc_conf);

    if (!assignments)
        return false;

    ngx_http_variable_value_t *variables = use_fresh_variables(r);
    ngx_http_variable_t saved[assignments->nelts];
    bool was_read = false;

    for (ngx_uint_t i = 0; i < assignments->nelts; i++) {
        const ngx_int_t index = assigned_index(assignments, i);
        ngx_http_variable_t *variable = definition(r, index);

        saved[i] = *variable;
        variable->get_handler = note_reading;
        variable->data = (uintptr_t)&was_read;
        r->variables[index] = (ngx_http_variable_value_t){0};
    }
    xdplimit_read_input(r, input);
    /* Backwards, as a variable may be assigned twice. */
    for (ngx_uint_t i = assignments->nelts; i--;)
        *definition(r, assigned_index(assignments, i)) = saved[i];
    r->variables = variables;
    return was_read;
}

/* Unlike `set`, auth_request_set leaves the mark that an earlier reading has put on a value. */
void xdplimit_keep_late_variables(ngx_http_request_t *r)
{
    const struct main_conf *conf = ngx_http_get_module_main_conf(r, ngx_http_xdplimit_module);
    const ngx_array_t *assignments = assignments_in(conf, r->loc_conf);

    if (!assignments || !r->ctx[conf->auth_module->ctx_index])
        return;
    for (ngx_uint_t i = 0; i < assignments->nelts; i++)
        for (enum input input = 0; input < INPUTS; input++)
            if (assigned_index(assignments, i) == conf->indexes[input])
                r->variables[conf->indexes[input]].no_cacheable = 0;
}

/* proxy_set_header escapes nothing, and a line break would let a client write to the daemon. */
static ngx_int_t get_header(ngx_http_request_t *r, ngx_http_variable_value_t *value,
                            uintptr_t input)
{
    ngx_str_t text = xdplimit_read_late_input(r, r->loc_conf, input);

    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] < ' ' || text.data[i] == '\x7f')
            text.len = 0;
    return give(value, text);
}

static ngx_int_t get_identity(ngx_http_request_t *r, ngx_http_variable_value_t *value,
                              uintptr_t part)
{
    const struct request_state *state = xdplimit_find_state(r);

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

ngx_int_t xdplimit_add_variables(ngx_conf_t *cf)
{
    static const struct {
        ngx_str_t name;
        ngx_http_get_variable_pt get;
        uintptr_t data;
    } outputs[] = {
        {ngx_string("xdplimit_customer"), get_identity, XDPLIMIT_CUSTOMER},
        {ngx_string("xdplimit_tier"), get_identity, XDPLIMIT_TIER},
        {ngx_string("xdplimit_key_header"), get_header, INPUT_KEY},
        {ngx_string("xdplimit_subject_header"), get_header, INPUT_SUBJECT},
    };

    for (enum input input = 0; input < INPUTS; input++)
        if (!add_variable(cf, inputs[input].name, NGX_HTTP_VAR_CHANGEABLE, get_input, input))
            return NGX_ERROR;
    for (size_t i = 0; i < sizeof(outputs) / sizeof(*outputs); i++)
        if (!add_variable(cf, outputs[i].name, NGX_HTTP_VAR_NOCACHEABLE, outputs[i].get,
                          outputs[i].data))
            return NGX_ERROR;
    return NGX_OK;
}

bool xdplimit_index_inputs(ngx_conf_t *cf, struct main_conf *conf)
{
    for (ngx_module_t **module = cf->cycle->modules; *module; module++)
        if (strcmp((*module)->name, "ngx_http_auth_request_module") == 0)
            conf->auth_module = *module;
    for (enum input input = 0; input < INPUTS; input++)
        if ((conf->indexes[input] = ngx_http_get_variable_index(cf, &inputs[input].name)) ==
            NGX_ERROR)
            return false;
    return ngx_array_init(&conf->assigned, cf->pool, 1, sizeof(ngx_int_t)) == NGX_OK;
}

static bool add_index(ngx_array_t *indexes, ngx_int_t index)
{
    for (ngx_uint_t i = 0; i < indexes->nelts; i++)
        if (((const ngx_int_t *)indexes->elts)[i] == index)
            return true;

    ngx_int_t *added = ngx_array_push(indexes);

    if (added)
        *added = index;
    return added;
}

bool xdplimit_note_assignments(ngx_conf_t *cf)
{
    struct main_conf *conf = ngx_http_conf_get_module_main_conf(cf, ngx_http_xdplimit_module);
    const ngx_array_t *assignments =
        assignments_in(conf, ((ngx_http_conf_ctx_t *)cf->ctx)->loc_conf);

    for (ngx_uint_t i = 0; assignments && i < assignments->nelts; i++)
        if (!add_index(&conf->assigned, assigned_index(assignments, i)))
            return false;
    return true;
}
