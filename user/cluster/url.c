#include "cluster/url.h"

#include <event2/http.h>
#include <string.h>
#include <sys/un.h>

#include "util/memory.h"

#define BAD_URL(cause)                                                                             \
    BAD_INPUT("the Redis URL " cause "; write redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DB] or "   \
              "unix:///PATH[?db=DB], with any of @ / ? # %% in a password as %%40 %%2F %%3F %%23 " \
              "%%25")

enum {
    DEFAULT_PORT = 6379,
    DATABASE_DIGITS = 9,
    LONGEST_HOST = 254,
};

static void free_uri(struct evhttp_uri **uri)
{
    if (*uri)
        evhttp_uri_free(*uri);
}

/* Leaves `decoded` NULL for an empty text. */
static enum result decode(const char *text, size_t length, char **decoded)
{
    AUTO_FREE char *part = format_text("%.*s", (int)length, text);
    size_t size = 0;

    if (!length)
        return RESULT_OK;
    *decoded = evhttp_uridecode(part, false, &size);
    return *decoded && strlen(*decoded) == size ? RESULT_OK : BAD_URL("holds %%00");
}

/* One word alone is a password, as it is to redis-cli. */
static enum result parse_login(const char *login, struct redis_url *url)
{
    const char *colon = strchr(login, ':');
    const char *password = colon ? colon + 1 : login;

    TRY(decode(login, colon ? (size_t)(colon - login) : 0, &url->user));
    return decode(password, strlen(password), &url->password);
}

static enum result parse_database(const char *digits, struct redis_url *url)
{
    if (digits[strspn(digits, "0123456789")] || strlen(digits) > DATABASE_DIGITS)
        return BAD_URL("has a database that is not a number");
    url->database = (uint32_t)strtoul(digits, NULL, 10);
    return RESULT_OK;
}

static enum result parse_host(const struct evhttp_uri *uri, struct redis_url *url)
{
    const char *host = evhttp_uri_get_host(uri), *path = evhttp_uri_get_path(uri);
    const int port = evhttp_uri_get_port(uri);

    if (!host || !*host)
        return BAD_URL("has no host");
    if (!port)
        return BAD_URL("has port 0");
    if (strlen(host) > LONGEST_HOST)
        return BAD_URL("has a host name that is too long");

    const int bracket = *host == '[';

    url->host = format_text("%.*s", (int)strlen(host) - 2 * bracket, host + bracket);
    url->port = port < 0 ? DEFAULT_PORT : (uint16_t)port;
    return parse_database(path + (*path == '/'), url);
}

static enum result parse_socket(const struct evhttp_uri *uri, struct redis_url *url)
{
    const char *host = evhttp_uri_get_host(uri), *path = evhttp_uri_get_path(uri);

    if ((host && *host) || evhttp_uri_get_port(uri) >= 0 || *path != '/')
        return BAD_URL("has no absolute path to a socket");
    TRY(decode(path, strlen(path), &url->path));
    if (strlen(url->path) >= sizeof(((struct sockaddr_un *)NULL)->sun_path))
        return BAD_URL("has a path too long for a socket");
    return RESULT_OK;
}

enum result redis_url_parse(const char *text, struct redis_url *url)
{
    static const char database[] = "db=";
    CLEANUP(free_uri) struct evhttp_uri *uri = evhttp_uri_parse(text);

    *url = (struct redis_url){0};
    if (!uri || !evhttp_uri_get_scheme(uri) || evhttp_uri_get_fragment(uri))
        return BAD_URL("is malformed");

    const char *scheme = evhttp_uri_get_scheme(uri), *query = evhttp_uri_get_query(uri);

    url->has_tls = !strcasecmp(scheme, "rediss") || !strcasecmp(scheme, "valkeys");
    if (url->has_tls || !strcasecmp(scheme, "redis") || !strcasecmp(scheme, "valkey"))
        TRY(parse_host(uri, url));
    else if (!strcasecmp(scheme, "unix") || !strcasecmp(scheme, "redis+unix"))
        TRY(parse_socket(uri, url));
    else
        return BAD_URL("has an unknown scheme");
    if (evhttp_uri_get_userinfo(uri))
        TRY(parse_login(evhttp_uri_get_userinfo(uri), url));
    if (!query)
        return RESULT_OK;
    if (strncmp(query, database, strlen(database)) != 0)
        return BAD_URL("has an option other than db");
    return parse_database(query + strlen(database), url);
}

void redis_url_free(struct redis_url *url)
{
    free(url->host);
    free(url->path);
    free(url->user);
    free(url->password);
    *url = (struct redis_url){0};
}
