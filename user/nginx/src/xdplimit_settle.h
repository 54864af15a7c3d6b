/* Corrects what a request was charged, once its final cost is known. */
#pragma once

#include "xdplimit_module.h"

/* As proxy_ignore_client_abort does, but only from when the backend has the request. */
void xdplimit_outlast_client(ngx_http_request_t *r);

/* Does nothing unless the question was admitted at another cost. */
void xdplimit_settle_question(ngx_http_request_t *r, const struct question *question,
                              ngx_int_t final_cost);

/* By xdplimit_settle, as the request ends. */
void xdplimit_settle_request(const struct request_state *state);
