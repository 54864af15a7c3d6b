/* What the programs keep of the traffic, and how little. */
#include "kernel/state/samples.h"

#include "harness/forged.h"
#include "harness/rig.h"
#include "traffic/fields.h"
#include "traffic/history.h"

#define AUTO_SAMPLES CLEANUP(samples_free) struct samples

static const uint8_t secret[300] = {[0 ... 299] = 0xee};

static struct xl_sample sample_of(struct rig *rig, struct frame frame)
{
    struct sample_cursor cursor = samples_end(rig->limiter);

    frame.payload = frame.fragment ? NULL : secret;
    frame.payload_size = frame.fragment ? 0 : sizeof(secret);
    send_frame(rig, frame);

    AUTO_SAMPLES samples = samples_read(rig->limiter, &cursor, 0);

    ASSERT_COUNT(samples.count, 1);
    return samples.items[0];
}

static unsigned payload_kept(struct rig *rig, struct frame frame)
{
    const struct xl_sample sample = sample_of(rig, frame);
    unsigned count = 0;

    for (size_t i = sample.end; i > 0 && sample.bytes[i - 1] == secret[0]; i--)
        count++;
    return count;
}

static void a_sample_has_headers_and_verdict(struct rig *rig, struct prefix source)
{
    const struct frame syn = SYN(source, 22, .source_port = 1234, .hop_limit = 57, .tags = 2);

    BEGIN(rig, "limit ssh 1/h connections port 22");
    ASSERT_COUNT(sample_of(rig, syn).rules, bit_of(rig, "ssh"));

    const struct xl_sample sample = sample_of(rig, syn);
    const struct fields fields = fields_of(&sample);

    ASSERT_COUNT(sample.marks, XL_SAMPLE_DROPPED | XL_SAMPLE_HAS_PORTS);
    ASSERT_COUNT(sample.reason, XL_REASON_LIMIT);
    ASSERT_COUNT(sample.refuser_id, rule_of(rig, "ssh")->id);
    ASSERT_COUNT(sample.utc_us, rig->now_ms * 1000);
    ASSERT_COUNT(prefix_order(fields.source, source), 0);
    ASSERT_COUNT(fields.numbers[FIELD_SOURCE_PORT], 1234);
    ASSERT_COUNT(fields.numbers[FIELD_PORT], 22);
    ASSERT_COUNT(fields.numbers[FIELD_FLAGS], TH_SYN);
    ASSERT_COUNT(fields.numbers[FIELD_TTL], 57);
    ASSERT_COUNT(fields.numbers[FIELD_LENGTH], rig->sent.ip_bytes);
}

static void only_what_a_rule_can_match_is_kept(struct rig *rig, struct prefix source)
{
    char text[PREFIX_TEXT_SIZE];

    BEGIN(rig, "\n");
    ASSERT_COUNT(payload_kept(rig, UDP(source, 53)), XL_PAYLOAD_REACH);
    ASSERT_COUNT(payload_kept(rig, TCP(source, 80, .pppoe = true)), XL_PAYLOAD_REACH);
    ASSERT_COUNT(payload_kept(rig, UDP(source, 53, .is_reply = true)), 0);
    ASSERT_COUNT(payload_kept(rig, PING(source)), 0);
    ASSERT_COUNT(payload_kept(rig, FRAME(source, .protocol = IPPROTO_GRE)), 0);
    ASSERT_COUNT(payload_kept(rig, FRAME(source, .protocol = IPPROTO_SCTP)), 0);
    ASSERT_COUNT(sample_of(rig, UDP(source, 53, .fragment = LATER_FRAGMENT, .size = 500)).end,
                 XL_SAMPLE_NETWORK + (source.family == XL_IPV4 ? 20 : 48));
    ASSERT_COUNT(sample_of(rig, UDP(source, 53, .ether_type = 0x88b5)).end, XL_SAMPLE_NETWORK);
    send_out(rig, reversed(TCP(source, 81)));
    ASSERT_COUNT(payload_kept(rig, TCP(source, 81)), 0);
    ban(rig, source, HOUR_MS);
    ASSERT_COUNT(payload_kept(rig, TCP(source, 81)), 0);
    apply(rig, "deny %s", prefix_format(source, text));
    ASSERT_COUNT(payload_kept(rig, TCP(source, 81)), 0);
    apply(rig, "allow %s", prefix_format(source, text));
    ASSERT_COUNT(payload_kept(rig, UDP(source, 53)), 0);
}

static size_t samples_kept(const struct rig *rig)
{
    AUTO_SAMPLES recent = samples_read(rig->limiter, &(struct sample_cursor){0}, 0);
    AUTO_SAMPLES calm = samples_calm(rig->limiter);

    return recent.count + calm.count;
}

static void turning_it_off_erases_all(struct rig *rig)
{
    cr_assert(samples_kept(rig) > 0);
    apply(rig, "sampling off");
    EXPECT(rig, "+", UDP(new_source(), 53));
    ASSERT_COUNT(samples_kept(rig), 0);
    apply(rig, "sampling on");
    EXPECT(rig, "+", UDP(new_source(), 53));
    ASSERT_COUNT(samples_kept(rig), 2);
}

ON_BOTH_HOOKS(samples, hold_little_of_each_packet)
{
    for_each_family(rig, a_sample_has_headers_and_verdict);
    for_each_family(rig, only_what_a_rule_can_match_is_kept);
    turning_it_off_erases_all(rig);
}

static void send_for(struct rig *rig, unsigned ms, unsigned each_ms, uint16_t port)
{
    for (; ms; ms--, wait_ms(rig, 1))
        send_many(rig, each_ms, UDP(ip("192.0.2.7"), port));
}

static uint64_t estimate(const struct samples *samples, uint16_t port)
{
    uint64_t packets = 0;

    for (size_t i = 0; i < samples->count; i++)
        packets += samples->items[i].port == port ? sample_weight(&samples->items[i]) : 0;
    return packets;
}

/* A fifth is seven standard deviations. */
static void weights_add_up_and_the_rate_is_bounded(struct rig *rig)
{
    const unsigned each_ms = scaled(40, 8);

    BEGIN(rig, "limit shut 0/s udp port 1");
    for (unsigned ms = 0; ms < 2000; ms++) {
        send_many(rig, each_ms, UDP(ip("192.0.2.7"), 1));
        send_for(rig, 1, ms % 2, 2);
    }

    AUTO_SAMPLES samples = samples_recent(rig->limiter, 10 * SECOND_MS);

    ASSERT_BETWEEN(estimate(&samples, 1), 1600ULL * each_ms, 2400ULL * each_ms);
    ASSERT_COUNT(estimate(&samples, 2), 1000);
    ASSERT_BETWEEN(samples.count, 2000, 2800);
}

static void a_long_flood_leaves_calm_traffic(struct rig *rig)
{
    apply(rig, "sampling off");
    BEGIN(rig, "\n");
    for (unsigned i = 0; i < 2000; i++, wait_ms(rig, 9))
        send_for(rig, 1, 1, 53);
    send_for(rig, scaled(20000, 4000), 5, 123);

    struct calm calm = history_before(rig->limiter, 5000, 0);

    ASSERT_BETWEEN(estimate(&calm.samples, 53), 1850, 2000);
    ASSERT_COUNT(estimate(&calm.samples, 123), 0);
    cr_assert(calm.ends_abruptly);
    samples_free(&calm.samples);
}

static void a_flood_that_is_over_is_no_calm(struct rig *rig)
{
    apply(rig, "sampling off");
    BEGIN(rig, "\n");
    for (unsigned round = 0; round < 2; round++) {
        for (unsigned i = 0; i < 600; i++, wait_ms(rig, 9))
            send_for(rig, 1, 1, 53);
        send_for(rig, round ? 0 : 3000, 3, 123);
    }

    AUTO_SAMPLES usual = history_usual(rig->limiter);

    ASSERT_BETWEEN(estimate(&usual, 53), 900, 1200);
    ASSERT_COUNT(estimate(&usual, 123), 0);
}

static void a_load_that_grows_slowly_is_told_apart(struct rig *rig)
{
    apply(rig, "sampling off");
    BEGIN(rig, "\n");
    /* No further, or chance could leave too few of the early samples among those that are kept. */
    for (unsigned gap_ms = 100; gap_ms >= 25; gap_ms -= gap_ms / 8)
        for (unsigned ms = 0; ms < 40000; ms += gap_ms, wait_ms(rig, gap_ms - 1))
            send_for(rig, 1, 1, 53);

    struct calm calm = history_before(rig->limiter, 50, 0);

    ASSERT_BETWEEN(calm.samples.count, LEAST_CALM_SAMPLES, XL_CALM_SLOTS);
    cr_assert(!calm.ends_abruptly);
    samples_free(&calm.samples);
}

static void stand_for_the_traffic(struct rig *rig)
{
    weights_add_up_and_the_rate_is_bounded(rig);
    a_long_flood_leaves_calm_traffic(rig);
    a_flood_that_is_over_is_no_calm(rig);
    if (scaled(true, false))
        a_load_that_grows_slowly_is_told_apart(rig);
}

Test(samples, stand_for_the_traffic)
{
    rig_run(PROGRAM_XDP, (struct rig_options){0}, stand_for_the_traffic);
}
