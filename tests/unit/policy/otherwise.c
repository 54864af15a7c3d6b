/* `also`, and telling when a rule takes traffic from an `otherwise` rule. */
#include "policy/grammar/otherwise.h"
#include "fixture.h"
#include "policy/grammar/print.h"
#include "util/memory.h"

POLICY_SUITE(otherwise);

Test(otherwise, also_is_a_word_of_rules)
{
    static const struct text_case good[] = {
        {"limit a ALSO 1/s udp", "limit a 1/s udp also"},
        {"limit a 1/s requests also per total", NULL},
        {"limit a 1/s per total", NULL},
    };
    static const struct text_case bad[] = {
        {"limit a 1/s also otherwise", "'also' cannot go with 'otherwise'"},
        {"limit a 1/s also also", "given twice"},
    };

    ASSERT_PRINTED(good);
    ASSERT_BAD_POLICIES(bad);
}

Test(otherwise, which_rules_yield)
{
    static const struct {
        const char *words;
        bool yields;
    } cases[] = {
        {"", false},
        {"port 1 also", true},
        {"per total", true},
        {"per total replies", true},
        {"per total connections", true},
        {"per total requests", true},
        {"per total tcp", false},
        {"per total connections port 1", false},
        {"per total not sport 1", false},
        {"per total from ::1", false},
        {"per total to ::1", false},
        {"per destination", true},
        {"per total fragment", false},
        {"per total ttl 1", false},
        {"per total on e", false},
        {"per total requests route r", false},
        {"per total otherwise", false},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_POLICY *policy = policy_of(TEXT("limit a 1/s %s", cases[i].words));

        cr_expect(rule_yields_to_otherwise(&policy->rules[0]) == cases[i].yields, "%s",
                  cases[i].words);
    }
}

Test(otherwise, a_takeover_is_told)
{
    static const struct {
        const char *rest, *old, *rule;
        bool told;
    } cases[] = {
        {"", NULL, "udp", true},
        {"flags syn", NULL, "not flags syn", false},
        {"length 513-", NULL, "length 0-512", false},
        {"length 512-", NULL, "length 0-512", true},
        {"ttl 1-", NULL, "not ttl 1-", false},
        {"type echo-request", NULL, "type 128", true},
        {"type echo-request", NULL, "type 13", false},
        {"payload 0102", NULL, "payload 02 at 1", true},
        {"payload 0102", NULL, "payload 01 at 1", false},
        {"", NULL, "udp per total", true},
        {"", "udp also", "udp", true},
        {"", "udp observe", "udp", true},
        {"", "port 1", "port 1,2", true},
        {"", "connections", "tcp", true},
        {"not port 0-9", NULL, "not port 11-65535", true},
        {"requests", NULL, "requests route a", true},
        {"", "udp", "udp ban 1h", false},
        {"", NULL, "udp also", false},
        {"", NULL, "per total", false},
        {"", NULL, "udp observe", false},
        {"", NULL, "udp otherwise", false},
        {"", NULL, "requests", false},
        {"tcp", NULL, "udp", false},
        {"not port 1-9", NULL, "port 9", false},
        {"from ::1", NULL, "from ::2", false},
        {"on a", NULL, "on b", false},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const char *rest = TEXT("limit rest 1/s otherwise %s\n", cases[i].rest);
        AUTO_POLICY *before =
            policy_of(cases[i].old ? TEXT("%slimit a 1/s %s", rest, cases[i].old) : rest);
        AUTO_POLICY *after = policy_of(TEXT("%slimit a 2/s %s", rest, cases[i].rule));
        AUTO_FREE char *text = NULL;
        size_t size = 0;
        FILE *out = memory_stream(&text, &size);

        policy_print_takeovers(before, after, out);
        fclose(out);
        cr_expect((size > 0) == cases[i].told, "case %zu: %s", i, text);
    }
}
