/* Random policies must come back field for field from their text and from their document. */
#include "fixture.h"
#include "policy/document/document.h"
#include "policy/grammar/print.h"

POLICY_SUITE(round_trip);

enum {
    POLICIES = 150,
    TRIES_A_POLICY = 24
};

static unsigned short seed[3] = {1, 2, 3};

static unsigned below(unsigned bound)
{
    return (unsigned)nrand48(seed) % bound;
}

#define PICK(...)                                                                                  \
    ((const char *[]){__VA_ARGS__})[below(ARRAY_SIZE(((const char *[]){__VA_ARGS__})))]

static const char *some_number(void)
{
    return TEXT("%u%s", below(1U << below(20)), PICK("", "", "000", "k", "M"));
}

static const char *some_span(void)
{
    return TEXT("%u%s", 1 + below(1U << below(12)), PICK("ms", "s", "min", "h", "h1m1s1ms", "d"));
}

static const char *some_range(void)
{
    const unsigned a = below(256);
    const unsigned b = below(256);

    switch (below(4)) {
    case 0:
        return TEXT("%u.%u.0.1/%u", a, b, below(33));
    case 1:
        return TEXT("10.0.0.%u-10.0.%u.%u", a, 1 + below(3), b);
    case 2:
        return TEXT("%x::ffff:%x:1/%u", a % 2, b, below(129));
    default:
        return TEXT("1::%x-1::%x:0", a, 1 + b);
    }
}

static const char *some_ports(void)
{
    const unsigned first = below(40);

    return TEXT("%u,%u-%u,%u", below(40), first, first + below(9), below(65536));
}

static const char *maybe(unsigned one_in, const char *words)
{
    return below(one_in) ? "" : words;
}

static const char *some_packet_words(void)
{
    return TEXT("%s %s %s %s %s %s %s",
                PICK("", "", "connections", "tcp", "udp", "tcp,udp", "icmp"),
                maybe(8, TEXT("proto %u,%s", below(256), PICK("1", "58", "icmp", "udp"))),
                maybe(3, TEXT("%s port %s", maybe(2, "not"), some_ports())),
                maybe(5, TEXT("%s sport %s", maybe(2, "not"), some_ports())),
                maybe(4, TEXT("to %s,%s", some_range(), some_range())),
                maybe(4, PICK("on eth0", "on on", "on 'a\"b'", "on 'a,#'")),
                PICK("", "", "reject", "replies"));
}

static const char *some_request_words(void)
{
    return TEXT(
        "requests %s %s %s", maybe(2, PICK("route A", "route route", "not route v1.x,b,not")),
        maybe(3, PICK("method get,HEAD", "not method OPTIONS", "method NOT")),
        PICK("", "per key", "per customer", "shared strict", TEXT("leaky queue %u", below(4))));
}

/* Many of these contradict themselves, and are left out. */
static const char *some_rule(void)
{
    const bool requests = !below(3);
    const char *unit = requests ? "" : PICK("", "", "B", "iB", "bit");

    return TEXT("limit r%u %s%s/%s %s %s %s %s %s %s", below(40), some_number(), unit,
                below(8) ? some_span() : "month",
                requests ? some_request_words() : some_packet_words(),
                maybe(3, TEXT("%s from %s", maybe(2, "not"), PICK("@a", "@b,@a", some_range()))),
                maybe(3, PICK("per total", TEXT("per /%u,/%u", 1 + below(32), 1 + below(128)))),
                maybe(2, PICK("sliding", "fixed", "anchored", "bucket",
                              TEXT("bucket burst %s", some_number()))),
                maybe(2, PICK("observe", "otherwise", "also", "shared")),
                maybe(3, TEXT("ban %s %s after %u", PICK("forever", some_span()), maybe(2, "all"),
                              1 + below(3))));
}

/* In a file, a short length with bits set past it is taken for a cut one. */
static const char *some_entry(void)
{
    char text[RANGE_TEXT_SIZE];
    struct range range;

    ASSERT_OK(range_parse(some_range(), &range));
    return TEXT("%s", range_format(range, text));
}

static struct policy *some_policy(void)
{
    put_file("a list", TEXT("%s\n%s\n%s\n", some_entry(), some_entry(), some_entry()));
    put_file("keys", TEXT("sk_live_%04u Zoë %u\nsk_live_%04u\n", below(99), below(99), below(99)));

    struct policy *policy = policy_of(
        TEXT("%s\ntier a %s\ntier b file 'a list'\n%s\n%s\nguard %s %s", maybe(4, "observe"),
             some_range(), maybe(2, "tier b keys keys\ntier a keys keys"),
             maybe(2, "deny file 'a list' column 1"), PICK("control", "fragments", "newcomers"),
             PICK("off", "7/3s")));

    for (unsigned i = 0; i < TRIES_A_POLICY; i++) {
        const char *entry = TEXT("%s %s", PICK("allow", "deny", "tier a"), some_range());

        /* A rule that is refused leaves the policy as it was. */
        try_typed(policy, NULL, some_rule());
        if (try_typed(policy, NULL, entry) != RESULT_OK)
            cr_assert_fail("%s: %s", entry, error_message());
    }
    return policy;
}

static bool same_bytes(const void *a, const void *b, size_t size)
{
    return !size || memcmp(a, b, size) == 0;
}

static bool same_ports(struct number_match a, struct number_match b)
{
    return a.negated == b.negated && a.count == b.count &&
           same_bytes(a.ranges, b.ranges, a.count * sizeof(*a.ranges));
}

static bool same_names(struct name_match a, struct name_match b)
{
    return a.negated == b.negated && a.count == b.count &&
           same_bytes(a.names, b.names, a.count * sizeof(*a.names));
}

static bool same_rule(const struct rule *a, const struct rule *b)
{
#define SAME(field)       (a->field == b->field)
#define SAME_ARRAY(field) same_bytes(a->field, b->field, sizeof(a->field))
    return SAME_ARRAY(name) && SAME(rate.amount) && SAME(rate.period_ms) && SAME(unit) &&
           SAME(algorithm) && SAME(burst) && SAME(queue) && SAME(sharing) &&
           SAME_ARRAY(protocols) && same_ports(a->port, b->port) &&
           same_ports(a->source_port, b->source_port) &&
           ranges_equal(&a->from.ranges, &b->from.ranges) && SAME(from.negated) &&
           SAME(from.tier_count) &&
           same_bytes(a->from.tiers, b->from.tiers, a->from.tier_count * XL_NAME_SIZE) &&
           ranges_equal(&a->to.ranges, &b->to.ranges) && SAME(per_destination) && SAME(verified) &&
           SAME_ARRAY(interface) && same_names(a->routes, b->routes) &&
           same_names(a->methods, b->methods) && SAME(otherwise) && SAME(also) && SAME(replies) &&
           SAME(per_total) && SAME(per_key) && SAME_ARRAY(key_length) && SAME(action) &&
           SAME(ban_ms) && SAME(ban_after) && SAME(ban_all);
}

static void assert_same(const struct policy *a, const struct policy *b)
{
    ASSERT_TEXT(difference_text(a, b), "");
    ASSERT_COUNT(a->rule_count, b->rule_count);
    for (size_t i = 0; i < a->rule_count; i++)
        if (!same_rule(&a->rules[i], &b->rules[i]))
            cr_assert_fail("changed: %s", keep_text(rule_words(&a->rules[i])));
}

Test(round_trip, text_and_document)
{
    size_t units[XL_REQUESTS + 1] = {0};

    for (unsigned i = 0; i < POLICIES; i++) {
        AUTO_POLICY *policy = some_policy();
        AUTO_POLICY *reread = policy_of(policy_text(policy));
        AUTO_POLICY *opened = NULL;
        CLEANUP(document_free) struct document document = document_from_policy(policy);

        MUST(unlink("a list") == 0 && unlink("keys") == 0);
        ASSERT_OK(document_read(document, DOCUMENT_WHOLE, &opened));
        assert_same(policy, reread);
        assert_same(policy, opened);
        for (size_t j = 0; j < policy->rule_count; j++)
            units[policy->rules[j].unit]++;
    }
    for (size_t unit = 0; unit < ARRAY_SIZE(units); unit++)
        cr_assert(units[unit] >= 10, "only %zu rules of unit %zu were tried", units[unit], unit);
}
