#include "policy/grammar/inclusion.h"

#include <string.h>

#include "policy/grammar/print.h"
#include "util/memory.h"

char *policy_full_text(const struct policy *policy)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    policy_print(policy, out);
    for (enum xl_guard guard = 0; guard < XL_GUARDS; guard++)
        if (guard_equal(policy->guards[guard], default_guards[guard]))
            guard_print(guard, default_guards[guard], "", out);
    fputs(policy->sampling_off ? "" : "sampling on\n", out);
    fputs(policy->defence.rate.amount ? "" : "defend off\n", out);
    fputs(*policy->notify ? "" : "notify off\n", out);
    fclose(out);
    return text;
}

/* A printed statement: its subject, then any entries, then the rest. */
struct line {
    const char *text;
    int subject_end;
    int entries_end;
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* `at` is the blank before a word. */
static int word_end(const char *text, int at)
{
    return (int)(strchrnul(text + at + !!text[at], ' ') - text);
}

static bool is_entry(const char *text, int at)
{
    AUTO_FREE char *word = format_text("%.*s", word_end(text, at) - at - 1, text + at + 1);

    return *word == '@' || range_parse(word, &(struct range){0}) == RESULT_OK;
}

/* Moves `rest` past it. False at the end. */
static bool take_line(char **rest, struct line *line)
{
    const char *text = strsep(rest, "\n");

    if (!*rest)
        return false;

    const bool is_tier = starts_with(text, "tier ");
    const bool is_list = is_tier || starts_with(text, "allow ") || starts_with(text, "deny ");
    int at = word_end(text, 0);

    if (is_tier || starts_with(text, "limit ") || starts_with(text, "guard ") ||
        starts_with(text, "interface "))
        at = word_end(text, at);
    *line = (struct line){text, at, at};
    while (is_list && text[line->entries_end] && is_entry(text, line->entries_end))
        line->entries_end = word_end(text, line->entries_end);
    return true;
}

/* The line with only the entry after `at`. */
static char *fact_at(struct line line, int at)
{
    return format_text("%.*s%.*s%s", line.subject_end, line.text, word_end(line.text, at) - at,
                       line.text + at, line.text + line.entries_end);
}

static int compare_facts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

struct facts facts_from(const char *text)
{
    AUTO_FREE char *copy = format_text("%s", text);
    struct facts facts = {0};
    char *rest = copy;

    for (struct line line; take_line(&rest, &line);) {
        if (line.entries_end == line.subject_end)
            APPEND(facts.items, facts.count, format_text("%s", line.text));
        for (int at = line.subject_end; at < line.entries_end; at = word_end(line.text, at))
            APPEND(facts.items, facts.count, fact_at(line, at));
    }
    if (facts.count)
        qsort(facts.items, facts.count, sizeof(*facts.items), compare_facts);
    return facts;
}

bool facts_hold(const struct facts *facts, const char *fact)
{
    return facts->count &&
           bsearch(&fact, facts->items, facts->count, sizeof(*facts->items), compare_facts);
}

void facts_free(struct facts *facts)
{
    for (size_t i = 0; i < facts->count; i++)
        free(facts->items[i]);
    free(facts->items);
}

const char *fact_only_in(const struct facts *ours, const struct facts *theirs)
{
    for (size_t i = 0; i < ours->count; i++)
        if (!facts_hold(theirs, ours->items[i]))
            return ours->items[i];
    return NULL;
}

char *policy_subjects(const struct policy *policy)
{
    AUTO_FREE char *text = NULL;
    char *subjects = NULL, *rest;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    policy_print(policy, out);
    fclose(out);
    out = memory_stream(&subjects, &size);
    rest = text;
    for (struct line line, last = {.text = ""}; take_line(&rest, &line); last = line)
        if (strncmp(line.text, last.text, line.subject_end + 1) != 0)
            fprintf(out, "%.*s\n", line.subject_end, line.text);
    fclose(out);
    return subjects;
}

/* Whether the included files would replace this line, if it stood before them. */
static bool is_override(struct line line, const struct facts *now, const struct facts *defaults)
{
    if (starts_with(line.text, "allow ") || starts_with(line.text, "deny ") ||
        starts_with(line.text, "tier ") || starts_with(line.text, "nat64 "))
        return false;
    for (char **fact = now->items; fact < now->items + now->count; fact++)
        if (!strncmp(*fact, line.text, line.subject_end) &&
            strchr(" ", (*fact)[line.subject_end]) && !facts_hold(defaults, *fact))
            return true;
    return false;
}

static void print_own(struct line line, const struct facts *then, const struct facts *now,
                      FILE *out)
{
    bool any = false;

    if (line.entries_end == line.subject_end && !facts_hold(then, line.text) &&
        !facts_hold(now, line.text))
        fprintf(out, "%s\n", line.text);
    for (int at = line.subject_end; at < line.entries_end; at = word_end(line.text, at)) {
        AUTO_FREE char *fact = fact_at(line, at);

        if (facts_hold(then, fact) || facts_hold(now, fact))
            continue;
        fprintf(out, "%.*s%.*s", any ? 0 : line.subject_end, line.text,
                word_end(line.text, at) - at, line.text + at);
        any = true;
    }
    if (any)
        fprintf(out, "%s\n", line.text + line.entries_end);
}

char *policy_own_text(const struct policy *policy, const struct facts *now)
{
    CLEANUP(policy_free) struct policy *empty = policy_new();
    AUTO_FREE char *settings = policy_full_text(empty);
    AUTO_FREE char *full = policy_full_text(policy);
    AUTO_FREE char *before = NULL;
    AUTO_FREE char *after = NULL;
    CLEANUP(facts_free) struct facts defaults = facts_from(settings);
    CLEANUP(facts_free) struct facts then = facts_from(policy->inclusion[INCLUSION_GIVEN] ?: "");
    CLEANUP(facts_free) struct facts lead = facts_from(policy->inclusion[INCLUSION_LEAD] ?: "");
    size_t sizes[2];
    FILE *first = memory_stream(&before, &sizes[0]), *last = memory_stream(&after, &sizes[1]);
    char *rest = full;

    for (struct line line; take_line(&rest, &line);) {
        AUTO_FREE char *subject = format_text("%.*s", line.subject_end, line.text);

        print_own(line, &then, now,
                  facts_hold(&lead, subject) && !is_override(line, now, &defaults) ? first : last);
    }
    fclose(first);
    fclose(last);
    return format_text("%s%s%s", before, policy->inclusion[INCLUSION_LINES], after);
}
