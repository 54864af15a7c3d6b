/* The module's package, with Debian's nginx. */
#include "system.h"

TestSuite(nginx, .init = system_with_module);

#define SCRIPT STAGE "/module-control/"
#define NGINX  "nginx -c /etc/nginx/nginx.conf "

/* Laid out like Debian's own. */
static void write_conf(void)
{
    run("mkdir /var/lib/nginx; echo www-data:x:33:33::/:/bin/sh >> /etc/passwd;"
        "echo www-data:x:33: >> /etc/group");
    write_file("/etc/nginx/nginx.conf",
               "user www-data; include /etc/nginx/modules-enabled/*.conf; events {}\n"
               "http {\n"
               "  access_log off; include /etc/nginx/conf.d/*.conf;\n"
               "  server { listen 80; include snippets/xdplimit.conf; }\n"
               "}\n");
}

static bool is_loaded(void)
{
    return attempt(NGINX "-t").status == 0;
}

Test(nginx, depends_on_the_nginx_that_it_fits)
{
    ASSERT_CONTAINS(run("grep ^Depends: " SCRIPT "control"), "nginx-abi-");
    ASSERT_LACKS(run("grep ^Depends: " STAGE "/control/control"), "nginx");
    ASSERT_TEXT(run("cat " SCRIPT "conffiles"), "/etc/nginx/conf.d/xdplimit-http.conf\n"
                                                "/etc/nginx/snippets/xdplimit-grpc.conf\n"
                                                "/etc/nginx/snippets/xdplimit-json.conf\n"
                                                "/etc/nginx/snippets/xdplimit-quota.conf\n"
                                                "/etc/nginx/snippets/xdplimit.conf\n");
    run("cd /; md5sum --quiet -c " SCRIPT "md5sums");
}

Test(nginx, limits_once_installed)
{
    write_conf();
    run(SCRIPT "postinst configure; xdplimit limit api 2/h requests");
    ASSERT_TEXT(run("xdplimit serve >/dev/null &" NGINX ";"
                    "curl -sf --retry 30 --retry-connrefused http://127.0.0.1:9464/health;"
                    "curl -s -o /dev/null -w '%%{http_code} ' 'http://127.0.0.1/?[1-3]'"),
                "200 200 429 ");
}

Test(nginx, is_enabled_from_installation_to_removal_unless_the_operator_disables_it)
{
    write_conf();
    run(SCRIPT "postinst configure");
    cr_assert(is_loaded());
    run(SCRIPT "postrm remove");
    cr_assert(!is_loaded());
    run(SCRIPT "postinst configure 0.2.0");
    cr_assert(is_loaded());
    run("rm /etc/nginx/modules-enabled/*;" SCRIPT "postinst configure 0.2.0");
    cr_assert(!is_loaded());
    run(SCRIPT "postinst configure;" SCRIPT "postrm remove;" SCRIPT "postrm purge");
    ASSERT_TEXT(run("ls /etc/nginx/modules-enabled"), "");
}
