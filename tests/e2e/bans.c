/* Bans, by hand and by rule. */
#include "harness.h"

LAB_SUITE(bans);

Test(bans, by_hand)
{
    run("xdplimit attach wan; xdplimit ban " CLIENT4 " 3h59m58s --reason 'bad logins';"
        "xdplimit ban " CLIENT6 " -1; xdplimit ban 203.0.113.32/28 forever");
    ASSERT_COUNT(DATAGRAMS(3, .from = CLIENT4), 0);
    ASSERT_COUNT(DATAGRAMS(3, .from = "2001:db8:c000:7::99"), 0);
    ASSERT_COUNT(DATAGRAMS(3, .from = "203.0.113.47"), 0);
    ASSERT_COUNT(counter("reasons.ban.packets"), 9);
    ASSERT_COUNT(HANDSHAKES(1, .port = 22).accepted, 0);
    ASSERT_COUNT(DATAGRAMS(3, .from = "203.0.113.48") + DATAGRAMS(3, .from = OTHER6), 6);

    const char *listed = run("xdplimit bans");

    ASSERT_CONTAINS(listed, CLIENT4);
    ASSERT_CONTAINS(listed, "bad logins");
    ASSERT_CONTAINS(listed, "2001:db8:c000:7::/64");

    run("xdplimit unban " CLIENT4 "; xdplimit unban " CLIENT6 "; xdplimit unban " OTHER4);
    ASSERT_COUNT(DATAGRAMS(3, .from = CLIENT4) + DATAGRAMS(3, .from = CLIENT6), 6);
    ASSERT_COUNT(DATAGRAMS(3, .from = "203.0.113.47"), 0);
    ASSERT_LACKS(run("xdplimit bans"), CLIENT4);
}

Test(bans, from_standard_input_skip_lifelines)
{
    write_file("/run/list.txt", CLIENT4 "\n" GATEWAY4 "\n" OTHER6 "\n");
    run("xdplimit attach wan; cat /run/list.txt | xdplimit ban - 3600");
    ASSERT_COUNT(DATAGRAMS(3, .from = CLIENT4) + DATAGRAMS(3, .from = OTHER6), 0);
    ASSERT_COUNT(DATAGRAMS(3, .from = GATEWAY4), 3);
}

static void await_release(const char *client)
{
    for (int tries = 0; DATAGRAMS(1, .from = client, .port = 7) == 0; tries++) {
        ASSERT_BETWEEN(tries, 0, patience_ms() / 50);
        usleep(50000);
    }
}

/* The wider ban must show again when the narrower one inside it ends. */
Test(bans, end_by_themselves)
{
    attach_with("auto", text("limit svc 1/h udp port 9000 ban %us all\n", scaled(3, 15)));
    run("xdplimit ban 203.0.113.192/26 1h; xdplimit ban " OTHER4 " 1;"
        "xdplimit ban " CLIENT4 " %u",
        scaled(3, 15));
    ASSERT_COUNT(DATAGRAMS(1, .from = CLIENT4, .port = 7), 0);
    ASSERT_COUNT(DATAGRAMS(2, .from = CLIENT6), 1);
    ASSERT_COUNT(DATAGRAMS(1, .from = CLIENT6, .port = 7), 0);

    await_release(CLIENT4);
    await_release(CLIENT6);
    ASSERT_COUNT(DATAGRAMS(1, .from = OTHER4, .port = 7), 0);
    ASSERT_LACKS(run("xdplimit bans"), CLIENT4);
}

TEST_ON_BOTH_HOOKS(bans, a_rule_bans_only_what_it_matches)
{
    attach_with(mode, "limit ssh 2/h connections tcp port 22 ban 1h unverified\n");

    const struct connection login = tcp_connect(ON_PEER(CLIENT4, 0), ON_SERVER(SERVER4, 22));

    ASSERT_COUNT(HANDSHAKES(3, .port = 22).accepted, 1);
    ASSERT_CONTAINS(run("xdplimit bans"), CLIENT4);

    run("xdplimit limit ssh 100/h connections tcp port 22 ban 1h unverified");
    ASSERT_COUNT(HANDSHAKES(1, .port = 22).accepted, 0);
    ASSERT_COUNT(HANDSHAKES(1, .port = 80).accepted, 1);
    ASSERT_COUNT(HANDSHAKES(1, .port = 22, .from = OTHER4).accepted, 1);
    ASSERT_COUNT(tcp_transfer(login.client, login.server, 10000, patience_ms()), 10000);
}

TEST_ON_BOTH_HOOKS(bans, all_after_some_refusals)
{
    attach_with(mode, "limit svc 5/h udp port 9000 ban 1h all after 3\n");
    ASSERT_COUNT(DATAGRAMS(7), 5);
    ASSERT_COUNT(DATAGRAMS(4, .port = 7), 4);
    ASSERT_COUNT(DATAGRAMS(1), 0);
    ASSERT_COUNT(DATAGRAMS(4, .port = 7), 0);
    ASSERT_COUNT(DATAGRAMS(4, .port = 7, .from = OTHER4), 4);

    run("xdplimit unban " CLIENT4);
    ASSERT_COUNT(DATAGRAMS(4, .port = 7), 4);
    ASSERT_COUNT(DATAGRAMS(7), 5);
}

Test(bans, fall_on_the_key)
{
    attach_with("auto", "limit net 5/h udp port 9000 per /24,/48 ban 1h all\n");
    ASSERT_COUNT(DATAGRAMS(6, .from = CLIENT4), 5);
    ASSERT_COUNT(DATAGRAMS(1, .from = OTHER4, .port = 7), 0);
    ASSERT_CONTAINS(run("xdplimit bans"), "203.0.113.0/24");
}

Test(bans, unban_clears_spent_budgets)
{
    run("xdplimit attach wan --limit 5/h");
    ASSERT_COUNT(DATAGRAMS(9, .from = CLIENT4) + DATAGRAMS(9, .from = OTHER4), 10);
    run("xdplimit unban " CLIENT4);
    ASSERT_COUNT(DATAGRAMS(9, .from = CLIENT4), 5);
    ASSERT_COUNT(DATAGRAMS(9, .from = OTHER4), 0);
}

#define NEIGHBOUR6 "2001:db8:c000:7::b"

static bool is_banned(const char *source)
{
    return DATAGRAMS(1, .from = source, .port = 7) == 0;
}

Test(bans, each_hold_ends_only_with_its_holder)
{
    static const char *const targets[] = {CLIENT6, NEIGHBOUR6, "2001:db8:c000::/48"};

    run("xdplimit attach wan");
    for (size_t i = 0; i < ARRAY_SIZE(targets); i++) {
        run("xdplimit ban " CLIENT6 " 1day --holder long; xdplimit ban %s 1h --holder short",
            targets[i]);
        run("xdplimit unban %s --holder short", targets[i]);
        cr_assert(is_banned(CLIENT6));
        cr_assert(!is_banned("2001:db8:c000:8::1"));
        ASSERT_TEXT(run("xdplimit unban %s --holder short", targets[i]), "unchanged\n");
        run("xdplimit unban " CLIENT6 " --holder long");
        cr_assert(!is_banned(CLIENT6));
    }
    ASSERT_TEXT(run("xdplimit bans"), "no bans\n");
    ASSERT_CONTAINS(run("bpftool map dump pinned " PIN_DIR "/holds"), "Found 0 elements");
}

Test(bans, one_holder_holds_each_target_apart)
{
    run("xdplimit attach wan; for target in " CLIENT6 " " NEIGHBOUR6 " " CLIENT4 " 203.0.113.0/24;"
        "do xdplimit ban $target 1h --holder jail; done; xdplimit ban " OTHER6
        " 1h --holder other");
    ASSERT_CONTAINS(run("xdplimit bans"), "jail, for " NEIGHBOUR6);
    ASSERT_TEXT(json_string_at(run("xdplimit bans --json"), "bans.0.holder"), "jail");
    ASSERT_TEXT(run("xdplimit ban " CLIENT6 " 1h --holder jail"), "unchanged\n");
    ASSERT_TEXT(run("xdplimit unban " NEIGHBOUR6 " --holder jail"),
                "jail let go of 2001:db8:c000:7::/64, which stays banned\n");
    run("xdplimit unban 203.0.113.0/24 --holder jail");
    cr_assert(is_banned(CLIENT6) && is_banned(CLIENT4) && !is_banned(OTHER4));
    ASSERT_TEXT(run("xdplimit unban --holder jail --all"), "jail let go of 2 bans\n");
    cr_assert(!is_banned(CLIENT6) && !is_banned(CLIENT4) && is_banned(OTHER6));
    ASSERT_CONTAINS(run("xdplimit events"), "jail let go of 2 bans");
}

Test(bans, a_holder_leaves_the_bans_of_the_owner_and_of_rules)
{
    attach_with("auto", "limit svc 1/h udp port 9000 ban 1h all\n");
    ASSERT_COUNT(DATAGRAMS(2, .from = OTHER4), 1);
    run("xdplimit ban " CLIENT4 " 10min --reason mine;"
        "for source in " CLIENT4 " " OTHER4 " " CLIENT6
        "; do xdplimit ban $source -1 --holder jail;"
        "done; xdplimit ban " CLIENT6 " forever; xdplimit unban --holder jail --all");
    cr_assert(is_banned(CLIENT4) && is_banned(OTHER4) && is_banned(CLIENT6));

    const char *listed = run("xdplimit bans --json");

    ASSERT_TEXT(json_string_at(listed, "bans.0.reason"), "mine");
    ASSERT_BETWEEN(json_integer_at(listed, "bans.0.seconds_left"), 400, 600);
}

Test(bans, the_owner_lifts_every_hold_within_a_prefix)
{
    run("xdplimit attach wan; xdplimit ban " CLIENT4 " 1h --holder a; xdplimit ban " CLIENT4 " 2h;"
        "xdplimit ban " CLIENT4 " 3h --holder b; xdplimit ban " CLIENT6 " 1h --holder a;"
        "xdplimit unban 203.0.113.0/24");
    cr_assert(!is_banned(CLIENT4) && is_banned(CLIENT6));
    run("xdplimit ban " CLIENT4 " 1h --holder c; xdplimit unban " CLIENT4 " --holder c");
    cr_assert(!is_banned(CLIENT4));
}

Test(bans, a_shorter_ban_replaces_only_its_holders_own)
{
    run("xdplimit attach wan; xdplimit ban " OTHER4 " 1h --holder long;"
        "xdplimit ban " OTHER4 " 1 --holder short; xdplimit ban " OTHER4 " 1;"
        "xdplimit ban " CLIENT4 " 1h --holder short; xdplimit ban " CLIENT4 " 1 --holder short");
    await_release(CLIENT4);
    cr_assert(is_banned(OTHER4));
    run("xdplimit unban " OTHER4 " --holder long");
    cr_assert(!is_banned(OTHER4));
}

/* Among so many, a change reads only the chain of its own prefix. */
Test(bans, holds_stay_apart_in_a_large_table)
{
    run("xdplimit attach wan; for i in $(seq 0 2999); do echo 10.0.$((i / 250)).$((i %% 250));"
        "done | xdplimit ban - 1h --holder crowd; xdplimit ban " CLIENT6 " 3h --holder a;"
        "xdplimit ban " NEIGHBOUR6 " 2h --holder a; xdplimit ban " CLIENT6 " 1h --holder b");
    /* As release 0.2.0 leaves them. */
    run("rm " PIN_DIR "/hold_chains; xdplimit ban " CLIENT6 " 4h --holder c");
    ASSERT_CONTAINS(run("xdplimit unban " NEIGHBOUR6 " --holder a"), "stays banned");
    ASSERT_CONTAINS(run("xdplimit unban " CLIENT6 " --holder c"), "stays banned");
    ASSERT_CONTAINS(run("xdplimit unban " CLIENT6 " --holder a"), "stays banned");
    cr_assert(is_banned(CLIENT6));
    run("xdplimit ban " CLIENT6 " 1 --holder b");
    await_release(CLIENT6);

    run("xdplimit ban " CLIENT4 " 1h --holder a; xdplimit ban " CLIENT4 " 2h --holder b;"
        "xdplimit ban " CLIENT4 " 3h; xdplimit ban 10.0.0.0/16 1h");
    cr_assert(is_banned(CLIENT4));
    run("xdplimit unban " CLIENT4);
    cr_assert(!is_banned(CLIENT4));
    ASSERT_CONTAINS(attempt("xdplimit unban 10.0.0.7").err, "a wider ban stays");
    ASSERT_TEXT(run("xdplimit bans --json | jq '.bans | length'"), "3000\n");
    run("xdplimit unban 10.0.0.0/8");
    ASSERT_CONTAINS(run("bpftool map dump pinned " PIN_DIR "/hold_chains"), "Found 0 elements");
}

Test(bans, unban_tells_of_a_deny_list)
{
    attach_with("tc", "deny 203.0.113.0/24\n");
    ASSERT_CONTAINS(attempt("xdplimit unban 203.0.113.9").err, "remove deny 203.0.113.0/24");
    ASSERT_TEXT(attempt("xdplimit unban 203.0.114.9").err, "");
}

Test(bans, holds_end_with_their_limiter)
{
    run("xdplimit attach wan; xdplimit ban " CLIENT4 " 1h --holder jail; rm " PIN_DIR "/control;"
        "xdplimit attach wan; xdplimit ban " OTHER4 " 1h --holder jail");
    cr_assert(!is_banned(CLIENT4));
    run("xdplimit unload");
    assert_no_trace();
}

Test(bans, a_bad_holder_is_refused)
{
    run("xdplimit attach wan");
    assert_refused(2, "holder", "xdplimit ban " CLIENT4 " 1h --holder ''");
    assert_refused(2, "79 bytes", text("xdplimit ban " CLIENT4 " 1h --holder %080d", 1));
    assert_refused(2, "--shared", "xdplimit ban " CLIENT4 " 1h --holder a --shared");
    assert_refused(2, "--all", "xdplimit unban --holder a");
    assert_refused(2, "--holder", "xdplimit unban --all");
    cr_assert(!is_banned(CLIENT4));
}
