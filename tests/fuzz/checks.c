#include "checks.h"

#include <string.h>

#include "policy/document/document.h"
#include "policy/grammar/difference.h"
#include "policy/grammar/print.h"

/* fuzz.mk gives fopen() this name. */
FILE *forbidden_fopen(__attribute__((unused)) const char *path,
                      __attribute__((unused)) const char *mode)
{
    abort();
}

FILE *input_stream(const void *data, size_t size)
{
    FILE *in = fmemopen((void *)data, size, "r");

    CHECK(in);
    return in;
}

static enum result make_up_entries(__attribute__((unused)) void *state, struct list *list)
{
    struct ranges *entries = &list->entries;

    APPEND(entries->items, entries->count, prefix_range((struct prefix){.length = 8}));
    return RESULT_OK;
}

static enum result make_up_keys(__attribute__((unused)) void *state, struct key_list *list)
{
    APPEND(list->keys, list->count, (struct api_key){.label = "label"});
    return RESULT_OK;
}

enum result read_policy_text(const void *text, size_t size, struct policy **policy)
{
    static const struct lifeline gateway = {.address = {{0x0a00000100000000, 0}, XL_IPV4, 32},
                                            .role = "the gateway"};
    AUTO_FCLOSE FILE *in = input_stream(text, size);
    const struct policy_source source = {
        in, "fuzz", "/nonexistent", .loader = {.load = make_up_entries, .load_keys = make_up_keys}};

    return policy_read_stream(source, &(struct statement_context){&gateway, 1, .force = false},
                              policy);
}

void check_refusal(enum result result)
{
    CHECK(result == RESULT_BAD_INPUT);
    CHECK(strncmp(error_message(), "fuzz:", strlen("fuzz:")) == 0);
}

void check_storable(const struct policy *policy)
{
    CLEANUP(document_free) struct document document = document_from_policy(policy);
    CLEANUP(policy_free) struct policy *opened = NULL;

    CHECK(document_read(document, DOCUMENT_WHOLE, &opened) == RESULT_OK);
    CHECK(!policy_print_difference(policy, opened, NULL));
}
