/* The module's configuration, and what it knows of a request. */
#pragma once

#include "xdplimit_client.h"
#include "xdplimit_headers.h"

enum {
    MAX_COST = 1000000000 /* as in serve */
};

enum failure_mode {
    FAIL_OPEN,
    FAIL_CLOSED,
};

/* What a site may say of a request. Each has a directive, and a variable of the same name. */
enum input {
    INPUT_KEY, /* these two are in the order of their bits in `awaits` */
    INPUT_SUBJECT,
    INPUT_ROUTE,
    INPUT_COST,
    INPUTS,
};

struct main_conf {
    ngx_addr_t *server;
    struct xdplimit_timeouts timeouts;
    ngx_int_t indexes[INPUTS];       /* of variables */
    const ngx_module_t *auth_module; /* auth_request's, or NULL in an nginx without it */
    ngx_array_t assigned;            /* indexes of the variables of every auth_request_set */
    struct xdplimit_client *client;
};

struct location_conf {
    ngx_flag_t enabled;
    ngx_uint_t failure_mode;                  /* enum failure_mode, in the type that nginx sets */
    ngx_http_complex_value_t *inputs[INPUTS]; /* NULL where no directive holds, as is the next */
    ngx_http_complex_value_t *final_cost;
};

/*
 * One line that serve was asked. A request has an early question for each of its routes. One that
 * awaits auth_request is followed by a late question, for the rules that it left out.
 */
struct question {
    struct question *previous;
    struct question *early; /* that this one follows, or NULL if it is early itself */
    void **loc_conf;        /* where an early one was asked */
    ngx_uint_t awaits;      /* a bit for each input that is not known yet */
    bool followed;
    ngx_str_t inputs[INPUTS];
    ngx_str_t fields; /* the line, up to its cost */
    bool admitted;
    ngx_msec_t answered_ms;
};

/* It lives in a cleanup of the request's pool, because an internal redirect clears contexts. */
struct request_state {
    ngx_http_request_t *request;
    struct xdplimit_check check;
    struct question *last;
    ngx_uint_t status; /* of the last question; 503 if that failed */
    struct xdplimit_headers headers;
    ngx_http_complex_value_t *final_cost;
    bool refused;
};

extern ngx_module_t ngx_http_xdplimit_module;

/* NGX_ERROR if the text is no cost. */
static inline ngx_int_t xdplimit_parse_cost(ngx_str_t text)
{
    const ngx_int_t cost = ngx_atoi(text.data, text.len);

    return cost > MAX_COST ? NGX_ERROR : cost;
}
