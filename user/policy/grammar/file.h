/* Policy files. */
#pragma once

#include <stdio.h>

#include "policy/grammar/statement.h"
#include "policy/text/words.h"

/*
 * Reads a file and the files it names into a new policy. Errors start with "FILE:LINE: ". A deny
 * that covers a lifeline is skipped with a warning, unless forced. "-" is standard input.
 */
enum result policy_read(const char *path, const struct statement_context *context,
                        struct policy **policy);

/* What messages call that file. */
const char *policy_file_name(const char *path);

/* Gives a list the sorted content of its file. Zeroed, it reads that. */
struct list_loader {
    enum result (*load)(void *state, struct list *list);
    void *state;
    enum result (*load_keys)(void *state, struct key_list *list);
};

/* policy_read() that opens no list or key file, and takes each for missing. */
enum result policy_read_outline(const char *path, struct policy **policy);

/*
 * Gives policy_full_text() of what some `include` lines give by themselves, less temporary rules,
 * and adds the paths of their files to `files`. It opens no list or key file.
 */
enum result policy_read_included(const char *lines, const struct statement_context *context,
                                 char **text, struct words *files);

struct policy_source {
    FILE *in;
    const char *name;
    const char *directory; /* of relative paths; NULL for the working directory */
    struct list_loader loader;
    const char *path; /* of the file that the text stands for; without one, `include` is refused */
};

/* policy_read() for text that is not in a file. Both set `policy` to NULL on failure. */
enum result policy_read_stream(struct policy_source source, const struct statement_context *context,
                               struct policy **policy);
