#include "xdplimit_headers.h"

#include "xdplimit_client.h"

#define BASIC  "Basic "
#define BEARER "Bearer "

struct field_name {
    ngx_str_t written;
    ngx_str_t lower;
};

static const struct field_name identity_names[XDPLIMIT_IDENTITY_PARTS] = {
    [XDPLIMIT_CUSTOMER] = {ngx_string("X-Customer"), ngx_string("x-customer")},
    [XDPLIMIT_TIER] = {ngx_string("X-Tier"), ngx_string("x-tier")},
};

/* As CGI would see it, to which '_' is '-'. */
static bool is_named(ngx_str_t name, ngx_str_t lower)
{
    if (name.len != lower.len)
        return false;
    for (size_t i = 0; i < name.len; i++)
        if ((name.data[i] == '_' ? '-' : ngx_tolower(name.data[i])) != lower.data[i])
            return false;
    return true;
}

static enum xdplimit_identity identity_part(ngx_str_t name)
{
    enum xdplimit_identity part = 0;

    while (part < XDPLIMIT_IDENTITY_PARTS && !is_named(name, identity_names[part].lower))
        part++;
    return part;
}

static bool has_scheme(const ngx_table_elt_t *credentials, const char *scheme)
{
    return credentials->value.len >= strlen(scheme) &&
           ngx_strncasecmp(credentials->value.data, (u_char *)scheme, strlen(scheme)) == 0;
}

ngx_str_t xdplimit_offered_key(const ngx_http_request_t *r)
{
    const ngx_table_elt_t *credentials = r->headers_in.authorization;

    for (const ngx_list_part_t *part = &r->headers_in.headers.part; part; part = part->next) {
        const ngx_table_elt_t *fields = part->elts;

        for (ngx_uint_t i = 0; i < part->nelts; i++)
            if (fields[i].value.len && is_named(fields[i].key, (ngx_str_t)ngx_string("x-api-key")))
                return fields[i].value;
    }
    if (!credentials || !has_scheme(credentials, BEARER))
        return (ngx_str_t){0};

    ngx_str_t token = credentials->value;

    for (xdplimit_split(&token, ' '); token.len && *token.data == ' '; token.len--)
        token.data++;
    return token;
}

static void set_field(ngx_table_elt_t *field, struct field_name name, ngx_str_t value)
{
    *field = (ngx_table_elt_t){.hash = ngx_hash_key(name.lower.data, name.lower.len),
                               .key = name.written,
                               .value = value,
                               .lowcase_key = name.lower.data};
}

/* nginx cannot take a field out of a request, as it holds pointers to the others. */
void xdplimit_forget_claims(ngx_http_request_t *r)
{
    static const struct field_name removed = {ngx_string("X-Xdplimit-Removed"),
                                              ngx_string("x-xdplimit-removed")};

    for (ngx_list_part_t *part = &r->headers_in.headers.part; part; part = part->next)
        for (ngx_table_elt_t *field = part->elts, *end = field + part->nelts; field < end; field++)
            if (identity_part(field->key) < XDPLIMIT_IDENTITY_PARTS)
                set_field(field, removed, field->key);
}

void xdplimit_forget_password(const ngx_http_request_t *r)
{
    ngx_table_elt_t *credentials = r->headers_in.authorization;

    if (credentials && has_scheme(credentials, BASIC))
        credentials->value = (ngx_str_t)ngx_string("");
}

static ngx_str_t take_field(ngx_str_t *fields, ngx_str_t *value)
{
    *value = xdplimit_split(fields, '\t');

    const ngx_str_t name = xdplimit_split(value, ':');

    xdplimit_split(value, ' ');
    return name;
}

bool xdplimit_headers_take(ngx_http_request_t *r, ngx_str_t fields,
                           struct xdplimit_headers *headers)
{
    for (ngx_str_t rest = fields, value; rest.len;) {
        const enum xdplimit_identity part = identity_part(take_field(&rest, &value));

        if (part == XDPLIMIT_IDENTITY_PARTS) {
            headers->for_client = (ngx_str_t){value.data + value.len - fields.data, fields.data};
        } else if (!headers->identity[part].len) {
            ngx_table_elt_t *field = ngx_list_push(&r->headers_in.headers);

            if (!field)
                return false;
            set_field(field, identity_names[part], value);
            headers->identity[part] = value;
        }
    }
    return true;
}

bool xdplimit_headers_send(ngx_http_request_t *r, const struct xdplimit_headers *headers)
{
    for (ngx_str_t rest = headers->for_client; rest.len;) {
        ngx_table_elt_t *field = ngx_list_push(&r->headers_out.headers);

        if (!field)
            return false;
        *field = (ngx_table_elt_t){.hash = 1};
        field->key = take_field(&rest, &field->value);
    }
    return true;
}
