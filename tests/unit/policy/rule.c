/* The words of `limit`. */
#include <netinet/in.h>

#include "fixture.h"
#include "policy/grammar/match.h"

POLICY_SUITE(rule_words);

Test(rule_words, defaults)
{
    AUTO_POLICY *policy = policy_of("limit a 100/s\nlimit b 1MB/s\nlimit c 5/s connections\nlimit "
                                    "d 5/s port 53\nlimit e 5/s requests\n");
    const struct rule *rules = policy->rules;

    ASSERT_COUNT(rules[0].unit, XL_PACKETS);
    ASSERT_COUNT(rules[0].algorithm, XL_SLIDING);
    ASSERT_COUNT(rules[0].action, XL_DROP);
    ASSERT_COUNT(rules[0].sharing, XL_LOCAL);
    ASSERT_COUNT(rules[0].ban_ms, 0);
    ASSERT_COUNT(rules[0].key_length[XL_IPV4], 32);
    ASSERT_COUNT(rules[0].key_length[XL_IPV6], 64);
    ASSERT_COUNT(protocols_count(rules[0].protocols), PROTOCOL_COUNT);

    ASSERT_COUNT(rules[1].unit, XL_BYTES);
    ASSERT_COUNT(rules[1].algorithm, XL_BUCKET);
    ASSERT_COUNT(rules[1].burst, 1000000);

    cr_assert(protocols_count(rules[2].protocols) == 1 && rules[2].protocols[IPPROTO_TCP]);
    cr_assert(protocols_count(rules[3].protocols) == 2 && rules[3].protocols[IPPROTO_TCP] &&
              rules[3].protocols[IPPROTO_UDP]);

    ASSERT_COUNT(rules[4].unit, XL_REQUESTS);
    ASSERT_COUNT(rules[4].algorithm, XL_SLIDING);
    cr_assert(!rules[4].routes.count);
}

Test(rule_words, packet_words_reach_their_fields)
{
    AUTO_POLICY *policy =
        policy_of("limit a 9/min udp not port 80-90 sport 53 not from 192.0.2.0/24 to ::1,::2 on "
                  "eth0 otherwise replies per /24,/48 bucket burst 3 reject ban 1h all after 7");
    const struct rule *rule = policy_rule(policy, "a");

    cr_assert(rule->rate.amount == 9 && rule->rate.period_ms == 60000);
    cr_assert(rule->port.negated && rule->port.ranges[0].first == 80 &&
              rule->port.ranges[0].last == 90);
    cr_assert(!rule->source_port.negated && rule->source_port.ranges[0].last == 53);
    cr_assert(rule->from.negated && rule->from.ranges.count == 1 && rule->to.ranges.count == 2);
    ASSERT_TEXT(rule->interface, "eth0");
    cr_assert(rule->otherwise && rule->replies);
    cr_assert(rule->key_length[XL_IPV4] == 24 && rule->key_length[XL_IPV6] == 48);
    cr_assert(rule->algorithm == XL_BUCKET && rule->burst == 3 && rule->action == XL_REJECT);
    cr_assert(rule->ban_ms == 3600000 && rule->ban_all && rule->ban_after == 7);
}

Test(rule_words, request_words_reach_their_fields)
{
    AUTO_POLICY *policy =
        policy_of("limit a 10/s requests route Login per key leaky queue 20\nlimit b 10/s requests "
                  "shared strict\nlimit c 10/s per total shared\n");
    const struct rule *rules = policy->rules;

    ASSERT_TEXT(rules[0].routes.names[0], "login");
    cr_assert(rules[0].per_key && rules[0].key_length[XL_IPV4] == 32 &&
              rules[0].key_length[XL_IPV6] == 64);
    cr_assert(rules[0].algorithm == XL_LEAKY && rules[0].queue == 20);
    ASSERT_COUNT(rules[1].sharing, XL_SHARED_STRICT);
    ASSERT_COUNT(rules[2].sharing, XL_SHARED);
    cr_assert(rules[2].per_total && !rules[2].key_length[XL_IPV4] && !rules[2].key_length[XL_IPV6]);
}

Test(rule_words, one_spelling)
{
    static const struct text_case cases[] = {
        {"limit a 100/s packets per source sliding drop", "limit a 100/s"},
        {"LIMIT Web PORT 443 , 80 Tcp 50/S Connections",
         "limit Web 50/s connections tcp port 80,443"},
        {"limit a 1/s port 5,1-3,4,9-20,10-12,65535", "limit a 1/s tcp,udp port 1-5,9-20,65535"},
        {"limit a 1/s proto 17,6,58,1", "limit a 1/s tcp,udp,icmp"},
        {"limit a 1/s udp,47", "limit a 1/s proto udp,47"},
        {"limit a 1/s proto 0,1", NULL},
        {"limit a 1/s per /24", "limit a 1/s per /24,/64"},
        {"limit a 1/s per /48", "limit a 1/s per /32,/48"},
        {"limit a 1/s per /32,/64", "limit a 1/s"},
        {"limit a 5/s bucket burst 5", "limit a 5/s bucket"},
        {"limit a 1MB/s burst 64kB", "limit a 1MB/s bucket burst 64kB"},
        {"limit a 1MB/s sliding", NULL},
        {"limit a 0/s anchored observe", NULL},
        {"limit a 1/s truncate port 53 udp", "limit a 1/s udp port 53 truncate"},
        {"limit a 1/s after 1 ban -1", "limit a 1/s ban forever"},
        {"limit a 1/s on \"a#b\"", NULL},
        {"limit a 1/s from @y,::1,@x,@y\ntier x ::2\ntier y ::3",
         "tier x ::2\ntier y ::3\nlimit a 1/s from ::1,@x,@y"},
        {"limit a 1/s route /Search requests", "limit a 1/s requests route search"},
        {"limit a 10/s queue 50 requests leaky", "limit a 10/s requests leaky queue 50"},
        {"limit a 1/h requests leaky queue 0", NULL},
        {"limit a 1G/h requests otherwise per key fixed shared strict ban 1h", NULL},
        {"limit a 2G/h requests shared observe", NULL},
        {"limit a 1MB/s per total shared", NULL},
    };

    ASSERT_PRINTED(cases);
}

Test(rule_words, mistyped)
{
    static const struct text_case cases[] = {
        {"limit", "a name and a rate"},
        {"limit 100/s", "the name comes first"},
        {"limit a2345678901234567890123456789012 1/s", "cannot name a rule"},
        {"limit a tcp", "has no rate"},
        {"limit a 100 /s", "'100' is not a rate"},
        {"limit a 1,500/s", "write a rate without one"},
        {"limit a 1/s prot 80", "did you mean"},
        {"limit a 1/s request", "did you mean 'requests'"},
        {"limit a 1/s xyzzy", "unknown word 'xyzzy'"},
        {"limit a 1/s port 80 443", "no word introduces '443'"},
        {"limit a 1/s 192.0.2.0/24", "no word introduces"},
        {"limit a 1/s , tcp", "stray comma"},
        {"limit a 1/s port", "nothing follows 'port'"},
        {"limit a 1/s port 80,", "nothing follows ','"},
        {"limit a 1/s port ssh", "not a port"},
        {"limit a 1/s port 65536", "not a port"},
        {"limit a 1/s port 90-80", "write 80-90"},
        {"limit a 1/s proto 256", "not a protocol"},
        {"limit a 1/s not also", "'not' cannot go before 'also'"},
        {"limit a 1/s from office", "write @office"},
        {"limit a 1/s to @office", "does not exist"},
        {"limit a 1/s on eth0,eth1", "one interface"},
        {"limit a 1/s on eth0:1", "cannot name an interface"},
        {"limit a 1/s per totl", "did you mean 'total'"},
        {"limit a 1/s per /0", "not a length"},
        {"limit a 1/s per /48,/24", "not a length"},
        {"limit a 1/s ban 1h after 0", "out of range"},
        {"limit a 1/s ban 1h after 5G", "out of range"},
        {"limit a 1/s requests route v1/users", "cannot name a route"},
        {"limit a 1/s requests route a,", "nothing follows ','"},
        {"limit a 1/s requests method gte", "'gte' is not an HTTP method"},
        {"limit a 1/s requests method per key", "'per' is not an HTTP method"},
        {"limit a 1/s requests per custmer", "did you mean 'customer'"},
        {"limit a 1/s requests strict", "write 'shared strict'"},
    };

    ASSERT_BAD_POLICIES(cases);
}

Test(rule_words, contradictions)
{
    static const struct text_case cases[] = {
        {"limit a 1/s 2/s", "'2/s' conflicts with '1/s'"},
        {"limit a 1/s tcp udp", "join them into one list"},
        {"limit a 1/s fixed fixed", "given twice"},
        {"limit a 1/s drop observe", "'observe' conflicts with 'drop'"},
        {"limit a 1MB/s connections", "needs no unit"},
        {"limit a 1/s connections udp", "TCP SYNs"},
        {"limit a 1/s icmp port 1", "only tcp and udp have ports"},
        {"limit a 1/s burst 5", "write 'bucket burst 5'"},
        {"limit a 1/s fixed burst 5", "only 'bucket' has a burst"},
        {"limit a 1/s bucket burst 5kB", "both in bytes"},
        {"limit a 0/s bucket burst 5", "never refill"},
        {"limit a 1/s bucket burst 0", "admits nothing"},
        {"limit a 1/month sliding", "always 'fixed'"},
        {"limit a 1GB/month burst 1MB", "always 'fixed'"},
        {"guard syn 1/month", "cannot count by the month"},
        {"limit a 1/s requests route a not route b", "'not route b' conflicts with 'route a'"},
        {"limit a 1/s all", "belongs to a ban"},
        {"limit a 1/s after 3", "belongs to a ban"},
        {"limit a 1/s per total ban 1h", "ban everyone"},
    };

    ASSERT_BAD_POLICIES(cases);
}

Test(rule_words, requests_and_packets_keep_apart)
{
    static const struct text_case cases[] = {
        {"limit a 1MB/s requests", "needs no unit"},
        {"limit a 1/s requests tcp", "'tcp' cannot go with 'requests'"},
        {"limit a 1/s requests not port 80", "'not port 80' cannot go with 'requests'"},
        {"limit a 1/s requests sport 80", "'sport 80' cannot go with 'requests'"},
        {"limit a 1/s requests to ::1", "'to ::1' cannot go with 'requests'"},
        {"limit a 1/s requests on eth0", "'on eth0' cannot go with 'requests'"},
        {"limit a 1/s requests replies", "'replies' cannot go with 'requests'"},
        {"limit a 1/s requests truncate", "'truncate' cannot go with 'requests'"},
        {"limit a 1/s tcp port 53 truncate", "this rule matches no UDP"},
        {"limit a 1/s connections truncate", "this rule matches no UDP"},
        {"limit a 1/s requests reject", "'reject' cannot go with 'requests'"},
        {"limit a 1/s route x", "'route x' is only for requests"},
        {"limit a 1/s not method GET", "'not method GET' is only for requests"},
        {"limit a 1/s per customer", "'per customer' is only for requests"},
        {"limit a 1/s connections per key", "'per key' is only for requests"},
        {"limit a 1MB/s leaky queue 1", "'leaky' is only for requests"},
        {"limit a 1/s shared strict", "'shared strict' is only for requests"},
    };

    ASSERT_BAD_POLICIES(cases);
}

Test(rule_words, promises_that_cannot_be_kept)
{
    static const struct text_case cases[] = {
        {"limit a 10/s requests leaky", "N up to 50"},
        {"limit a 10/s requests queue 5", "only 'leaky' has a queue"},
        {"limit a 10/s requests leaky queue 51", "over 5 s; write 'queue 50'"},
        {"limit a 1/5001ms requests leaky queue 1", "write 'queue 0'"},
        {"limit a 1/31d requests leaky queue 1000000T", "write 'queue 0'"},
        {"limit a 1000000T/s requests leaky queue 1000000T", "or less"},
        {"limit a 0/s requests leaky queue 0", "never move"},
        {"limit a 10/s requests leaky queue 5 burst 5", "only 'bucket' has a burst"},
        {"limit a 10/s requests leaky queue 5 shared", "kept on one host"},
        {"limit a 10/s requests leaky queue 5 shared strict", "kept on one host"},
        {"limit a 10/s requests shared strict observe", "'observe' cannot go with 'shared strict'"},
        {"limit a 1000000001/h requests shared strict", "exact only up to 1G"},
        {"limit a 1/s requests bucket burst 2G shared strict", "'burst 2G' cannot go with"},
    };

    ASSERT_BAD_POLICIES(cases);
}

Test(rule_words, quotas)
{
    AUTO_POLICY *policy =
        policy_of("limit a 1M/Month requests fixed per Customer not method options,PURGE,Get,GET\n"
                  "limit b 1TB/1mo\n"
                  "limit c 1/31d requests route /B,a,b\n");
    const struct rule *rules = policy->rules;

    ASSERT_TEXT(policy_text(policy),
                "limit a 1M/month requests not method GET,OPTIONS,PURGE per customer\n"
                "limit b 1000GB/month\n"
                "limit c 1/31d requests route a,b\n");
    cr_assert(rules[0].algorithm == XL_FIXED && rules[1].algorithm == XL_FIXED);
    cr_assert(names_take(&rules[0].methods, "POST") && names_take(&rules[0].methods, "") &&
              !names_take(&rules[0].methods, "PURGE") && names_take(&rules[0].routes, "any"));
    cr_assert(names_take(&rules[2].routes, "b") && !names_take(&rules[2].routes, "ab") &&
              !names_take(&rules[2].routes, ""));
}
