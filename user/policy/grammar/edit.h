/* What statements share, whether they are typed, in a file or in a document. */
#pragma once

#include "policy/grammar/file.h"
#include "policy/model/lists.h"
#include "policy/readers/line_reader.h"
#include "policy/readers/selection.h"

struct place {
    const char *file;
    size_t line;
};

/* What follows an `amount`, for a key file that has just been read. */
struct amount_use {
    char tier[XL_NAME_SIZE];
    char rule[XL_NAME_SIZE];
    struct place place;
};

struct edit {
    struct policy *policy;
    const struct statement_context *context;
    const struct line_reader *file; /* NULL for a typed statement */
    const char *directory;          /* of relative paths; NULL for the working directory */
    struct list_loader loader;
    struct words included; /* the paths of all files so far */
    bool error_is_placed;  /* the message names a line of one of them */
    struct place rule_places[XL_MAX_RULES];
    struct place allow_places[XL_MAX_RULES];
    struct amount_use amounts[XL_MAX_RULES];
    size_t amount_count;
    size_t skipped; /* deny entries left out for covering a lifeline */
    bool is_quiet;  /* about those */
    bool read_keys; /* from a key file */
};

/* What follows `file` or `keys`. */
struct named_file {
    char *path; /* absolute */
    struct selection selection;
    char *words; /* its text */
};

enum result named_file_parse(struct words *words, const char *directory, bool of_keys,
                             struct named_file *file);
void named_file_free(struct named_file *file);

struct place edit_place(const struct edit *edit);

/* Makes the tier exist even with nothing in it. */
enum result tier_keep(struct policy *policy, const char *tier);

/* Applies one statement. Lists are left unsorted until edit_finish(), so that many cost one sort.
 */
enum result edit_apply(struct edit *edit, struct words *words);

/* The part of edit_apply() that follows the word allow, deny or tier. */
enum result edit_list(struct edit *edit, enum list_kind kind, struct words *words);

/* Settles the lists, and checks what only the whole policy can show. */
enum result edit_finish(struct edit *edit);

enum result entry_count_check(const struct policy *policy);

/* The first tier that `rule` names and that holds nothing it could match, or NULL. */
const char *missing_tier(const struct policy *policy, const struct rule *rule);

/* "rule 'NAME'", or "'allow WORD...'". The caller frees it. */
char *matcher_title(const struct rule *rule);

/* Cuts a command's arguments into words. One may hold several, unless it names a file or a column.
 */
enum result words_from_arguments(struct words *words, size_t count, char *const arguments[]);
