/*
 * Asks `xdplimit serve` about each request, and refuses or delays it as told. It asks in the
 * preaccess phase, as limit_req does, so it comes before passwords and can never grant access.
 * Only the rules that need a key or a subject from auth_request wait for the precontent phase.
 */
#pragma once

#include "xdplimit_module.h"

/* NULL until the request comes to a location that has the module on. */
struct request_state *xdplimit_find_state(const ngx_http_request_t *r);

ngx_int_t xdplimit_add_handlers(ngx_conf_t *cf);
