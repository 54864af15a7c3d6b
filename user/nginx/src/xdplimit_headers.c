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

#define IS_NAMED(name, lower) is_named(name, (ngx_str_t)ngx_string(lower))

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
            if (fields[i].value.len && IS_NAMED(fields[i].key, "x-api-key"))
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

/* What a set of RateLimit fields says of its tightest limit. */
struct allowance {
    ngx_int_t remaining; /* NGX_ERROR if it does not say, as is the next */
    ngx_int_t reset_s;
};

static const struct allowance unknown_allowance = {NGX_ERROR, NGX_ERROR};

static bool is_quota_field(ngx_str_t name)
{
    return IS_NAMED(name, "ratelimit") || IS_NAMED(name, "ratelimit-policy") ||
           IS_NAMED(name, "ratelimit-limit") || IS_NAMED(name, "ratelimit-remaining") ||
           IS_NAMED(name, "ratelimit-reset");
}

static bool is_stricter(struct allowance a, struct allowance b)
{
    if (a.remaining == NGX_ERROR || b.remaining == NGX_ERROR)
        return a.remaining != NGX_ERROR;
    return a.remaining != b.remaining ? a.remaining < b.remaining : a.reset_s > b.reset_s;
}

static ngx_str_t trimmed(ngx_str_t text)
{
    for (; text.len && *text.data == ' '; text.len--)
        text.data++;
    while (text.len && text.data[text.len - 1] == ' ')
        text.len--;
    return text;
}

static ngx_int_t number_in(ngx_str_t text)
{
    text = trimmed(text);
    return ngx_atoi(text.data, text.len);
}

/* The drafts have `"a";r=5;t=9, "b";r=1;t=2`, and before that `limit=9, remaining=5, reset=2`. */
static void read_combined_field(ngx_str_t items, struct allowance *allowance)
{
    while (items.len) {
        struct allowance item = unknown_allowance;

        for (ngx_str_t parameters = xdplimit_split(&items, ','); parameters.len;) {
            ngx_str_t value = xdplimit_split(&parameters, ';');
            const ngx_str_t name = trimmed(xdplimit_split(&value, '='));

            if (IS_NAMED(name, "r") || IS_NAMED(name, "remaining"))
                item.remaining = number_in(value);
            else if (IS_NAMED(name, "t"))
                item.reset_s = number_in(value);
            else if (IS_NAMED(name, "reset"))
                allowance->reset_s = number_in(value);
        }
        if (is_stricter(item, *allowance))
            *allowance = item;
    }
}

static void read_quota_field(ngx_str_t name, ngx_str_t value, struct allowance *allowance)
{
    if (IS_NAMED(name, "ratelimit")) {
        read_combined_field(value, allowance);
    } else if (IS_NAMED(name, "ratelimit-reset")) {
        allowance->reset_s = number_in(value);
    } else if (IS_NAMED(name, "ratelimit-remaining")) {
        const struct allowance told = {number_in(value), allowance->reset_s};

        if (is_stricter(told, *allowance))
            *allowance = told;
    }
}

static struct allowance allowance_in(ngx_str_t fields)
{
    struct allowance allowance = unknown_allowance;

    for (ngx_str_t value; fields.len;) {
        const ngx_str_t name = take_field(&fields, &value);

        read_quota_field(name, value, &allowance);
    }
    return allowance;
}

bool xdplimit_headers_take(ngx_http_request_t *r, ngx_str_t fields, bool is_refusal,
                           struct xdplimit_headers *headers)
{
    const ngx_str_t earlier = headers->for_client;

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
    if (earlier.len && !is_refusal &&
        is_stricter(allowance_in(earlier), allowance_in(headers->for_client)))
        headers->for_client = earlier;
    return true;
}

static bool is_backend_stricter(const ngx_http_request_t *r, ngx_str_t own_fields)
{
    struct allowance backend = unknown_allowance;

    for (const ngx_list_part_t *part = &r->headers_out.headers.part; part; part = part->next)
        for (const ngx_table_elt_t *field = part->elts, *end = field + part->nelts; field < end;
             field++)
            if (field->hash)
                read_quota_field(field->key, field->value, &backend);
    return backend.remaining != NGX_ERROR && is_stricter(backend, allowance_in(own_fields));
}

/* nginx sends no field whose hash is 0. */
static void drop_backend_fields(ngx_http_request_t *r, bool is_refusal)
{
    for (ngx_list_part_t *part = &r->headers_out.headers.part; part; part = part->next)
        for (ngx_table_elt_t *field = part->elts, *end = field + part->nelts; field < end; field++)
            if (field->hash &&
                (is_quota_field(field->key) || (is_refusal && IS_NAMED(field->key, "retry-after"))))
                field->hash = 0;
}

bool xdplimit_headers_send(ngx_http_request_t *r, const struct xdplimit_headers *headers,
                           bool is_refusal)
{
    if (!headers->for_client.len || (!is_refusal && is_backend_stricter(r, headers->for_client)))
        return true;
    drop_backend_fields(r, is_refusal);
    for (ngx_str_t rest = headers->for_client; rest.len;) {
        ngx_table_elt_t *field = ngx_list_push(&r->headers_out.headers);

        if (!field)
            return false;
        *field = (ngx_table_elt_t){.hash = 1};
        field->key = take_field(&rest, &field->value);
    }
    return true;
}
