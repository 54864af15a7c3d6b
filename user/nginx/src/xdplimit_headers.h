/* The header fields that the module reads from a client, and gives to it and to the backend. */
#pragma once

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>
#include <stdbool.h>

enum xdplimit_identity {
    XDPLIMIT_CUSTOMER,
    XDPLIMIT_TIER,
    XDPLIMIT_IDENTITY_PARTS,
};

/* From serve's answers. Zeroed, there are none. */
struct xdplimit_headers {
    ngx_str_t for_client; /* "Name: value", with tabs between */
    ngx_str_t identity[XDPLIMIT_IDENTITY_PARTS];
};

/* X-Api-Key, or else a Bearer token. Empty if there is neither. */
ngx_str_t xdplimit_offered_key(const ngx_http_request_t *r);

/* Voids any X-Customer and X-Tier that the client sent. */
void xdplimit_forget_claims(ngx_http_request_t *r);

/*
 * A site's error page has access checks of its own. Were the password still there, its answer would
 * tell a client that is over its limit whether a guess was right.
 */
void xdplimit_forget_password(const ngx_http_request_t *r);

/*
 * Keeps the fields of a refusal, or else of the strictest answer, and adds those for the backend to
 * the request. This and the next return false if memory has run out.
 */
bool xdplimit_headers_take(ngx_http_request_t *r, ngx_str_t fields, bool is_refusal,
                           struct xdplimit_headers *headers);

/* Leaves the response with one set of RateLimit fields: a refusal's, or else the stricter. */
bool xdplimit_headers_send(ngx_http_request_t *r, const struct xdplimit_headers *headers,
                           bool is_refusal);
