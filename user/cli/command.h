/* What a command is, and how it gets its arguments. */
#pragma once

#include <argp.h>
#include <stdbool.h>
#include <stddef.h>

#include "util/error.h"

/* A command numbers its own options from OPTION_FIRST, with no short forms. */
enum {
    OPTION_FIRST = 256,
    OPTION_JSON = OPTION_FIRST + 16,
    OPTION_FORCE,
    OPTION_PIN_DIR,
    OPTION_VERBOSE,
    OPTION_END,
    ANY_NUMBER = 1 << 30,
};

#define JSON_OPTION                                                                                \
    {                                                                                              \
        "json", OPTION_JSON, NULL, 0, "Print JSON", 0                                              \
    }
#define FORCE_OPTION                                                                               \
    {                                                                                              \
        "force", OPTION_FORCE, NULL, 0,                                                            \
            "Even if it covers this host, its gateway or your SSH address", 0                      \
    }
#define PER_OPTION(key)                                                                            \
    {                                                                                              \
        "per", key, "/V4,/V6", 0, "Group sources by prefix, like /24,/48", 0                       \
    }

struct given_option {
    int key;
    const char *value;
};

struct call {
    const char *command;
    const char *pin_dir;
    char **arguments;
    size_t count;
    const char *options[OPTION_END - OPTION_FIRST]; /* the last of each */
    struct given_option *given;                     /* all, in order */
    size_t given_count;
};

/* An option's value: "" for a flag, NULL if it was not given. */
static inline const char *option(const struct call *call, int key)
{
    return call->options[key - OPTION_FIRST];
}

struct command {
    const char *name;
    const char *summary; /* one short line */
    const char *usage;   /* of its arguments; forms on separate lines */
    const char *help;    /* a description, "\v", then examples */
    const struct argp_option *options;
    size_t least_arguments;
    size_t most_arguments;
    enum result (*run)(const struct call *call);
};

/* The options that every command takes, as an argp child whose input is the call. */
extern const struct argp common_options;

/* `argv[0]` is the command's name. `call` holds what stood before it. */
enum result command_run(const struct command *command, int argc, char **argv, struct call *call);

/* What a command prints when it found nothing to do. */
#define UNCHANGED "unchanged"

extern const struct command attach_command, detach_command, upgrade_command, unload_command,
    limit_command, allow_command, deny_command, tier_command, guard_command, remove_command,
    apply_command, check_command, show_command, save_command, ban_command, unban_command,
    bans_command, status_command, stats_command, top_command, events_command, explain_command,
    usage_command, replay_command, serve_command, nat64_command, resize_command, backup_command,
    restore_command, credit_command, defend_command, notify_command, floods_command,
    sampling_command, capture_command, suggest_command, watch_command;
