/*
 * List and key files that could not be read at boot. The rest of the policy holds, but shuts nobody
 * out whom those files might have let in.
 */
#pragma once

#include "policy/model/policy.h"

/* It points into the policy. */
struct missing_file {
    enum list_kind kind;
    const char *path;
};

struct missing_files {
    struct missing_file *items;
    size_t count;
};

struct missing_files missing_files_of(const struct policy *policy);
void missing_files_free(struct missing_files *files);

/* What follows from its absence, and the remedy. */
char *missing_file_describe(struct missing_file file);

/* Gives each missing file what it holds in `before`, with a warning. */
void missing_files_fill(struct policy *policy, const struct policy *before);

/* Whether a deny entry waits for a missing allow list, which may be meant to cut a hole in it. */
bool deny_is_suspended(const struct policy *policy, struct range entry);

/* What is enforced of a policy, with which it shares all but `lists`. */
struct enforced {
    struct policy policy;
    struct list *lists; /* with entries of their own for each deny; NULL if none is suspended */
};

struct enforced enforced_of(const struct policy *policy);
void enforced_free(struct enforced *enforced);
