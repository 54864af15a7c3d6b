/* Who the source is, behind a translator and on the link. */
#include "cli/target.h"
#include "harness/rig.h"
#include "harness/translators.h"

/* As `ban` and `unban` read it. */
static struct prefix target_of(const struct rig *rig, const char *text)
{
    struct target target;

    ASSERT_OK(target_parse(text, &target));
    return target_resolve(target, policy_in_force(rig->limiter));
}

static void rules_see_the_ipv4_client(struct rig *rig, const struct translation *nat)
{
    BEGIN(rig,
          "%s\nlimit one 2/h port 1\nlimit net 2/h port 2 per /24,/128\n"
          "limit named 0/s port 3 from " TRANSLATED_CLIENT " reject",
          nat->statement);
    EXPECT(rig, "+", UDP(ip(TRANSLATED_CLIENT), 1));
    EXPECT(rig, "+l", UDP(ip(nat->client), 1));
    EXPECT(rig, "++l", UDP(ip(nat->neighbour), 1));
    EXPECT(rig, "+", UDP(ip(nat->client), 2));
    EXPECT(rig, "+l", UDP(ip(nat->neighbour), 2));
    EXPECT(rig, "+", SYN(ip(nat->neighbour), 3));

    /* The reset goes back through the translator. */
    EXPECT(rig, "R", SYN(ip(nat->client), 3));
    cr_assert_arr_eq(rig->answer + ETHERNET_SIZE + 24, rig->sent.bytes + ETHERNET_SIZE + 8, 16);
}

static void lists_take_either_name(struct rig *rig, const struct translation *nat)
{
    BEGIN(rig, "%s\ndeny " TRANSLATED_CLIENT "\nallow %s\nlimit all 0/s", nat->statement,
          nat->neighbour);
    EXPECT(rig, "d", UDP(ip(nat->client), 53));
    EXPECT(rig, "+", UDP(ip(nat->neighbour), 53));
    EXPECT(rig, "+", UDP(ip(TRANSLATED_NEIGHBOUR), 53));

    /* As in a list of bogons. */
    apply(rig, "%s\ndeny 3fff::/20 64:ff9b::/96", nat->statement);
    EXPECT(rig, "+", UDP(ip(nat->client), 53));
    EXPECT(rig, "+", UDP(ip(TRANSLATED_CLIENT), 53));
    EXPECT(rig, "d", UDP(ip("3fff:b::1"), 53));
}

static void a_ban_falls_on_one_client(struct rig *rig, const struct translation *nat)
{
    BEGIN(rig, "%s\nlimit ssh 1/h port 22 ban 1h all", nat->statement);
    EXPECT(rig, "+lb", SYN(ip(nat->client), 22));
    EXPECT(rig, "b", SYN(ip(TRANSLATED_CLIENT), 80));
    EXPECT(rig, "+", SYN(ip(nat->neighbour), 22));
    unban(rig, target_of(rig, nat->client));
    ban(rig, target_of(rig, nat->neighbour), HOUR_MS);
    EXPECT(rig, "+", SYN(ip(nat->client), 22));
    EXPECT(rig, "b", SYN(ip(nat->neighbour), 80));
    EXPECT(rig, "b", SYN(ip(TRANSLATED_NEIGHBOUR), 80));
}

static void only_named_prefixes_translate(struct rig *rig)
{
    BEGIN(rig, "nat64 3fff:1::/96\nnat64 3fff:2::/96\nnat64 3fff:3::/96\nnat64 3fff:4::/96\n"
               "deny " TRANSLATED_CLIENT);
    EXPECT(rig, "d", UDP(ip("64:ff9b::" TRANSLATED_CLIENT), 53));
    EXPECT(rig, "d", UDP(ip("3fff:1::" TRANSLATED_CLIENT), 53));
    EXPECT(rig, "d", UDP(ip("3fff:4::" TRANSLATED_CLIENT), 53));
    EXPECT(rig, "+", UDP(ip("3fff:5::" TRANSLATED_CLIENT), 53));
    EXPECT(rig, "+", UDP(ip("64:ff9b::1:" TRANSLATED_CLIENT), 53));
}

static void a_link_local_source_is_its_whole_address(struct rig *rig)
{
    BEGIN(rig, "limit ssh 1/h port 22 ban 1h all\nlimit net 1/h port 80 per /24,/48");
    EXPECT(rig, "+lb", SYN(ip("fe80::1"), 22));
    EXPECT(rig, "+", SYN(ip("fe80::2"), 22));
    EXPECT(rig, "+", SYN(ip("fe80::3"), 80));
    EXPECT(rig, "l", SYN(ip("fe80::4"), 80));
    unban(rig, target_of(rig, "fe80::1"));
    ban(rig, target_of(rig, "fe80::3"), HOUR_MS);
    EXPECT(rig, "+", SYN(ip("fe80::1"), 22));
    EXPECT(rig, "l", SYN(ip("fe80::2"), 22));
    EXPECT(rig, "b", SYN(ip("fe80::3"), 22));
}

ON_BOTH_HOOKS(sources, behind_translators_and_on_the_link)
{
    for (size_t i = 0; i < ARRAY_SIZE(translations); i++) {
        rules_see_the_ipv4_client(rig, &translations[i]);
        lists_take_either_name(rig, &translations[i]);
        a_ban_falls_on_one_client(rig, &translations[i]);
    }
    only_named_prefixes_translate(rig);
    a_link_local_source_is_its_whole_address(rig);
}
