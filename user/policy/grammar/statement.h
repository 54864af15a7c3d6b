/* The one grammar of the command line and of policy files. */
#pragma once

#include "policy/model/policy.h"

/* An address that a deny or a ban must not cut off by accident. */
struct lifeline {
    struct prefix address;
    char role[64]; /* "this host's address on eth0" */
    bool is_login;
    bool is_own; /* or unspecified: no other host's */
};

struct statement_context {
    const struct lifeline *lifelines;
    size_t lifeline_count;
    bool force;   /* lets a typed deny cover a lifeline */
    bool at_boot; /* a list or key file that cannot be read is no error: see policy/model/missing.h
                   */
    const struct policy *files; /* from statement_read_files(); NULL to read them on the spot */
};

/* The first lifeline in `range`, or NULL. */
const struct lifeline *lifeline_within(const struct statement_context *context, struct range range);

/*
 * Applies a typed statement: words[0] is its keyword, such as limit. A deny that
 * covers a lifeline is refused unless forced; in a list file such an entry is skipped with a
 * warning. After an error, the policy is only fit to be freed.
 */
enum result statement_apply(struct policy *policy, const struct statement_context *context,
                            size_t count, char *const words[]);

/*
 * Reads the list and key files that a typed statement names into an empty policy, for the context
 * of statement_apply(). A file may be a pipe, so this comes before any lock is taken.
 */
enum result statement_read_files(struct policy *files, size_t count, char *const words[]);

/* Takes one back: words[0] is limit, allow, deny, tier or nat64. What is not there is no error. */
enum result statement_remove(struct policy *policy, size_t count, char *const words[]);
