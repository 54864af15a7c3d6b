/* What the commands that change the policy or attach have in common. */
#pragma once

#include "cli/command.h"
#include "kernel/attach/roster.h"
#include "kernel/change/change.h"

/* A change as the operator asked for it: a policy to start from, then a statement on top. */
struct change_request {
    struct policy *policy;  /* NULL for the one in force */
    const char *blank_file; /* its path, if it had no statement and that may be an accident */
    char *const *words;
    size_t word_count;
    struct policy *files; /* those that the words name, read before the lock is taken */
    enum result (*edit)(struct policy *policy, void *state); /* instead of words */
    void *edit_state;
    bool is_quiet; /* the difference is only logged */
    bool removes;  /* the statement is taken back */
    bool loads;    /* a limiter that is missing is no error */
    bool dry_run;
    bool prints_plan;        /* as a dry run does, before it makes the change */
    bool at_boot;            /* see policy/model/missing.h */
    uint32_t sources;        /* 0 if not given */
    const char *file;        /* that `policy` was read from */
    char *fault;             /* of the file, if `policy` is the last one that was applied from it */
    char *const *interfaces; /* typed names and patterns */
    size_t interface_count;
    enum attach_mode mode; /* for those, if it `insists` */
    bool insists;

    /* What enact() makes of all the interfaces. */
    struct link_changes links;
    struct roster roster;
};

void change_request_free(struct change_request *request);

#define SOURCES_OPTION(key)                                                                        \
    {                                                                                              \
        "sources", key, "N", 0,                                                                    \
            "How many (source, rule) pairs to track (default: the policy's "                       \
            "'sources', or 262144)",                                                               \
            0                                                                                      \
    }

/* `text` is that option's value, or NULL. */
enum result change_request_set_sources(struct change_request *request, const char *text);

/* For a new limiter: what the option says, else the policy, else the default. */
uint32_t change_request_sources(const struct change_request *request);

/* Reads the request's policy. At boot, the last one from that file stands in for a bad one. */
enum result change_request_read_policy(struct change_request *request, const struct call *call,
                                       const char *path);

/* Makes the change, prints it and logs it. */
enum result enact(const struct call *call, struct change_request *request);

/* Says and logs which interfaces a change has attached. Returns whether there were any. */
bool report_links(const struct limiter *limiter, const struct link_changes *changes);

/* Resizes the limiter, and says and logs so. */
enum result enact_size(struct limiter *limiter, uint32_t sources);

/* The `run` of the commands that are statements. */
enum result enact_statement(const struct call *call);
