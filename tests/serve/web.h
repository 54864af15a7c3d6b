/* Real web servers with the shipped configurations, as curl sees them from the peer. */
#pragma once

#include "client.h"

#define HTTP  "http://" SERVER4
#define HTTPS "https://" SERVER4

/* The one user of /run/passwords, and its password as bcrypt has it. */
#define RIGHT_PASSWORD "-u user:right "
#define WRONG_PASSWORD "-u user:wrong "
#define PASSWORD_HASH  "$2a$04$abcdefghijklmnopqrstuuFmEfrkTQnczNzw475xE2VhDrK1uwJiC"

#define NGINX_SNIPPET "include snippets/xdplimit.conf;\n"

/* An application on this port answers "site", but 401 at /no and 204 at /yes. At .../who it adds
 * "[X-Customer] [X-Tier]". At /own-quota it tells of a limit of 77, with the figures in the query's
 * `left`, `reset` and `retry`, and with the request's X-Standing as its RateLimit. At .../work it
 * tells the query's `tokens` as X-Tokens, with 500 at .../work/failed. At /session it gives the
 * request's X-Session as X-User and X-Key, or 401 with none. */
#define BACKEND "http://127.0.0.1:81"

/*
 * Each listens on ports 80 and 443, with /run/www/index.html for its files. nginx has a master and
 * two workers, and also listens on /run/nginx.sock.
 */
struct process start_nginx(const char *http_lines, const char *server_lines);
struct process start_caddy(const char *site_lines);
/* The lines go under "http:" in a file beside the shipped one, which has a service named "app". */
struct process start_traefik(const char *http_lines);
/* Debian's stock configuration and the shipped example, after this script for sed. Port 80 only. */
struct process start_haproxy(const char *edits);

/* The parts of start_nginx(). With no `server_lines`, there is only the application. */
const char *nginx_command(void);
void write_nginx_conf(const char *http_lines, const char *server_lines);

/* As stop(), and no worker may have crashed or left anything open. Returns the error log. */
const char *stop_nginx(struct process nginx);

/* As systemd does: the socket is the test's, and each daemon gets it as descriptor 3. */
int hold_socket(void);
struct process activate(int fd, const char *options);

/* The output has the headers too. */
struct process start_curl(const char *address, const char *arguments);
struct outcome curl_from(const char *address, const char *arguments);
const char *curl(const char *arguments);

/* `remaining` is -1 for no quota. */
void assert_served(const char *reply, long long remaining);

/* Under a limit for an hour. */
void assert_limited(const char *reply, long long limit);
