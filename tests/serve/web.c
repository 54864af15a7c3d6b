#include "web.h"

#include <netinet/in.h>

#include "support/skip.h"

static const char nginx_conf[] =
    "load_module %s;\n"
    "daemon off; worker_processes 2; user root; pid /run/nginx.pid; error_log stderr notice;\n"
    "events {}\n"
    "http {\n"
    "  access_log /run/access.log; client_body_temp_path /run/t; proxy_temp_path /run/t;\n"
    "  fastcgi_temp_path /run/t; uwsgi_temp_path /run/t; scgi_temp_path /run/t;\n"
    "  include conf.d/*.conf;\n"
    "  %s\n"
    "  %s\n"
    "  server {\n"
    "    listen 81; underscores_in_headers on; client_max_body_size 0;\n"
    "    location / { return 200 site; }\n"
    "    location /no { return 401; }\n"
    "    location /yes { return 204; }\n"
    "    location /own-quota {\n"
    "      add_header RateLimit-Limit 77; add_header ratelimit-remaining $arg_left;\n"
    "      add_header RateLimit-Reset $arg_reset; add_header RateLimit-Policy 77;\n"
    "      add_header RateLimit $http_x_standing; add_header Retry-After $arg_retry;\n"
    "      return 200 site;\n"
    "    }\n"
    "    location ~ /work$ { add_header X-Tokens $arg_tokens; return 200 site; }\n"
    "    location ~ /work/failed { add_header X-Tokens $arg_tokens always; return 500; }\n"
    "    location /session {\n"
    "      if ($http_x_session = '') { return 401; }\n"
    "      add_header X-User $http_x_session; add_header X-Key $http_x_session; return 204;\n"
    "    }\n"
    "    location ~ /who { return 200 'site [$http_x_customer] [$http_x_tier]'; }\n"
    "  }\n"
    "}\n";

static const char nginx_site[] =
    "server {\n"
    "  listen 80; listen [::]:80; listen 443 ssl http2; listen unix:/run/nginx.sock;\n"
    "  ssl_certificate /run/tls.crt; ssl_certificate_key /run/tls.key; root /run/www;\n"
    "  %s\n"
    "}\n";

static const char caddyfile[] = "{\n"
                                "\tadmin off\n"
                                "\tauto_https off\n"
                                "\torder basicauth after forward_auth\n"
                                "}\n"
                                "import xdplimit.caddy\n"
                                "(site) {\n"
                                "%s"
                                "}\n"
                                "http://:80 {\n"
                                "\timport site\n"
                                "}\n"
                                "https://" SERVER4 " {\n"
                                "\ttls /run/tls.crt /run/tls.key\n"
                                "\timport site\n"
                                "}\n";

static const char traefik_static[] = "global: {checkNewVersion: false, sendAnonymousUsage: false}\n"
                                     "entryPoints:\n"
                                     "  web: {address: ':80'}\n"
                                     "  websecure: {address: ':443', http: {tls: {}}}\n"
                                     "providers: {file: {directory: /etc/traefik/dynamic}}\n";

static const char traefik_dynamic[] =
    "tls: {stores: {default: {defaultCertificate:"
    " {certFile: /run/tls.crt, keyFile: /run/tls.key}}}}\n"
    "http:\n"
    "  services: {app: {loadBalancer: {servers: [{url: '" BACKEND "'}]}}}\n"
    "%s";

/* What matters of Debian's, with a log that the test can read. */
static const char haproxy_stock[] = "global\n"
                                    "  log stderr local0 notice\n"
                                    "  chroot /run/empty\n"
                                    "  user haproxy\n"
                                    "  group haproxy\n"
                                    "defaults\n"
                                    "  log global\n"
                                    "  mode http\n"
                                    "  timeout connect 5000\n"
                                    "  timeout client 50000\n"
                                    "  timeout server 50000\n";

static const char *from_make(const char *name)
{
    const char *value = getenv(name);

    cr_assert(value, "%s is not set; run 'make test-serve'", name);
    return value;
}

static void write_site(void)
{
    write_file("/etc/passwd", "root:x:0:0::/run:/bin/sh\nann:x:1234:0::/run:/bin/sh\n"
                              "haproxy:x:108:112::/var/lib/haproxy:/bin/false\n");
    write_file("/etc/group", "root:x:0:\nhaproxy:x:112:\n");
    write_file("/run/passwords", "user:" PASSWORD_HASH "\n");
    run("mkdir -p /etc/nginx/conf.d /etc/nginx/snippets /etc/caddy /etc/traefik/dynamic /run/www;"
        "cp packaging/nginx/xdplimit-http.conf /etc/nginx/conf.d;"
        "cp packaging/nginx/* /etc/nginx/snippets;"
        "cp packaging/caddy/* /etc/caddy; cp packaging/traefik/* /etc/traefik/dynamic;"
        "cd /run; echo site > www/index.html;"
        "openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
        "-subj /CN=lab -addext subjectAltName=IP:" SERVER4 " -keyout tls.key -out tls.crt");
}

void write_nginx_conf(const char *http_lines, const char *server_lines)
{
    write_file("/etc/nginx/nginx.conf", text(nginx_conf, from_make("NGINX_MODULE"), http_lines,
                                             server_lines ? text(nginx_site, server_lines) : ""));
}

/* nginx frees nothing as it ends, so leaks cannot be told. */
const char *nginx_command(void)
{
    return text(
        "ASAN_OPTIONS=detect_leaks=0 LD_PRELOAD=%s exec %s -e stderr -c /etc/nginx/nginx.conf",
        from_make("LIBASAN"), from_make("NGINX_PROGRAM"));
}

struct process start_nginx(const char *http_lines, const char *server_lines)
{
    write_site();
    write_nginx_conf(http_lines, server_lines);

    const struct process nginx = start_server(nginx_command(), 80);

    AWAIT(attempt("curl -s " BACKEND).status == 0);
    return nginx;
}

const char *stop_nginx(struct process nginx)
{
    const char *log = stop(nginx).err;

    ASSERT_LACKS(log, "[alert]");
    return log;
}

/* The application ends with the server, which is the first process of their namespace. */
static struct process start_with_backend(const char *command)
{
    write_nginx_conf("", NULL);
    return start_server(text("(%s) & until curl -s " BACKEND
                             "; do sleep 0.05; done; HOME=/run exec %s",
                             nginx_command(), command),
                        80);
}

/* A handshake shows that the configuration is in force, and charges nothing. */
static struct process start_with_tls(const char *command)
{
    const struct process server = start_with_backend(command);

    AWAIT(attempt("openssl s_client -verify_return_error -CAfile /run/tls.crt " SERVER4 ":443")
              .status == 0);
    return server;
}

struct process start_caddy(const char *site_lines)
{
    write_site();
    write_file("/etc/caddy/Caddyfile", text(caddyfile, site_lines));
    return start_with_tls(text("%s run --config /etc/caddy/Caddyfile", from_make("CADDY")));
}

struct process start_traefik(const char *http_lines)
{
    const char *program = from_make("TRAEFIK");

    if (access(program, X_OK))
        SKIP("needs Traefik at %s; tools/setup gets it if micromamba is installed", program);
    write_site();
    write_file("/etc/traefik/traefik.yml", traefik_static);
    write_file("/etc/traefik/dynamic/site.yml", text(traefik_dynamic, http_lines));
    return start_with_tls(program);
}

struct process start_haproxy(const char *edits)
{
    write_site();
    run("mkdir -p /etc/haproxy /run/empty; cp packaging/haproxy/xdplimit.lua /etc/haproxy");
    write_file("/etc/haproxy/haproxy.cfg", haproxy_stock);
    write_file("/run/edits", edits);
    run("sed -e s/:8000/:81/ -f /run/edits packaging/haproxy/xdplimit.cfg"
        " >> /etc/haproxy/haproxy.cfg");
    return start_with_backend("haproxy -db -f /etc/haproxy/haproxy.cfg");
}

int hold_socket(void)
{
    const struct sockaddr_in address = {AF_INET, htons(SERVE_PORT), {htonl(INADDR_LOOPBACK)}, {0}};
    const int fd = socket(AF_INET, SOCK_STREAM, 0);

    MUST(setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int)) == 0 &&
         bind(fd, (const struct sockaddr *)&address, sizeof(address)) == 0 &&
         listen(fd, 1024) == 0);
    return fd;
}

struct process activate(int fd, const char *options)
{
    const struct process serve = process_start(
        text("exec bash -c 'LISTEN_PID=$$ LISTEN_FDS=1 exec " SERVE " %s 3<&%d'", options, fd),
        false);

    AWAIT(status_of(get("/health", "")) == 200);
    return serve;
}

struct process start_curl(const char *address, const char *arguments)
{
    lab_enter(HOST_PEER);

    const struct process process = process_start(
        text("curl -si --cacert /run/tls.crt --interface %s %s", address, arguments), false);

    lab_enter(HOST_SERVER);
    return process;
}

struct outcome curl_from(const char *address, const char *arguments)
{
    return process_finish(start_curl(address, arguments));
}

const char *curl(const char *arguments)
{
    return curl_from(CLIENT4, arguments).out;
}

void assert_served(const char *reply, long long remaining)
{
    cr_assert(status_of(reply) == 200 && header_of(reply, "RateLimit-Remaining") == remaining &&
                  strstr(reply, "\r\n\r\nsite") && header_of(reply, "Retry-After") < 0,
              "expected the site with %lld left, not:\n%s", remaining, reply);
}

void assert_limited(const char *reply, long long limit)
{
    cr_assert(status_of(reply) == 429 && header_of(reply, "RateLimit-Limit") == limit &&
                  header_of(reply, "RateLimit-Remaining") == 0 &&
                  header_of(reply, "Retry-After") > 3400 &&
                  header_of(reply, "RateLimit-Reset") == header_of(reply, "Retry-After"),
              "expected a 429 with its headers, not:\n%s", reply);
    cr_assert(!strcasestr(strcasestr(reply, "\nRetry-After:") + 1, "\nRetry-After:"), "%s", reply);
}
