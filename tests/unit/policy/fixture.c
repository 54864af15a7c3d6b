#include "fixture.h"

#include <ftw.h>
#include <uniconv.h>

#include "policy/grammar/difference.h"
#include "policy/grammar/print.h"
#include "policy/text/words.h"
#include "util/memory.h"

static char folder[] = "/tmp/xdplimit-unit-XXXXXX";
static char **texts;
static size_t text_count;

static FILE *real_stderr;
static char *warnings;
static size_t warnings_size;
static size_t warnings_taken;

void scratch_enter(void)
{
    MUST(mkdtemp(folder) && chdir(folder) == 0);
    real_stderr = stderr;
    stderr = memory_stream(&warnings, &warnings_size);
}

static int remove_entry(const char *path, __attribute__((unused)) const struct stat *status,
                        __attribute__((unused)) int kind, __attribute__((unused)) struct FTW *walk)
{
    return remove(path);
}

void scratch_leave(void)
{
    fclose(stderr);
    stderr = real_stderr;
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void put_bytes(const char *path, const void *bytes, size_t size)
{
    FILE *out = fopen(path, "we");

    if (!out || fwrite(bytes, 1, size, out) != size || fclose(out) != 0)
        cr_assert_fail("writing %s: %m", path);
}

void put_file(const char *path, const char *content)
{
    put_bytes(path, content, strlen(content));
}

const char *keep_text(char *text)
{
    APPEND(texts, text_count, text);
    return text;
}

const char *without_folder(const char *text)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    const size_t length = strlen(here) + 1;
    char *copy = format_text("%s", text);

    for (char *at = copy; (at = strstr(at, here)) && at[length - 1];)
        memmove(at, at + length, strlen(at + length) + 1);
    return keep_text(copy);
}

const char *take_warnings(void)
{
    const size_t start = warnings_taken;

    fflush(stderr);
    warnings_taken = warnings_size;
    return without_folder(warnings + start);
}

enum result try_policy(const char *text, const struct statement_context *context,
                       struct policy **policy)
{
    AUTO_FCLOSE FILE *in = fmemopen((void *)text, strlen(text), "r");

    return policy_read_stream((struct policy_source){.in = in, .name = "p.conf"}, context, policy);
}

struct policy *policy_of(const char *text)
{
    struct policy *policy = NULL;

    if (try_policy(text, NULL, &policy) != RESULT_OK)
        cr_assert_fail("%s, in:\n%.2000s", error_message(), text);
    return policy;
}

const char *policy_text(const struct policy *policy)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    policy_print(policy, out);
    fclose(out);
    return without_folder(text);
}

const char *entries_text(const struct list *list)
{
    char entry[RANGE_TEXT_SIZE];
    char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    for (size_t i = 0; i < list->entries.count; i++)
        fprintf(out, "%s%s", i ? " " : "", range_format(list->entries.items[i], entry));
    fclose(out);
    return keep_text(text);
}

const char *difference_text(const struct policy *before, const struct policy *after)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);
    const bool differs = policy_print_difference(before, after, out);

    fclose(out);
    cr_assert(differs == (size > 0));
    return without_folder(text);
}

enum result try_typed(struct policy *policy, const struct statement_context *context,
                      const char *command)
{
    AUTO_FREE char *copy = format_text("%s", command);
    AUTO_FREE char **arguments = allocate(strlen(command) + 1, sizeof(char *));
    size_t count = 0;

    for (char *rest = copy; rest;)
        arguments[count++] = strsep(&rest, " ");
    if (keyword_is(arguments[0], "remove"))
        return statement_remove(policy, count - 1, arguments + 1);
    return statement_apply(policy, context, count, arguments);
}

void must_type(struct policy *policy, const char *command)
{
    cr_assert(try_typed(policy, NULL, command) == RESULT_OK, "%s: %s", command, error_message());
}

void assert_printed(const struct text_case *cases, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *expected = TEXT("%s\n", cases[i].expected ? cases[i].expected : cases[i].input);
        AUTO_POLICY *policy = policy_of(cases[i].input);
        AUTO_POLICY *again = policy_of(expected);

        ASSERT_TEXT(policy_text(policy), expected);
        ASSERT_TEXT(policy_text(again), expected);
    }
}

void assert_bad_policies(const struct text_case *cases, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        AUTO_POLICY *policy = NULL;
        const enum result result = try_policy(cases[i].input, NULL, &policy);

        cr_expect(result == RESULT_BAD_INPUT && !policy, "accepted: %.200s", cases[i].input);
        cr_expect(strncmp(error_message(), "p.conf:", strlen("p.conf:")) == 0 &&
                      strstr(without_folder(error_message()), cases[i].expected),
                  "%.200s\nexpected '%s' in: %s", cases[i].input, cases[i].expected,
                  error_message());
    }
}

void assert_bad_input(enum result result, const char *cause)
{
    cr_assert(result == RESULT_BAD_INPUT, "result %d, where '%s' was expected", result, cause);
    ASSERT_CONTAINS(without_folder(error_message()), cause);
}

struct repeater {
    const char *piece;
    const char *next;
};

static ssize_t repeat(void *cookie, char *buffer, size_t size)
{
    struct repeater *repeater = cookie;

    for (size_t i = 0; i < size; i++) {
        if (!*repeater->next)
            repeater->next = repeater->piece;
        buffer[i] = *repeater->next++;
    }
    return (ssize_t)size;
}

FILE *endless_stream(const char *piece)
{
    static struct repeater repeater;

    repeater = (struct repeater){piece, piece};
    return fopencookie(&repeater, "r", (cookie_io_functions_t){.read = repeat});
}

void put_saved_form(const char *path, const char *text, unsigned form)
{
    static const struct {
        const char *mark;
        const char *ending;
        const char *encoding;
    } forms[SAVED_FORMS] = {
        {"", "\n", "UTF-8"},           {"", "\r\n", "UTF-8"},          {"", "\r", "UTF-8"},
        {"\ufeff", "\r\n", "UTF-8"},   {"\ufeff", "\r\n", "UTF-16LE"}, {"\ufeff", "\n", "UTF-16BE"},
        {"\n \n", " \t\n\n", "UTF-8"},
    };
    AUTO_FREE char *saved = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&saved, &size);

    fputs(forms[form].mark, out);
    for (; *text; text++) {
        if (*text == '\n')
            fputs(forms[form].ending, out);
        else
            fputc(*text, out);
    }
    fclose(out);

    size_t encoded_size = 0;
    AUTO_FREE char *encoded = u8_conv_to_encoding(
        forms[form].encoding, iconveh_error, (uint8_t *)saved, size, NULL, NULL, &encoded_size);

    MUST(encoded);
    put_bytes(path, encoded, encoded_size);
}
