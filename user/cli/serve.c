#include <string.h>

#include "cli/command.h"
#include "serve/daemon.h"
#include "serve/listener.h"
#include "util/memory.h"

#define REDIS_VARIABLE "XDPLIMIT_REDIS_URL"

enum {
    OPTION_LISTEN = OPTION_FIRST,
    OPTION_CALLER,
    OPTION_REDIS,
    OPTION_REDIS_CA,
    OPTION_STATE_DIR,
    OPTION_TRUST_REQUEST_ID,
};

/* Arguments and the environment show in /proc, and a URL may hold a password. */
static char *take_secret(const char *text)
{
    char *copy = text ? format_text("%s", text) : NULL;

    if (text)
        memset((char *)text, '*', strlen(text));
    return copy;
}

static enum result run(const struct call *call)
{
    AUTO_FREE const char **callers = NULL;
    size_t caller_count = 0;

    for (size_t i = 0; i < call->given_count; i++)
        if (call->given[i].key == OPTION_CALLER)
            APPEND(callers, caller_count, call->given[i].value);

    AUTO_FREE char *given = take_secret(option(call, OPTION_REDIS));
    AUTO_FREE char *inherited = take_secret(getenv(REDIS_VARIABLE));
    const struct daemon_options options = {
        .pin_dir = call->pin_dir,
        .listen = option(call, OPTION_LISTEN),
        .state_dir = option(call, OPTION_STATE_DIR) ?: DEFAULT_STATE_DIR,
        .redis_url = given ? given : (inherited && *inherited ? inherited : NULL),
        .redis_ca = option(call, OPTION_REDIS_CA),
        .callers = callers,
        .caller_count = caller_count,
        .trusts_request_id = option(call, OPTION_TRUST_REQUEST_ID),
    };

    /* Refused here so as not to be quoted: it may be a URL that lacks its option. */
    if (call->count)
        return BAD_INPUT("'serve' takes only options; put --listen or --redis before an address");
    if (options.redis_ca && !options.redis_url)
        return BAD_INPUT(
            "--redis-ca is for a rediss:// URL; give one in --redis or $" REDIS_VARIABLE);
    return daemon_run(&options);
}

const struct command serve_command = {
    .name = "serve",
    .summary = "Answer /check for web servers and /metrics for Prometheus",
    .help = "Answer /check, /quota and /metrics, record usage, keep quotas over a reboot, and "
            "share limits through Redis. Packets are "
            "limited with or without it. On this host, /check believes root, system accounts, "
            "whoever started the daemon, and each --caller. It believes every other host, so let "
            "only your web servers reach it.\vExamples:\n"
            "  xdplimit serve\n"
            "  curl -i -H 'X-Real-IP: 192.0.2.7' http://" DEFAULT_LISTEN "/check\n"
            "  xdplimit serve --listen '[::1]:9464' --redis redis://10.0.0.5",
    .options =
        (const struct argp_option[]){
            {"listen", OPTION_LISTEN, "HOST:PORT", 0,
             "Where, beside any socket from systemd (default without one: " DEFAULT_LISTEN ")", 0},
            {"caller", OPTION_CALLER, "USER", 0,
             "Also believe this local user, by name or number; may be repeated", 0},
            {"redis", OPTION_REDIS, "URL", 0,
             "For shared rules and bans (default: $" REDIS_VARIABLE ", the place for a password)",
             0},
            {"redis-ca", OPTION_REDIS_CA, "FILE", 0,
             "The authority that signs a rediss:// server's certificate (default: the system's)",
             0},
            {"state-dir", OPTION_STATE_DIR, "DIR", 0,
             "For usage records and spent quotas (default: " DEFAULT_STATE_DIR ")", 0},
            {"trust-request-id", OPTION_TRUST_REQUEST_ID, NULL, 0,
             "Answer a repeated X-Request-Id free of charge; only if no client can choose it", 0},
            {0},
        },
    .most_arguments = SIZE_MAX,
    .run = run,
};
