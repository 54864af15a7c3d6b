#include "host/comments.h"

#include <errno.h>
#include <string.h>

#include "policy/grammar/print.h"
#include "policy/readers/line_reader.h"
#include "policy/text/address.h"
#include "policy/text/path.h"
#include "policy/text/quantity.h"
#include "policy/text/words.h"
#include "util/memory.h"

/* A line of the new text. */
struct line {
    const char *text;
    struct words words;
    size_t entries_at; /* in a typed list, the number of words before its entries; else 0 */
    const struct remark *remark; /* NULL for a typed list, or a statement that is new */
    bool shortened;              /* some of its entries, now "", went to lines with comments */
};

static bool same_words(const struct words *a, const struct words *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (i >= a->count || i >= b->count || strcmp(a->items[i], b->items[i]) != 0)
            return false;
    return true;
}

/* The grammar decides which `#` starts the comment: the first that has all the words before it. */
static size_t statement_length(const char *line, const struct words *words)
{
    const char *mark = strchr(line, '#');

    for (; mark; mark = strchr(mark + 1, '#')) {
        AUTO_FREE char *start = format_text("%.*s", (int)(mark - line), line);
        CLEANUP(words_free) struct words before = {0};

        if (words_split(&before, start) == RESULT_OK && same_words(&before, words, words->count))
            break;
    }
    while (mark && mark > line && strchr(" \t", mark[-1]))
        mark--;
    return mark ? (size_t)(mark - line) : strlen(line);
}

/* Reads up to the next statement. False at the end, when only `above` is set. */
static bool read_remark(struct line_reader *reader, struct remark *remark)
{
    size_t size = 0;
    FILE *above = memory_stream(&remark->above, &size);
    const char *line;

    while ((line = line_reader_next(reader)) &&
           (!line[blank_span(line)] || line[blank_span(line)] == '#'))
        fprintf(above, "%s\n", line + (line[blank_span(line)] ? 0 : strlen(line)));
    fclose(above);
    if (!line)
        return false;

    /* Of a line that cannot be split, the words before the fault will do. */
    (void)words_split(&remark->words, line);

    const size_t length = statement_length(line, &remark->words);

    remark->statement = format_text("%.*s", (int)length, line);
    remark->beside = format_text("%s", line + length);
    return true;
}

static char *take_head(char *above)
{
    size_t length = 0;

    for (const char *at = above; (at = strstr(at, "\n\n")); at++)
        length = (size_t)(at - above) + 2;

    char *head = format_text("%.*s", (int)length, above);

    memmove(above, above + length, strlen(above + length) + 1);
    return head;
}

enum result comments_read(const char *path, struct comments *comments)
{
    AUTO_FCLOSE FILE *in = fopen(path, "re");

    *comments = (struct comments){0};
    if (!in)
        return errno == ENOENT ? RESULT_OK : FAIL("cannot read %s: %m", path);

    CLEANUP(line_reader_free) struct line_reader reader = line_reader_open(in, path);
    struct remark remark = {0};

    for (; read_remark(&reader, &remark); remark = (struct remark){0}) {
        if (!comments->head)
            comments->head = take_head(remark.above);
        APPEND(comments->remarks, comments->count, remark);
    }
    *(comments->count ? &comments->tail : &comments->head) = remark.above;
    return line_reader_verdict(&reader, RESULT_OK);
}

void comments_free(struct comments *comments)
{
    for (size_t i = 0; i < comments->count; i++) {
        free(comments->remarks[i].above);
        free(comments->remarks[i].beside);
        free(comments->remarks[i].statement);
        words_free(&comments->remarks[i].words);
    }
    free(comments->remarks);
    free(comments->head);
    free(comments->tail);
    *comments = (struct comments){0};
}

static bool has_comment(const struct remark *remark)
{
    return *remark->beside || strchr(remark->above, '#');
}

/* The number of words that name the list of an allow, a deny or a tier; else 0. */
static size_t list_name_length(const struct words *words)
{
    const char *first = words_peek(words);

    return keyword_is(first, "tier") ? 2 : keyword_is(first, "allow") || keyword_is(first, "deny");
}

static size_t find_entries(const struct words *words)
{
    const size_t first = list_name_length(words);
    struct range range;

    for (size_t i = first; first && i < words->count; i++)
        if (strcmp(words->items[i], ",") != 0 && range_parse(words->items[i], &range) != RESULT_OK)
            return 0;
    return first < words->count ? first : 0;
}

/* Of a statement's first three words, the second may be a name, which keeps its case. */
static bool starts_alike(const struct words *a, const struct words *b, size_t count)
{
    const char *first = words_peek(b);
    const bool named =
        keyword_is(first, "limit") || keyword_is(first, "tier") || keyword_is(first, "interface");

    for (size_t i = 0; i < count; i++)
        if (i >= a->count || i >= b->count ||
            (named && i == 1 ? strcmp(a->items[i], b->items[i]) != 0
                             : !keyword_is(a->items[i], b->items[i])))
            return false;
    return true;
}

static bool same_path(const char *folder, const char *old, const char *new)
{
    AUTO_FREE char *absolute = NULL;

    return path_absolute(folder, old, &absolute) == RESULT_OK && !strcmp(absolute, new);
}

static bool same_entry(const char *old, const char *new)
{
    char text[RANGE_TEXT_SIZE];
    struct range range;

    return range_parse(old, &range) == RESULT_OK && !strcmp(range_format(range, text), new);
}

enum likeness {
    SAME_FILE_AND_WORDS,
    SAME_FILE,
    SAME_FILE_NAME, /* it has moved to another folder */
    UNLIKE,
};

/* `path` is the place of that word. */
static enum likeness file_likeness(const char *folder, const struct words *old,
                                   const struct words *new, size_t path)
{
    if (!starts_alike(old, new, path) || path >= old->count ||
        strcmp(basename(old->items[path]), basename(new->items[path])) != 0)
        return UNLIKE;
    if (!same_path(folder, old->items[path], new->items[path]))
        return SAME_FILE_NAME;
    for (size_t i = path + 1; i < xl_max(old->count, new->count); i++)
        if (i >= old->count || i >= new->count || !keyword_is(old->items[i], new->items[i]))
            return SAME_FILE;
    return SAME_FILE_AND_WORDS;
}

/* Whether both set the same thing, which is not a typed list. A file may be `least` like it. */
static bool has_same_subject(const char *folder, const struct words *old, const struct words *new,
                             enum likeness least)
{
    const char *first = words_peek(new);
    const size_t list = list_name_length(new);
    const bool named =
        keyword_is(first, "limit") || keyword_is(first, "guard") || keyword_is(first, "interface");

    if (list && list + 1 < new->count)
        return file_likeness(folder, old, new, list + 1) <= least;
    if (keyword_is(first, "include"))
        return starts_alike(old, new, 1) && old->count > 1 &&
               same_path(folder, old->items[1], new->items[1]);
    if (keyword_is(first, "nat64"))
        return starts_alike(old, new, 1) && old->count > 1 &&
               same_entry(old->items[1], new->items[1]);
    return starts_alike(old, new, list ? list + 1 : (named ? 2 : 1));
}

struct text {
    struct line *lines;
    size_t count;
};

/* Takes an entry out of the lines of its list, from `first` on. */
static bool take_entry(struct text text, size_t first, const char *entry)
{
    const struct line *list = &text.lines[first];

    for (struct line *line = &text.lines[first];
         line < text.lines + text.count && same_words(&line->words, &list->words, list->entries_at);
         line++) {
        for (size_t i = line->entries_at; line->entries_at && i < line->words.count; i++) {
            if (!strcmp(line->words.items[i], entry)) {
                *line->words.items[i] = '\0';
                line->shortened = true;
                return true;
            }
        }
    }
    return false;
}

/* Prints the words that are not "", unless no entry is among them. */
static void print_list(const struct words *words, size_t entries_at, const char *above,
                       const char *beside, FILE *out)
{
    bool any = false;

    for (size_t i = entries_at; i < words->count; i++)
        any |= *words->items[i] != '\0';
    if (!any)
        return;
    fputs(above, out);
    for (size_t i = 0; i < words->count; i++)
        if (*words->items[i])
            fprintf(out, "%s%s", i ? " " : "", words->items[i]);
    fprintf(out, "%s\n", beside);
}

/* A comment on some entries must not come to stand for others, so they keep their own line. */
static void print_remarked_entries(struct remark *remark, struct text text, size_t first, FILE *out)
{
    const struct line *list = &text.lines[first];
    CLEANUP(words_free) struct words kept = {0};

    for (size_t i = 0; i < list->entries_at; i++)
        words_append(&kept, list->words.items[i]);
    for (size_t i = list->entries_at; i < remark->words.count; i++) {
        char entry[RANGE_TEXT_SIZE];
        struct range range;

        if (range_parse(remark->words.items[i], &range) == RESULT_OK &&
            take_entry(text, first, range_format(range, entry)))
            words_append(&kept, entry);
    }
    remark->placed = kept.count > list->entries_at;
    print_list(&kept, list->entries_at, remark->above, remark->beside, out);
}

/* Gives each line that is no typed list the first free remark on the same subject. */
static void match_remarks(struct comments *comments, const char *folder, struct text text,
                          enum likeness least)
{
    for (struct line *line = text.lines; line < text.lines + text.count; line++) {
        for (size_t i = 0; i < comments->count && !line->remark && !line->entries_at; i++) {
            struct remark *remark = &comments->remarks[i];

            if (!remark->placed && has_same_subject(folder, &remark->words, &line->words, least)) {
                remark->placed = true;
                line->remark = remark;
            }
        }
    }
}

static void print_line(struct comments *comments, struct text text, size_t number, FILE *out)
{
    const struct line *line = &text.lines[number];
    const bool starts_list =
        line->entries_at && !(number && line[-1].entries_at &&
                              same_words(&line[-1].words, &line->words, line->entries_at));

    for (size_t i = 0; starts_list && i < comments->count; i++) {
        struct remark *remark = &comments->remarks[i];

        if (!remark->placed && has_comment(remark) &&
            starts_alike(&remark->words, &line->words, line->entries_at))
            print_remarked_entries(remark, text, number, out);
    }
    if (line->shortened)
        print_list(&line->words, line->entries_at, "", "", out);
    else if (line->remark)
        fprintf(out, "%s%s%s\n", line->remark->above, line->text, line->remark->beside);
    else
        fprintf(out, "%s\n", line->text);
}

char *comments_restore(struct comments *comments, const char *folder, const char *text)
{
    AUTO_FREE char *copy = format_text("%s", text);
    struct text new = {0};
    char *rest = copy, *restored = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&restored, &size);

    for (struct line line = {0}; (line.text = strsep(&rest, "\n")) && rest;
         line = (struct line){0}) {
        (void)words_split(&line.words, line.text);
        line.entries_at = find_entries(&line.words);
        APPEND(new.lines, new.count, line);
    }
    for (enum likeness least = SAME_FILE_AND_WORDS; new.count &&least < UNLIKE; least++)
        match_remarks(comments, folder, new, least);
    fputs(comments->head ?: "", out);
    for (size_t i = 0; i < new.count; i++)
        print_line(comments, new, i, out);
    for (size_t i = 0; i < comments->count; i++) {
        const struct remark *remark = &comments->remarks[i];

        if (!remark->placed && has_comment(remark))
            fprintf(out, "%s# %s%s\n", remark->above, remark->statement, remark->beside);
    }
    fputs(comments->tail ?: "", out);
    fclose(out);
    for (size_t i = 0; i < new.count; i++)
        words_free(&new.lines[i].words);
    free(new.lines);
    return restored;
}
