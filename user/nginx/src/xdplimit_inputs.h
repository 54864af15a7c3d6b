/* The module's variables, and how it reads what a site says of a request. */
#pragma once

#include "xdplimit_module.h"

/* Longer values are cut, or a client could have its check refused and so pass unjudged. */
enum {
    MAX_ROUTE_SIZE = 128,
    MAX_WORD_SIZE = 32,     /* more than any method or cost has */
    MAX_KEY_SIZE = 4097,    /* one more than any key has, so that a cut one matches none */
    MAX_SUBJECT_SIZE = 512, /* as in serve */
};

ngx_int_t xdplimit_add_variables(ngx_conf_t *cf);
bool xdplimit_index_inputs(ngx_conf_t *cf, struct main_conf *conf);

/* For each location, as its configuration is merged. */
bool xdplimit_note_assignments(ngx_conf_t *cf);

ngx_str_t xdplimit_read_input(ngx_http_request_t *r, enum input input);

/* Whether it rests on a variable that this location's auth_request has yet to set. */
bool xdplimit_is_late(ngx_http_request_t *r, enum input input);

/* Keeps what auth_request has just set from being computed anew. */
void xdplimit_keep_late_variables(ngx_http_request_t *r);

/* These two disregard what a `map` gave earlier, when its source may have been empty. */
ngx_str_t xdplimit_read_late_input(ngx_http_request_t *r, void **loc_conf, enum input input);
ngx_str_t xdplimit_read_late_value(ngx_http_request_t *r, ngx_http_complex_value_t *value);
