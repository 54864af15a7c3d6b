#include "system.h"

#include <limits.h>
#include <sys/mount.h>

static const char *prefix;

/* The overlay has no upper layer, so nothing can be written through it to the real /usr. */
static void install(const char *root)
{
    const char *named = getenv("STAGE");
    char stage[PATH_MAX];

    lab_open();
    cr_assert(named && realpath(named, stage), "nothing is staged; run 'make test-install'");
    run("umount /run/bin/xdplimit; rm /run/bin/xdplimit; mkdir " STAGE " /run/root;"
        "mount --bind -r '%s' " STAGE "; mount -t tmpfs state /var/lib;"
        "cp -a " STAGE "/%s/. /run/root; cp -a /run/root/etc/. /etc;"
        "echo root:x:0:0::/root:/bin/sh > /etc/passwd; echo root:x:0: > /etc/group",
        stage, root);
    MUST(mount("usr", "/usr", "overlay", MS_RDONLY, "lowerdir=/run/root/usr:/usr") == 0);
    MUST(chdir("/run") == 0);
}

void system_with_package(void)
{
    prefix = "/usr";
    install("package");
}

void system_with_module(void)
{
    prefix = "/usr";
    install("module");
}

void system_with_clone(void)
{
    prefix = "/usr/local";
    install("clone");
}

/* A line for each time that the unit sets it. */
static const char *setting(const char *unit, const char *key)
{
    return run("printf %%s \"$(sed -n 's/^%s=//p' %s/lib/systemd/system/%s.service)\"", key, prefix,
               unit);
}

const char *unit_command(const char *unit, const char *key)
{
    AUTO_FREE char *lines = format_text("%s", setting(unit, key));
    const char *kept = run("for name in %s; do printf ,+%%s ${name#CAP_}; done | tr A-Z a-z",
                           setting(unit, "CapabilityBoundingSet"));
    const char *bound = *kept ? text("setpriv --no-new-privs --bounding-set -all%s", kept) : "";
    const char *environment = setting(unit, "EnvironmentFile");
    /* Unlike a shell, systemd takes a value with blanks whole. */
    const char *command =
        text("mkdir -p /var/lib/%s;"
             "eval \"$(sed -n \"s/^\\([A-Z_]*\\)=\\(.*\\)/export \\1='\\2'/p\" %s)\"",
             setting(unit, "StateDirectory"), environment + (*environment == '-'));

    cr_assert(*lines, "%s has no %s", unit, key);
    for (char *rest = lines; rest;) {
        const char *line = strsep(&rest, "\n");

        command = *line == '-' ? text("%s; %s %s || true", command, bound, line + 1)
                               : text("%s; %s%s %s", command, rest ? "" : "exec ", bound, line);
    }
    return command;
}
