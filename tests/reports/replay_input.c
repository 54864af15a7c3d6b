/* The captures that replay reads, and those that it refuses. */
#include <netinet/tcp.h>
#include <pcap/pcap.h>

#include "recording.h"

#define REPLAY "xdplimit replay --policy " POLICY_FILE " "
#define THREE  "limit svc 3/h udp port 9000\n"

LAB_SUITE(replay_input);

static void record_ten(struct recording recording)
{
    recording_start(&recording);
    RECORD(&recording, 6, .at_ms = START_MS);
    RECORD(&recording, 4, .at_ms = START_MS + 5, .from = CLIENT6);
    recording_end(&recording);
}

Test(replay_input, every_link_type_gives_the_same)
{
    static const enum link_type links[] = {LINK_ETHERNET, LINK_RAW, LINK_NULL,
                                           LINK_LOOP,     LINK_SLL, LINK_SLL2};

    record_ten((struct recording){.link = LINK_ETHERNET});

    const char *expected = replay(THREE, "");

    ASSERT_COUNT(json_integer_at(expected, "passed.bytes"), 600);
    ASSERT_COUNT(json_integer_at(expected, "rules.svc.dropped.packets"), 4);
    for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
        record_ten((struct recording){.link = links[i], .pcapng = i % 2 == 0});
        ASSERT_TEXT(replay(THREE, ""), expected);
    }
    ASSERT_TEXT(run("cat " CAPTURE_FILE " | " REPLAY "- --json"), expected);
}

Test(replay_input, a_pppoe_session_gives_the_same)
{
    struct recording recording = {.link = LINK_ETHERNET};

    record_ten(recording);

    const char *expected = replay(THREE, "");

    recording_start(&recording);
    RECORD(&recording, 6, .at_ms = START_MS, .pppoe = true);
    RECORD(&recording, 4, .at_ms = START_MS + 5, .from = CLIENT6, .pppoe = true, .disguised = true);
    recording_end(&recording);
    ASSERT_TEXT(replay(THREE, ""), expected);
}

Test(replay_input, gzip_gives_the_same)
{
    for (int pcapng = 0; pcapng <= 1; pcapng++) {
        record_ten((struct recording){.link = LINK_ETHERNET, .pcapng = pcapng});

        const char *expected = replay(THREE, "");

        run("gzip < " CAPTURE_FILE " > /run/packed");
        ASSERT_TEXT(run(REPLAY "/run/packed --json"), expected);
        ASSERT_TEXT(run("cat /run/packed | " REPLAY "- --json"), expected);
        ASSERT_COUNT(attempt("head -c -9 /run/packed | " REPLAY "-").status, 2);
    }
}

static void record_on(struct recording *recording, enum link_type link, uint32_t snap_length,
                      uint64_t at_ms)
{
    recording_add_interface(recording, link, snap_length);
    RECORD(recording, 2, .at_ms = at_ms);
    RECORD(recording, 1, .at_ms = at_ms, .port = 1);
}

Test(replay_input, interfaces_of_a_pcapng_may_differ)
{
    struct recording recording = {.link = LINK_ETHERNET, .pcapng = true};

    recording_start(&recording);
    record_on(&recording, LINK_RAW, 0, START_MS);
    record_on(&recording, LINK_ETHERNET, 64, START_MS);
    recording.nanoseconds = true;
    record_on(&recording, LINK_SLL2, 96, START_MS + 1);
    record_on(&recording, LINK_RAW, 0, START_MS + 7200000);
    recording_end(&recording);
    ASSERT_COUNT(json_integer_at(replay(THREE, ""), "dropped.packets"), 3);
    ASSERT_COUNT(json_integer_at(replay("", "--filter 'dst port 1'"), "passed.packets"), 4);

    /* Each section numbers its interfaces anew. */
    run("mv " CAPTURE_FILE " /run/first");
    record_ten((struct recording){.link = LINK_SLL, .pcapng = true});
    ASSERT_COUNT(json_integer_at(run("cat " CAPTURE_FILE " /run/first | " REPLAY "- --json"),
                                 "passed.bytes"),
                 2200);

    recording = (struct recording){.link = LINK_ETHERNET, .pcapng = true};
    recording_start(&recording);
    RECORD(&recording, 1, .at_ms = START_MS);
    record_on(&recording, LINK_WIFI, 0, START_MS);
    recording_end(&recording);
    assert_refused(2, "802.11", REPLAY CAPTURE_FILE);
}

/* Under TC, a capture still sees what the limiter goes on to drop. */
static pcap_t *listen_on_any(int link_type)
{
    char fault[PCAP_ERRBUF_SIZE];
    pcap_t *pcap = pcap_create("any", fault);

    cr_assert(pcap && !pcap_set_immediate_mode(pcap, 1) && !pcap_set_snaplen(pcap, 128) &&
              !pcap_activate(pcap) && !pcap_set_datalink(pcap, link_type) &&
              !pcap_setnonblock(pcap, 1, fault));
    return pcap;
}

/* Returns how many of five answers arrive. */
static unsigned ask_peer(uint16_t port)
{
    const struct endpoint client = ON_SERVER(SERVER4, 40000), service = ON_PEER(GATEWAY4, port);
    AUTO_CLOSE const int near = udp_connect(client, service);
    AUTO_CLOSE const int far = udp_connect(service, client);

    udp_send(near, 32);
    for (int i = 0; i < 5; i++)
        udp_send(far, 32);
    lab_settle(LINK_FIRST);
    return udp_drain(near);
}

Test(replay_input, agrees_with_a_live_limiter_and_leaves_it_alone)
{
    static const char policy[] = "deny " OTHER4 "\nlimit svc 4kB/h udp port 9000\n"
                                 "limit web 2/h connections port 80\n"
                                 "limit answers 1/h udp sport 53\nlimit downloads 1/h tcp sport "
                                 "443\nlimit time 2/h udp sport 123 replies\n";

    attach_with("tc", policy);

    pcap_t *const listeners[] = {listen_on_any(DLT_LINUX_SLL), listen_on_any(DLT_LINUX_SLL2)};

    ASSERT_COUNT(DATAGRAMS(9, .size = 1000) + DATAGRAMS(2, .from = OTHER4), 4);
    ASSERT_COUNT(HANDSHAKES(2, .port = 80, .from = CLIENT6).accepted, 2);
    ASSERT_COUNT(ask_peer(53) + ask_peer(123), 7);
    ASSERT_COUNT(DATAGRAMS(3, .from = GATEWAY4, .sport = 53, .port = 50000), 1);

    const struct connection download = tcp_connect(ON_SERVER(SERVER4, 0), ON_PEER(CLIENT4, 443));

    ASSERT_COUNT(tcp_transfer(download.server, download.client, 5000, patience_ms()), 5000);
    for (size_t i = 0; i < ARRAY_SIZE(listeners); i++) {
        pcap_dumper_t *file = pcap_dump_open(listeners[i], CAPTURE_FILE);

        while (pcap_dispatch(listeners[i], -1, pcap_dump, (u_char *)file) > 0)
            continue;
        pcap_dump_close(file);
        pcap_close(listeners[i]);

        const char *report = replay(policy, "");

        ASSERT_COUNT(json_integer_at(report, "dropped.packets"), 12);
        ASSERT_COUNT(json_integer_at(report, "dropped.bytes"), counter("dropped.bytes"));
        ASSERT_COUNT(json_integer_at(report, "rules.web.passed.packets"), 2);
        ASSERT_BETWEEN(json_integer_at(report, "capture.outgoing"), 2, 100);
        ASSERT_LACKS(report, SERVER6);
    }
    ASSERT_COUNT(counter("dropped.packets"), 12);
}

Test(replay_input, leaves_out_loopback_where_the_policy_is_for_another_interface)
{
    static const enum link_type links[] = {LINK_SLL, LINK_SLL2};

    for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
        struct recording recording = {.link = links[i]};

        recording_start(&recording);
        RECORD(&recording, 4, .at_ms = START_MS);
        RECORD(&recording, 9, .at_ms = START_MS, .from = "127.0.0.1", .on_loopback = true);
        recording_end(&recording);

        const char *report = replay("interface wan\n" THREE, "");

        ASSERT_COUNT(json_integer_at(report, "dropped.packets"), 1);
        ASSERT_COUNT(json_integer_at(report, "capture.loopback_skipped"), 9);
        ASSERT_LACKS(report, "127.0.0.1");
    }
    ASSERT_COUNT(json_integer_at(replay("interface lo\n" THREE, ""), "dropped.packets"), 7);
    ASSERT_COUNT(json_integer_at(replay(THREE, "--interface wan"), "dropped.packets"), 1);
    ASSERT_CONTAINS(attempt(REPLAY CAPTURE_FILE).err, "9 packets came over lo");
}

/* Here, because no socket of the lab can send from these. */
Test(replay_input, bogons_spare_dhcp_and_discovery)
{
    static const char *const policies[] = {"deny file bogons.txt\n",
                                           "deny 0.0.0.0/8 ::/8 8000::/1\n"};
    static const char *const spared[] = {"0.0.0.0", "::", "fe80::7"};
    static const char *const denied[] = {"0.0.0.1", "::2", "fe7f::7", "fec0::"};
    struct recording recording = {.link = LINK_ETHERNET};

    write_file("/run/bogons.txt", "0.0.0.0/8\n::/8\nfe80::/10\n8000::/1\n");
    recording_start(&recording);
    for (size_t i = 0; i < ARRAY_SIZE(spared); i++)
        RECORD(&recording, 10, .at_ms = START_MS, .from = spared[i], .port = 67);
    for (size_t i = 0; i < ARRAY_SIZE(denied); i++)
        RECORD(&recording, 1, .at_ms = START_MS, .from = denied[i], .port = 67);
    recording_end(&recording);
    for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
        const char *report = replay(policies[i], "");

        ASSERT_COUNT(json_integer_at(report, "passed.packets"), 30);
        ASSERT_COUNT(json_integer_at(report, "dropped.packets"), 4);
    }
}

Test(replay_input, needs_no_bpffs_but_needs_root)
{
    record_ten((struct recording){.link = LINK_ETHERNET});
    run("umount /sys/fs/bpf");
    ASSERT_COUNT(json_integer_at(replay(THREE, ""), "dropped.packets"), 4);
    ASSERT_TEXT(run("ls -A /sys/fs/bpf"), "");

    const struct outcome outcome =
        attempt("setpriv --reuid 65534 --regid 65534 --clear-groups " REPLAY "- < " CAPTURE_FILE);

    ASSERT_COUNT(outcome.status, 1);
    ASSERT_CONTAINS(outcome.err, "sudo");
}

Test(replay_input, charges_wire_lengths)
{
    /* 68 bytes end within the TCP header of IPv6, just after its flags. */
    static const uint32_t snap_lengths[] = {0, 68};

    for (size_t i = 0; i < ARRAY_SIZE(snap_lengths); i++) {
        struct recording recording = {.link = LINK_ETHERNET, .snap_length = snap_lengths[i]};

        recording_start(&recording);
        RECORD(&recording, 5, .at_ms = START_MS, .size = 1000);
        RECORD(&recording, 3, .at_ms = START_MS, .size = 60000, .from = OTHER4);
        RECORD(&recording, 4, .at_ms = START_MS, .from = CLIENT6, .tcp_flags = TH_ACK);
        recording_end(&recording);

        const char *report = replay("limit up 3kB/h udp\nlimit syn 1/h connections\n", "");

        ASSERT_COUNT(json_integer_at(report, "rules.up.passed.bytes"), 63000);
        ASSERT_COUNT(json_integer_at(report, "dropped.bytes"), 122000);
        ASSERT_COUNT(json_integer_at(report, "capture.truncated"), snap_lengths[i] ? 12 : 0);
        ASSERT_COUNT(json_integer_at(report, "capture.headers_cut"), 0);
    }
    record_ten((struct recording){.link = LINK_ETHERNET, .snap_length = 40});
    ASSERT_CONTAINS(attempt(REPLAY CAPTURE_FILE).err, "cut the headers of 4 packets");
}

Test(replay_input, takes_frames_of_any_length)
{
    static const uint8_t frames[][80] = {
        {[12] = 0x08, [14] = 0x4f, [17] = 200, [23] = IPPROTO_TCP},
        {[12] = 0x86, 0xdd, 0x60, [19] = 200, [55] = 255},
        {[12] = 0x81, [16] = 0x81, [20] = 0x88, 0xa8},
    };
    struct recording recording = {.link = LINK_ETHERNET};

    recording_start(&recording);
    for (size_t i = 0; i < ARRAY_SIZE(frames); i++) {
        for (uint32_t size = 0; size < sizeof(frames[i]); size++) {
            recording_add_bytes(&recording, START_MS, frames[i], size, size);
            recording_add_bytes(&recording, START_MS, frames[i], size, 0);
            recording_add_bytes(&recording, START_MS, frames[i], size, UINT32_MAX);
        }
    }
    recording_end(&recording);
    ASSERT_COUNT(json_integer_at(replay("", ""), "passed.packets"), 3 * sizeof(frames));
}

Test(replay_input, reports_what_came_before_a_break)
{
    write_file(POLICY_FILE, THREE);
    for (int pcapng = 0; pcapng <= 1; pcapng++) {
        record_ten((struct recording){.link = LINK_ETHERNET, .pcapng = pcapng});

        const struct outcome outcome = attempt("head -c -20 " CAPTURE_FILE " | " REPLAY "- --json");

        ASSERT_COUNT(outcome.status, 2);
        ASSERT_CONTAINS(outcome.err, "cut off after 9 packets");
        ASSERT_CONTAINS(outcome.out, "\"complete\": false");
        ASSERT_COUNT(json_integer_at(outcome.out, "dropped.packets"), 3);
    }
    record_ten((struct recording){.link = LINK_ETHERNET});
    run("yes | head -c 1000 >> " CAPTURE_FILE);
    assert_refused(2, "unreadable after 10 packets", REPLAY CAPTURE_FILE);
}

Test(replay_input, refusals)
{
    write_file(POLICY_FILE, THREE);
    assert_refused(2, "No such file", REPLAY CAPTURE_FILE);
    assert_refused(2, "not a pcap or pcapng capture", REPLAY POLICY_FILE);
    assert_refused(2, "not a pcap or pcapng capture", REPLAY "-");
    record_ten((struct recording){.link = LINK_WIFI});
    assert_refused(2, "802.11", REPLAY CAPTURE_FILE);
    record_ten((struct recording){.link = LINK_ETHERNET});
    assert_refused(2, "--policy FILE", "xdplimit replay " CAPTURE_FILE);
    assert_refused(2, "cannot use the filter", REPLAY CAPTURE_FILE " --filter 'port port'");
    write_file(POLICY_FILE, THREE "limit bad 5/fortnight\n");
    assert_refused(2, POLICY_FILE ":2:", REPLAY CAPTURE_FILE);
}

Test(replay_input, shows_progress_and_reports_when_interrupted)
{
    struct recording recording = {.link = LINK_ETHERNET};

    recording_start(&recording);
    RECORD(&recording, 64, .at_ms = START_MS);
    recording_end(&recording);
    write_file(POLICY_FILE, THREE);

    /* The pipe stays open and slow until progress shows. */
    const struct outcome outcome =
        attempt("{ cat " CAPTURE_FILE "; until grep -qs replaying /run/err; do sleep 0.1;"
                "  tail -c +25 " CAPTURE_FILE "; done; kill -INT $(cat /run/pid); } |"
                "sh -c 'echo $$ > /run/pid; exec " REPLAY "- --json 2> /run/err'");

    ASSERT_CONTAINS(run("cat /run/err >&2; cat /run/err"), "interrupted; the report covers");
    ASSERT_COUNT(outcome.status, 1);
    ASSERT_COUNT(json_integer_at(outcome.out, "passed.packets"), 3);
}
