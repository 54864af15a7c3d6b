/* Taking over from the past releases. */
#include "lab/flooder.h"
#include "release.h"
#include "scene.h"

LAB_SUITE(upgrade);

static void upgrade_from(const char *version, const char *mode)
{
    const char *old = release(version);

    lab_add_second_link();
    scene_write();
    run("%s attach wan wan2 --mode %s --policy " POLICY_FILE "; rm /run/*.txt", old, mode);
    scene_spend(old);

    const char *reports = scene_reports(old);

    assert_holds_flood_during("xdplimit upgrade");
    ASSERT_TEXT(scene_reports("xdplimit"), reports);
    ASSERT_TEXT(hooks_on("wan"), mode);
    ASSERT_LACKS(run("xdplimit status"), "attach it again");
    assert_scene_kept();

    const char *pins = run("ls " PIN_DIR);

    run("xdplimit unload");
    assert_no_trace();
    scene_write();
    ASSERT_TEXT(run("xdplimit apply " POLICY_FILE " >/dev/null; ls " PIN_DIR), pins);
}

TEST_ON_BOTH_HOOKS(upgrade, from_0_1_0_keeps_everything_under_a_flood)
{
    upgrade_from("0.1.0", mode);
}

TEST_ON_BOTH_HOOKS(upgrade, from_0_1_1_keeps_everything_under_a_flood)
{
    upgrade_from("0.1.1", mode);
}

TEST_ON_BOTH_HOOKS(upgrade, from_0_2_0_keeps_everything_under_a_flood)
{
    upgrade_from("0.2.0", mode);
}

/* Its flows had two more bits of fingerprint, so several are tried. */
Test(upgrade, connections_from_0_2_0_stay_known)
{
    struct connection uploads[8];

    write_file(POLICY_FILE, "limit rest 100/h otherwise\nguard strays 0/s\n");
    add_routed_guest();
    run("%s attach wan --policy " POLICY_FILE, release("0.2.0"));
    for (size_t i = 0; i < ARRAY_SIZE(uploads); i++)
        uploads[i] = tcp_connect(ON_PEER(CLIENT4, 0), ON_INNER(INNER4, 1000 + i));
    run("xdplimit upgrade");
    for (size_t i = 0; i < ARRAY_SIZE(uploads); i++)
        assert_carries(uploads[i].client, uploads[i].server);
    ASSERT_COUNT(counter("dropped.packets"), 0);
}

/* It kept proofs among its flows. */
Test(upgrade, sources_that_answered_0_2_0_stay_proven)
{
    write_file(POLICY_FILE, "limit web 100/s tcp\nguard syn 0/s\n");
    run("%s attach wan --mode tc --policy " POLICY_FILE, release("0.2.0"));
    tcp_connect(ON_PEER(CLIENT4, 0), ON_SERVER(SERVER4, 1000));
    run("xdplimit upgrade");
    ASSERT_COUNT(counter("challenges"), 1);
    tcp_connect(ON_PEER(CLIENT4, 0), ON_SERVER(SERVER4, 1001));
    ASSERT_COUNT(counter("challenges"), 1);
    tcp_connect(ON_PEER(CLIENT6, 0), ON_SERVER(SERVER6, 1002));
    ASSERT_COUNT(counter("challenges"), 2);
}

Test(upgrade, follows_a_resize_of_0_2_0_that_was_killed)
{
    const char *old = release("0.2.0"), *resize = text("%s resize 2k", old);
    const char *load = text("%s attach wan --sources 1k --limit 5/h", old);

    run("%s", load);

    const unsigned steps = count_steps(resize);

    for (unsigned step = steps / 2; step < steps; step += steps / 8) {
        run("xdplimit unload; %s", load);
        ASSERT_COUNT(DATAGRAMS(3), 3);
        kill_at_step(resize, step);
        run("xdplimit upgrade");
        ASSERT_COUNT(DATAGRAMS(8), 2);
        ASSERT_LACKS(run("ls " PIN_DIR), "next_");
    }
}

/* The counters of that release, where this one has more. */
Test(upgrade, every_total_is_carried_exactly)
{
    const char *old = release("0.1.1");

    scene_write();
    write_file("/run/more.conf", "limit closed 0/s tcp port 23 reject\n"
                                 "limit trial 1/day udp port 24 observe\n");
    run("cat /run/more.conf >>%2$s; %1$s attach wan --policy %2$s", old, POLICY_FILE);
    scene_spend(old);
    ASSERT_COUNT(HANDSHAKES(3, .port = 23).accepted, 0);
    ASSERT_COUNT(DATAGRAMS(5, .port = 24), 5);
    /* Or the peer's MLD reports would be counted meanwhile. */
    run("ip -n peer link set wire down");
    run("%s stats --json >/run/before.json; xdplimit upgrade; xdplimit stats --json "
        ">/run/after.json",
        old);

    const char *before = run("cat /run/before.json");

    ASSERT_COUNT(json_integer_at(before, "resets"), 3);
    ASSERT_COUNT(json_integer_at(before, "observed.packets"), 4);
    ASSERT_TEXT(run("jq -c --slurpfile new /run/after.json 'paths(numbers) as $path |"
                    " [$path, getpath($path), ($new[0] | getpath($path))] | select(.[1] != .[2])'"
                    " /run/before.json"),
                "");
    ASSERT_COUNT(counter("challenges") + counter("answers") + counter("reasons.syn.packets") +
                     counter("reasons.strays.packets"),
                 0);
}

Test(upgrade, other_commands_ask_for_it_and_change_nothing)
{
    static const char *const commands[] = {"status",     "limit default 9/h", "ban 192.0.2.1 1h",
                                           "attach wan", "resize 5k",         "backup /run/backup"};
    const char *old = release("0.1.1");

    run("%s attach wan --limit 5/h", old);
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        assert_refused(1, "xdplimit upgrade", text("xdplimit %s", commands[i]));
    ASSERT_COUNT(DATAGRAMS(8), 5);
    run("xdplimit unload");
    assert_no_trace();
}

Test(upgrade, short_keys_stay_in_force_and_their_file_is_named)
{
    write_file("/run/keys.txt", "key-0001 Acme\nkey-of-bolt-0001 Bolt\n");
    write_file(POLICY_FILE, "tier paid keys keys.txt\nlimit shut 0/s requests not from @paid\n");
    run("%s attach wan --policy " POLICY_FILE, release("0.1.1"));

    const char *said = run("xdplimit upgrade 2>&1");
    const struct process serve = start_serve();

    ASSERT_CONTAINS(said, "/run/keys.txt would lose 1 of its 2 keys");
    ASSERT_LACKS(said, "key-0001");
    run("xdplimit limit other 1/s udp");
    ASSERT_COUNT(status_of(get("/check", FROM_CLIENT "X-Api-Key: key-0001\r\n")), 200);
    run("xdplimit tier paid keys /run/keys.txt shortest 8");
    ASSERT_LACKS(run("xdplimit upgrade 2>&1"), "keys.txt");
    ASSERT_COUNT(status_of(get("/check", FROM_CLIENT "X-Api-Key: key-0001\r\n")), 200);
    stop(serve);
}

/* This release leaves out all that the first file holds, and so the file too. */
Test(upgrade, list_files_of_0_1_1_outlast_typed_changes)
{
    run("cd /run; echo fe80::5 > a; echo 203.0.113.1 > b");
    write_file(POLICY_FILE, "deny file a\ndeny file b\n");
    run("%s attach wan --policy " POLICY_FILE, release("0.1.1"));
    run("rm /run/a /run/b; xdplimit upgrade; xdplimit limit a 1/s tcp; xdplimit limit b 1/s tcp;"
        "xdplimit resize 1000");
    ASSERT_COUNT(DATAGRAMS(1, .from = "203.0.113.1"), 0);
    ASSERT_TEXT(json_string_at(run("xdplimit explain 203.0.113.1 --json"), "lists.0.entry"),
                "203.0.113.1");
}

Test(upgrade, the_way_back_is_to_unload)
{
    const char *old = release("0.1.1");

    run("%s attach wan --limit 5/h; xdplimit upgrade", old);
    assert_refused(1, "format 3", text("%s limit default 9/h", old));
    ASSERT_COUNT(DATAGRAMS(8), 5);
    run("xdplimit unload; %s attach wan --limit 3/h", old);
    ASSERT_COUNT(DATAGRAMS(8), 3);
}

/* That release charged a fast source ahead, and a packet that it had not yet sent is not spent. */
Test(upgrade, a_busy_source_keeps_just_what_it_had_left)
{
    run("%s attach wan --limit 20000/day", release("0.1.1"));

    unsigned passed = 0;

    for (unsigned i = 0; i < 100; i++)
        passed += DATAGRAMS(100);
    run("xdplimit upgrade");
    for (unsigned i = 0; i < 110; i++)
        passed += DATAGRAMS(100);
    ASSERT_COUNT(passed, 20000);
}

Test(upgrade, a_connection_opened_before_is_still_a_reply)
{
    run("%s attach wan", release("0.1.1"));

    const struct connection download = tcp_connect(ON_SERVER(SERVER4, 0), ON_PEER(CLIENT4, 80));

    run("%s limit rest 0/s otherwise; xdplimit upgrade", release("0.1.1"));
    ASSERT_COUNT(tcp_transfer(download.server, download.client, 100000, patience_ms()), 100000);
    ASSERT_COUNT(counter("dropped.packets"), 0);
}

/* Each from a source of its own, and to a port where nothing answers. */
static void send_forged(const struct sender *sender, uint32_t count)
{
    static uint32_t number;

    while (count--) {
        MUST(sender_send(sender, UDP(nth_source(XL_IPV4, number++), 1)));
        if (number % MOST_BATCH == 0)
            lab_settle(LINK_FIRST);
    }
}

TEST_ON_BOTH_HOOKS(upgrade, a_forged_flood_frees_no_abuser_and_costs_no_client)
{
    run("%1$s attach wan --mode %2$s --sources 5k --limit 20/day; %1$s guard newcomers 10/s",
        release("0.1.1"), mode);

    const struct sender sender = sender_open(HOST_PEER, "wire", lab_server_end(LINK_FIRST));

    ASSERT_COUNT(DATAGRAMS(30, .from = CLIENT4), 20);
    ASSERT_COUNT(DATAGRAMS(2, .from = OTHER4), 2);
    send_forged(&sender, 10000);

    const struct process upgrade = process_start("xdplimit upgrade; touch /run/done", false);
    const long long start_ms = now_ms(), passed_before = 2500 + 22;

    while (access("/run/done", F_OK) != 0 && now_ms() < start_ms + 60000) {
        send_forged(&sender, MOST_BATCH);
        ASSERT_COUNT(DATAGRAMS(1, .from = CLIENT4), 0);
        usleep(5000);
    }
    ASSERT_COUNT(process_finish(upgrade).status, 0);
    send_forged(&sender, 10000);
    /* The guard's burst of half the table was spent, and is not given again. */
    ASSERT_BETWEEN(counter("rules.default.passed.packets"), 0, passed_before + 1000);
    ASSERT_COUNT(DATAGRAMS(30, .from = OTHER4), 18);
    close(sender.fd);
}
