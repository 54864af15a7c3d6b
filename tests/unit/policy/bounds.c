/* Input at each stated limit is taken, and input past it is refused. */
#include "fixture.h"
#include "policy/grammar/print.h"
#include "policy/model/lists.h"
#include "policy/readers/key_file.h"
#include "policy/readers/list_file.h"
#include "util/memory.h"

POLICY_SUITE(policy_bounds);

/* `before`, a number and `after`, for each number from 1 to `count`. */
static const char *numbered(const char *before, const char *after, unsigned count)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    for (unsigned i = 1; i <= count; i++)
        fprintf(out, "%s%u%s", before, i, after);
    fclose(out);
    return keep_text(text);
}

static void assert_full(const char *full, const char *one_more, const char *cause)
{
    AUTO_POLICY *policy = policy_of(full);
    AUTO_POLICY *over = NULL;

    cr_assert(policy);
    assert_bad_input(try_policy(TEXT("%s%s", full, one_more), NULL, &over), cause);
}

Test(policy_bounds, rules)
{
    assert_full(TEXT("%slimit r1 2/s\n", numbered("limit r", " 1/s port 1\n", 64)),
                "limit more 1/s port 1",
                "p.conf:66: no room for rule 'more', as a policy holds 64");
}

Test(policy_bounds, tiers_of_either_kind)
{
    const char *full =
        TEXT("%s%s%s", numbered("tier a", " ::1\n", 32), numbered("tier a", " keys k\n", 32),
             numbered("tier k", " keys k\n", 32));

    put_file("k", "sk_live_0001\n");
    assert_full(TEXT("%stier k1 ::1\n", full), "tier more ::1",
                "no room for tier 'more', as a policy holds 64");
    assert_full(full, "tier more keys k", "no room for tier 'more'");
}

Test(policy_bounds, interfaces_and_prefixes_in_a_rule)
{
    assert_full(numbered("interface e", "\n", 256), "interface more", "up to 256 interfaces");
    assert_full(TEXT("limit a 1/s to ::%s", numbered(",::", "", 2047)), ",1::", "up to 2048");
}

Test(policy_bounds, files)
{
    for (unsigned i = 1; i <= 1024; i++)
        put_file(TEXT("l%u", i), "::1\n");
    assert_full(numbered("deny file l", "\n", 1024), "tier x keys l1", "holds 1024 lists");
}

static enum result load_all_but_two(__attribute__((unused)) void *state, struct list *list)
{
    struct ranges *entries = &list->entries;

    *entries =
        (struct ranges){allocate(POLICY_MAX_ENTRIES, sizeof(struct range)), POLICY_MAX_ENTRIES - 2};
    for (size_t i = 0; i < entries->count; i++)
        entries->items[i] = (struct range){{1, i}, {1, i}, XL_IPV6};
    return RESULT_OK;
}

Test(policy_bounds, entries_and_keys_count_together)
{
    AUTO_POLICY *policy = NULL;

    put_file("p.conf", "deny file large\nallow ::1\ntier x keys k\n");
    put_file("k", "sk_live_0001\n");

    AUTO_FCLOSE FILE *in = fopen("p.conf", "re");
    const struct policy_source source = {
        .in = in, .name = "p.conf", .loader.load = load_all_but_two};

    ASSERT_OK(policy_read_stream(source, NULL, &policy));
    ASSERT_COUNT(policy_entry_count(policy), 2000000);
    put_file("k", "sk_live_0001\nsk_live_0002\n");
    assert_bad_input(try_typed(policy, NULL, "tier x keys k"), "that makes 2000001 list entries");
}

Test(policy_bounds, endless_policies)
{
    static const struct text_case cases[] = {
        {"allow ::1 ", "p.conf:1: the line is over 1 MiB"},
        {"\n", "over 8000000 lines"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FCLOSE FILE *in = endless_stream(cases[i].input);
        AUTO_POLICY *policy = NULL;

        assert_bad_input(
            policy_read_stream((struct policy_source){.in = in, .name = "p.conf"}, NULL, &policy),
            cases[i].expected);
    }
}

Test(policy_bounds, endless_lists)
{
    static const struct text_case cases[] = {
        {"1", "l:1: the line is over 1 MiB"},
        {"::1\n", "l:2000001: the list has over 2000000 entries"},
        {"title\n", "l:200001: no entry up to here"},
        {"[", "bad JSON"},
        {"\xff\xfe", "64 MiB of UTF-16"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FCLOSE FILE *in = endless_stream(cases[i].input);
        struct ranges entries;

        assert_bad_input(list_read_stream(in, "l", WHOLE, &entries), cases[i].expected);
    }
}

Test(policy_bounds, endless_key_files)
{
    static const struct text_case cases[] = {
        {"k1", "k:1: the line is over 1 MiB"},
        {"sk_live_0001\n", "k:2000001: the file has over 2000000 keys"},
        {"#\n", "k:8000001: the input is over 8000000 lines"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FCLOSE FILE *in = endless_stream(cases[i].input);

        assert_bad_input(keys_read_stream(in, "k", WHOLE, &(struct key_list){0}),
                         cases[i].expected);
    }
}
