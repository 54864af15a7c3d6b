/* What the tests of policy/ share. Each test runs in an empty folder of its own. */
#pragma once

#include "e2e/harness/assertions.h"
#include "policy/grammar/file.h"
#include "util/memory.h"

#define POLICY_SUITE(suite) TestSuite(suite, .init = scratch_enter, .fini = scratch_leave)
#define AUTO_POLICY         CLEANUP(policy_free) struct policy

/* No `column` and no `where`. */
#define WHOLE (&(struct selection){0})

void scratch_enter(void);
void scratch_leave(void);

void put_bytes(const char *path, const void *bytes, size_t size);
void put_file(const char *path, const char *content);

/* Returned texts last until the test ends. */
const char *keep_text(char *text);
#define TEXT(...) keep_text(format_text(__VA_ARGS__))

/* `text` with the test's folder cut from the paths in it. */
const char *without_folder(const char *text);

/* What was warned of since the last call. */
const char *take_warnings(void);

/* Reads `text` as the file "p.conf". `context` may be NULL. */
enum result try_policy(const char *text, const struct statement_context *context,
                       struct policy **policy);
struct policy *policy_of(const char *text);

const char *policy_text(const struct policy *policy);
const char *entries_text(const struct list *list);
const char *difference_text(const struct policy *before, const struct policy *after);

/* Runs a command such as "deny file a" or "remove limit a", cut into arguments at spaces. */
enum result try_typed(struct policy *policy, const struct statement_context *context,
                      const char *command);
void must_type(struct policy *policy, const char *command);

struct text_case {
    const char *input;
    const char *expected;
};

/* Each input must print as `expected`, or as itself if that is NULL, and that must read back. */
void assert_printed(const struct text_case *cases, size_t count);
#define ASSERT_PRINTED(cases) assert_printed(cases, ARRAY_SIZE(cases))

/* Each input must be refused with a message that holds `expected`. */
void assert_bad_policies(const struct text_case *cases, size_t count);
#define ASSERT_BAD_POLICIES(cases) assert_bad_policies(cases, ARRAY_SIZE(cases))

void assert_bad_input(enum result result, const char *cause);
#define ASSERT_OK(call) cr_assert((call) == RESULT_OK, "%s: %s", #call, error_message())

/* A stream that repeats `piece` without end. */
FILE *endless_stream(const char *piece);

/* `text` in each way that editors save it: line endings, byte order marks, UTF-16. */
enum {
    SAVED_FORMS = 7
};
void put_saved_form(const char *path, const char *text, unsigned form);
