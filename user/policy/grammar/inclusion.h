/*
 * Telling a policy's own statements from those of the files that it includes. That goes by facts:
 * a statement as it is printed, with one entry at most. A setting at its default is a fact too.
 */
#pragma once

#include "policy/model/policy.h"

/* Sorted. */
struct facts {
    char **items;
    size_t count;
};

/* policy_print(), and then the settings that it leaves out. The caller frees it. */
char *policy_full_text(const struct policy *policy);

/* Of such a text. */
struct facts facts_from(const char *text);
bool facts_hold(const struct facts *facts, const char *fact);
void facts_free(struct facts *facts);

/* The first fact of `ours` that `theirs` lacks, or NULL. */
const char *fact_only_in(const struct facts *ours, const struct facts *theirs);

/* What its statements are about, such as "limit web", one a line. The caller frees it. */
char *policy_subjects(const struct policy *policy);

/*
 * The text of the including file: its `include` lines, and what its files neither gave when they
 * were applied nor give `now`. Statements keep their side of those lines, which decides who wins,
 * but one that overrides an included one comes after them.
 */
char *policy_own_text(const struct policy *policy, const struct facts *now);
