/* The words against floods: details of packets, scoped allows, `per destination`, `verified`. */
#include "fixture.h"

POLICY_SUITE(details);

Test(details, read_back)
{
    static const struct text_case good[] = {
        {"limit a 1/s not flags ACK flags syn,fin", "limit a 1/s tcp flags fin,syn not flags ack"},
        {"limit a 1/s length 513-65535,40 not ttl 250-,1-5",
         "limit a 1/s length 40,513- not ttl 1-5,250-"},
        {"limit a 1/s type 14,13,echo-request", "limit a 1/s icmp type echo-request,13,14"},
        {"limit a 1/s proto 58 type 135", NULL},
        {"limit a 1/s payload 0xFF54 at 62", "limit a 1/s tcp,udp payload ff54 at 62"},
        {"limit a 1/s fragment", NULL},
        {"tier a ::1\ntier b ::2\nlimit a 1/s from @a not from @b to ::3,@b", NULL},
        {"limit a 1/s per destination", NULL},
        {"limit a 1/s per destination /24,/48", NULL},
        {"limit a 1/s per destination /32,/64", NULL},
        {"limit a 1/s connections tcp verified", "limit a 1/s connections tcp"},
        {"limit a 1/s connections tcp per /24,/48 unverified", NULL},
        {"limit a 1/s connections tcp per destination verified", NULL},
        {"limit a 1/s connections tcp unverified ban 1h", NULL},
        {"limit a 1/s connections verified ban 1h", "limit a 1/s connections tcp ban 1h"},
        {"guard syn 5k/s\nguard strays off\nguard challenges 2M/s", NULL},
        {"allow icmp type echo-request", NULL},
        {"tier t ::9\nallow ::2, @t udp\nallow udp from ::1\nallow udp",
         "tier t ::9\nallow ::1 ::2 @t udp\nallow udp"},
        {"allow ::/64 tcp port 53 not from ::1 on eth0", NULL},
    };

    ASSERT_PRINTED(good);
}

Test(details, mistakes_are_named)
{
    static const struct text_case bad[] = {
        {"limit a 1/s flags sin", "TCP flag"},
        {"limit a 1/s udp flags syn", "only tcp has flags"},
        {"limit a 1/s flags syn not flags syn", "has a flag and lacks it"},
        {"limit a 1/s connections flags ack", "SYNs with no ACK"},
        {"limit a 1/s ttl 256", "from 0 to 255"},
        {"limit a 1/s length 9-1", "run backwards"},
        {"limit a 1/s icmp type 256", "not an ICMP type"},
        {"limit a 1/s port 1 type 8", "only icmp has types"},
        {"limit a 1/s payload fff", "two hex digits"},
        {"limit a 1/s payload 000102030405060708090a0b0c0d0e0f10", "up to 16"},
        {"limit a 1/s payload ffff at 63", "0 to 62"},
        {"limit a 1/s not fragment", "'not' cannot go before"},
        {"limit a 1/s requests ttl 1", "describes packets"},
        {"limit a 1/s to @t", "does not exist"},
        {"limit a 1/s from ::1 not from @t", "does not exist"},
        {"limit a 1/s per destination ban 1h", "ban everyone"},
        {"limit a 1/s requests per destination", "no destination"},
        {"limit a 1/s verified", "only for SYNs"},
        {"\nallow @t udp", ":2: 'allow @t udp' names the tier 't'"},
        {"allow ::1 udp ban 1h", "cannot go in an allow"},
        {"allow from ::1", "matches all packets"},
        {"deny ::5 udp", "takes no match"},
    };

    ASSERT_BAD_POLICIES(bad);
}

Test(details, scoped_allows_are_removed_by_source)
{
    AUTO_POLICY *before = policy_of("allow ::1 ::2 udp\nallow tcp");
    AUTO_POLICY *policy = policy_of(policy_text(before));

    must_type(policy, "remove allow ::1");
    cr_assert(strstr(take_warnings(), "still in 'allow ::1 ::2 udp'"));
    must_type(policy, "remove allow ::1 udp");
    ASSERT_TEXT(difference_text(before, policy), "- allow ::1 ::2 udp\n+ allow ::2 udp\n");
    must_type(policy, "remove allow ::2 udp");
    ASSERT_TEXT(policy_text(policy), "allow tcp\n");
    must_type(policy, "remove allow tcp");
    ASSERT_TEXT(policy_text(policy), "");
}

Test(details, scoped_allows_take_the_room_of_rules)
{
    AUTO_POLICY *policy = policy_of("limit a 1/s");

    for (unsigned port = 1; port < XL_MAX_RULES; port++)
        must_type(policy, TEXT("allow port %u", port));
    must_type(policy, "limit a 2/s");
    assert_bad_input(try_typed(policy, NULL, "allow udp"), "no room");
    assert_bad_input(try_typed(policy, NULL, "limit b 1/s"), "no room");
}

Test(details, open_takes_a_count)
{
    static const struct text_case good[] = {
        {"limit a OPEN port 443 100", "limit a 100 open tcp port 443"},
        {"limit a 0 open tcp from ::1 to ::2 on eth0 per /24,/48 reject ban 1h all after 3", NULL},
        {"limit a 5 open tcp otherwise per destination observe", NULL},
    };
    static const struct text_case bad[] = {
        {"limit a 5/s open", "a count and no period"},
        {"limit a open", "a count and no period"},
        {"limit a 5MB open", "not a rate"},
        {"limit a 5 connections", "not a rate"},
        {"limit a 5 open udp", "connections are TCP"},
        {"limit a 5 open ttl 1", "describes single packets"},
        {"limit a 5 open bucket", "only for rates"},
        {"limit a 5 open shared", "each server counts its own"},
        {"limit a 5 open per key", "only for requests"},
    };
    AUTO_POLICY *policy = policy_of("limit a 5 open port 80");

    ASSERT_PRINTED(good);
    ASSERT_BAD_POLICIES(bad);
    must_type(policy, "limit a 7");
    ASSERT_TEXT(policy_text(policy), "limit a 7 open tcp port 80\n");
}
