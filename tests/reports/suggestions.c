/* What `suggest` makes of two captures, counted by `replay` on packets that it has not seen. */
#include <sys/param.h>

#include "lab/attack.h"
#include "recording.h"

#define CALM     "/run/calm"
#define FLOOD    "/run/flood"
#define SUGGEST  "xdplimit suggest --flood " FLOOD " --calm " CALM
#define NO_FLOOD ((const struct attack *)NULL)

enum {
    CALM_RATE = 2000,
    FLOOD_RATE = 60000,
};

struct take {
    const struct attack *attack;
    uint64_t seed;
    unsigned ms;
    unsigned calm_rate;
    void (*alter)(struct frame *frame); /* each of the flood's */
    bool has_guests;                    /* over which calm traffic is spread */
};

static void add_frame(struct recording *recording, unsigned at_ms, struct frame frame)
{
    struct wire wire;

    frame_build(&frame, true, &wire);
    recording_add_bytes(recording, START_MS + at_ms, wire.bytes, MIN(wire.size, 200), wire.size);
}

static void record(const char *path, struct take take)
{
    struct recording recording = {.link = LINK_ETHERNET};
    struct mix mix = {.dice = {take.seed}, .with_web = true};
    struct attacker attacker = {take.attack, .mix.dice = {~take.seed}};

    recording_start(&recording);
    for (unsigned ms = 0; ms < take.ms; ms++) {
        attacker.has_changed = ms >= take.ms / 2;
        for (unsigned i = 0; take.attack && i < FLOOD_RATE / 1000; i++) {
            struct frame frame = attacker_next(&attacker);

            if (take.alter)
                take.alter(&frame);
            add_frame(&recording, ms, frame);
        }
        for (unsigned i = 0; i < take.calm_rate / 1000; i++) {
            struct frame frame = mix_next(&mix);

            if (take.has_guests && frame.from.family == XL_IPV4)
                frame.to = frame.source_port % 2 ? "198.18.1.1" : "198.18.2.1";
            add_frame(&recording, ms, frame);
        }
    }
    recording_end(&recording);
    MUST(rename(CAPTURE_FILE, path) == 0);
}

static void start(void)
{
    lab_open();
    record(CALM, (struct take){NO_FLOOD, 1, 5000, .calm_rate = CALM_RATE});
}

TestSuite(suggestions, .init = start);

static const char *suggestion_for(struct take take)
{
    take.seed = 2;
    take.ms = 500;
    take.calm_rate = CALM_RATE;
    record(FLOOD, take);
    return run(SUGGEST);
}

static double share_dropped(const char *policy, struct take take)
{
    take.seed = 3;
    record(CAPTURE_FILE, take);

    const char *report = replay(policy, "--rows 1");

    return (double)json_integer_at(report, "dropped.packets") /
           (double)json_integer_at(report, "capture.packets");
}

static unsigned count_of(const char *whole, const char *part)
{
    unsigned count = 0;

    for (const char *at = whole; (at = strstr(at, part)); at++)
        count++;
    return count;
}

/* Each alone; `make bench` counts calm traffic amid the flood. */
static void assert_answers(const struct attack *attacks, size_t count)
{
    for (const struct attack *attack = attacks; attack < attacks + count; attack++) {
        const char *policy = suggestion_for((struct take){.attack = attack});
        const double stopped = share_dropped(policy, (struct take){attack, .ms = 1500});
        const double lost =
            share_dropped(policy, (struct take){NO_FLOOD, .ms = 5000, .calm_rate = CALM_RATE});

        cr_expect(stopped >= 0.95 && lost <= 0.005 && count_of(policy, "\nlimit ") <= 4,
                  "%s: %.4f of it stopped and %.4f of calm traffic lost by\n%s", attack->title,
                  stopped, lost, policy);
    }
}

Test(suggestions, stop_the_known_floods_and_spare_calm_traffic)
{
    assert_answers(known_attacks, KNOWN_ATTACKS);
}

Test(suggestions, stop_the_other_floods_and_spare_calm_traffic)
{
    assert_answers(unseen_attacks, UNSEEN_ATTACKS);
}

Test(suggestions, name_the_flood_in_the_fewest_words)
{
    const char *policy = suggestion_for((struct take){.attack = attack_named("ntp")});

    ASSERT_CONTAINS(policy, "# NTP reflection, ");
    ASSERT_CONTAINS(policy, "% of the flood and 0.00% of calm traffic.\n"
                            "limit auto-ntp 0/s udp sport 123 also\n");
    ASSERT_COUNT(count_of(policy, "\nlimit "), 1);

    const char *report = run(SUGGEST " --json");

    ASSERT_TEXT(json_string_at(report, "statements.0.statement"),
                "limit auto-ntp 0/s udp sport 123 also");
    ASSERT_TEXT(json_string_at(report, "statements.0.remedy"), "drop");
    ASSERT_CONTAINS(suggestion_for((struct take){.attack = attack_named("three")}),
                    "limit auto-reflection 0/s udp sport 123,1900 also\n");
}

static void set_odd_ttl(struct frame *frame)
{
    frame->hop_limit = 200;
}

Test(suggestions, go_by_the_ttl_only_where_nothing_else_serves)
{
    const char *policy =
        suggestion_for((struct take){attack_named("dns-junk"), .alter = set_odd_ttl});

    ASSERT_COUNT(count_of(policy, " ttl "), 0);
    ASSERT_CONTAINS(policy, "udp port 53 length ");
    policy = suggestion_for((struct take){attack_named("dns-like"), .alter = set_odd_ttl});
    ASSERT_CONTAINS(policy, "udp port 53 ttl 200 also per total bucket\n");
    ASSERT_COUNT(count_of(policy, " 0/s"), 0);
}

Test(suggestions, offer_only_a_ceiling_against_a_lookalike)
{
    const char *policy = suggestion_for((struct take){.attack = attack_named("dns-like")});

    ASSERT_CONTAINS(policy, "Nothing separates it from calm traffic");
    ASSERT_CONTAINS(policy, "/s udp port 53 also per total bucket truncate\n");
    ASSERT_COUNT(count_of(policy, "\nlimit "), 1);
    ASSERT_CONTAINS(suggestion_for((struct take){.attack = attack_named("syn-like")}),
                    " also per total bucket verified\n");
}

static void aim_at_one_guest(struct frame *frame)
{
    frame->to = "198.18.1.1";
}

static void aim_at_a_block(struct frame *frame)
{
    frame->to_address = ip("198.18.1.64");
    frame->to_address.address.high |= (uint64_t)(frame->port % 64) << 32;
}

Test(suggestions, name_the_guest_or_the_prefix_that_is_flooded)
{
    struct take take = {attack_named("random-ports"), .has_guests = true};

    record(CALM, (struct take){NO_FLOOD, 1, 5000, CALM_RATE, .has_guests = true});
    take.alter = aim_at_one_guest;
    ASSERT_CONTAINS(suggestion_for(take), " to 198.18.1.1 also per total bucket\n");
    take.alter = aim_at_a_block;

    const char *policy = suggestion_for(take);

    ASSERT_CONTAINS(policy, " to 198.18.1.64/26 also per total bucket\n");
    take.ms = 1000;
    cr_assert(share_dropped(policy, take) > 0.99);
    take.alter = aim_at_one_guest;
    cr_assert(share_dropped(policy, take) == 0);
}

/* Nearly every client of this service comes once, so that none is a regular. */
Test(suggestions, hold_back_a_ceiling_that_would_shut_out_new_clients)
{
    static const struct attack queries = {
        .vectors = {{1, .copies_calm = true, .kind = MIX_SERVER_QUERY}}};
    struct recording recording = {.link = LINK_ETHERNET};
    struct attacker clients = {&queries, .mix.dice = {1}};

    recording_start(&recording);
    for (unsigned ms = 0; ms < 3000; ms++)
        add_frame(&recording, ms, attacker_next(&clients));
    recording_end(&recording);
    MUST(rename(CAPTURE_FILE, CALM) == 0);
    record(FLOOD, (struct take){&queries, 2, .ms = 500});

    const char *policy = run(SUGGEST);

    ASSERT_CONTAINS(policy, "# Not safe: it would drop ");
    ASSERT_COUNT(count_of(policy, "\nlimit "), 0);
}

static void pose_as_a_player(struct frame *frame)
{
    static struct mix mix;
    const struct frame real = mix_next_of(&mix, MIX_PLAY);

    frame->from = real.from;
    frame->hop_limit = real.hop_limit;
}

Test(suggestions, hold_back_a_rule_that_would_block_the_clients_whom_a_flood_poses_as)
{
    const char *policy =
        suggestion_for((struct take){attack_named("game-botnet"), .alter = pose_as_a_player});

    ASSERT_CONTAINS(policy, "# Not safe: it would drop ");
    ASSERT_CONTAINS(policy, "No safe rule");
    ASSERT_COUNT(count_of(policy, "\nlimit "), 0);
}

Test(suggestions, offer_only_a_ceiling_with_too_little_calm_traffic)
{
    record(CALM, (struct take){NO_FLOOD, 1, 100, .calm_rate = CALM_RATE});

    const char *policy = suggestion_for((struct take){.attack = attack_named("dns-junk")});

    ASSERT_CONTAINS(policy, "too little calm traffic");
    ASSERT_CONTAINS(policy, "/s udp port 53 also per total bucket truncate\n");
    ASSERT_COUNT(count_of(policy, "\nlimit "), 1);
}

Test(suggestions, hold_no_rule_without_a_flood)
{
    for (uint64_t seed = 2; seed < 6; seed++) {
        record(FLOOD, (struct take){NO_FLOOD, seed, 250 * seed, .calm_rate = CALM_RATE});

        const char *policy = run(SUGGEST);

        ASSERT_CONTAINS(policy, "# No flood");
        ASSERT_COUNT(count_of(policy, "limit "), 0);
    }
    record(FLOOD, (struct take){attack_named("ntp"), 2, .ms = 1});
    ASSERT_CONTAINS(run(SUGGEST), "# No flood");
}

static void pose_as_the_login(struct frame *frame)
{
    frame->from = ip(CLIENT4);
}

Test(suggestions, spare_the_login)
{
    static const char login[] = "SSH_CONNECTION='" CLIENT4 " 40000 " SERVER4 " 22' ";

    suggestion_for((struct take){.attack = attack_named("ack")});
    ASSERT_CONTAINS(run("%s" SUGGEST, login), " tcp stray not from " CLIENT4 " per total");
    ASSERT_CONTAINS(
        suggestion_for((struct take){attack_named("game-botnet"), .alter = pose_as_the_login}),
        "\nlimit ");
    ASSERT_COUNT(count_of(run("%s" SUGGEST, login), "\nlimit "), 0);
}

Test(suggestions, refuse_bad_input)
{
    assert_refused(2, "go together", "xdplimit suggest --flood " CALM);
    assert_refused(2, "cannot read the capture", SUGGEST);
    write_file(FLOOD, "limit x 1/s\n");
    assert_refused(2, "not a pcap", SUGGEST);
    assert_refused(2, "goes alone", "xdplimit suggest --policy --apply 1h");
    assert_refused(2, "cannot last", "xdplimit suggest --apply forever");
    assert_refused(1, "no limiter is loaded", "xdplimit suggest");
}
