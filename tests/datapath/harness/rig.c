#include "rig.h"

#include <stdarg.h>

#include "kernel/change/commit.h"
#include "kernel/state/hand_bans.h"
#include "policy/grammar/file.h"
#include "policy/model/keys.h"
#include "stock.h"
#include "support/privilege.h"

static void check_tally(struct rig *rig)
{
    struct xl_stats stats = stats_of(rig);

    ASSERT_COUNT(stats.passed_packets, rig->tally.passed_packets);
    ASSERT_COUNT(stats.passed_bytes, rig->tally.passed_bytes);
    ASSERT_COUNT(stats.dropped_packets, rig->tally.dropped_packets);
    ASSERT_COUNT(stats.dropped_bytes, rig->tally.dropped_bytes);
    ASSERT_COUNT(stats.resets, rig->tally.resets);
    ASSERT_COUNT(stats.challenges, rig->tally.challenges);
    ASSERT_COUNT(stats.truncated, rig->tally.truncated);
    ASSERT_COUNT(stats.answers, rig->tally.answers);
    for (enum xl_reason reason = XL_REASON_LIMIT; reason < XL_REASONS; reason++) {
        const struct xl_count *counted = xl_dropped_for(&stats, reason);
        const struct xl_count *sent = xl_dropped_for(&rig->tally, reason);

        ASSERT_COUNT(counted->packets, sent->packets);
        ASSERT_COUNT(counted->bytes, sent->bytes);
    }
}

void rig_open(struct rig *rig, enum program program, struct rig_options options)
{
    const struct probe_options probe = {
        .program = program, .station = htobe64(OWN_MAC) >> 16, .no_ethernet = options.no_ethernet};

    require_privilege();
    /* The clock stands still, so room that was leased on one CPU would be lost by a move. */
    MUST(pin_to_cpu((unsigned)getpid() % 2) || pin_to_cpu(0));
    *rig = (struct rig){.options = options, .hook = program == PROGRAM_XDP ? "XDP" : "TC"};
    if (options.sources)
        ASSERT_OK(limiter_create_private(options.sources, &rig->limiter));
    else
        rig->limiter = stock_take();
    ASSERT_OK(probe_open(rig->limiter, probe, &rig->probe));
    wait_ms(rig, 20000 * DAY_MS);
}

void rig_close(struct rig *rig)
{
    check_tally(rig);
    probe_close(&rig->probe);
    probe_close(&rig->egress);
    stock_close(&rig->limiter);
}

void rig_run(enum program program, struct rig_options options, void (*cases)(struct rig *))
{
    /* Static, so that a failed assertion leaves no leak to report beside it. */
    static struct rig rig;

    rig_open(&rig, program, options);
    cases(&rig);
    rig_close(&rig);
}

static enum result load_keys(void *state, struct key_list *list)
{
    const struct xl_address alpha = key_digest("alpha", 5), beta = key_digest("beta", 4);
    const bool in_order = address_compare(alpha, beta) < 0;

    (void)state;
    APPEND(list->keys, list->count, ((struct api_key){.digest = in_order ? alpha : beta}));
    APPEND(list->keys, list->count, ((struct api_key){.digest = in_order ? beta : alpha}));
    return RESULT_OK;
}

void apply(struct rig *rig, const char *format, ...)
{
    CLEANUP(policy_free) struct policy *policy = NULL;
    AUTO_FREE char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    MUST(vasprintf(&text, format, arguments) > 0);
    va_end(arguments);

    AUTO_FCLOSE FILE *in = fmemopen(text, strlen(text), "r");
    const struct policy_source source = {in, "policy", "/", .loader = {.load_keys = load_keys}};

    cr_assert(policy_read_stream(source, &(struct statement_context){0}, &policy) == RESULT_OK,
              "%s, in:\n%.2000s", error_message(), text);
    ASSERT_OK(policy_commit(rig->limiter, policy));
}

void wait_ms(struct rig *rig, uint64_t duration_ms)
{
    rig->now_ms += duration_ms;
    rig->limiter->control->probe.now_ms = rig->now_ms;
}

void next_day(struct rig *rig)
{
    wait_ms(rig, 3 * DAY_MS - rig->now_ms % DAY_MS);
}

static enum fate fate_of(const struct probe_result *result, const struct frame *frame)
{
    static const enum fate drops[XL_REASONS] = {
        [XL_PASSED] = '?',
        [XL_REASON_LIMIT] = LIMITED,
        [XL_REASON_DENY] = DENIED,
        [XL_REASON_BAN] = BANNED,
        [XL_REASON_CONTROL] = CONTROL_GUARD,
        [XL_REASON_FRAGMENTS] = FRAGMENTS_GUARD,
        [XL_REASON_NEWCOMERS] = NEWCOMERS_GUARD,
        [XL_REASON_MALFORMED] = MALFORMED,
        [XL_REASON_SYN] = SYN_GUARD,
        [XL_REASON_STRAYS] = STRAYS_GUARD,
    };
    const enum xl_reason reason = result->seen.verdict.reason;

    if (result->action == PROBE_PASS)
        return reason == XL_PASSED ? PASSED : OBSERVED;
    if (result->action == PROBE_SEND_BACK && frame->protocol == IPPROTO_UDP)
        return TRUNCATED;
    if (result->action == PROBE_SEND_BACK)
        return reason == XL_REASON_LIMIT ? RESET : CHALLENGED;
    return reason == XL_REASON_SYN && !(frame->tcp_flags & TH_SYN) ? ANSWER : drops[reason];
}

static void tally(struct rig *rig, const struct frame *frame, enum fate fate)
{
    const uint32_t payload = rig->sent.ip_bytes - rig->sent.header_bytes;
    const uint64_t packets = frame->segment_size ? (payload - 1) / frame->segment_size + 1 : 1;
    const uint64_t bytes = rig->sent.ip_bytes + (packets - 1) * rig->sent.header_bytes;

    if (rig->result.action == PROBE_PASS) {
        rig->tally.passed_packets += packets;
        rig->tally.passed_bytes += bytes;
        return;
    }
    rig->tally.dropped_packets += packets;
    rig->tally.dropped_bytes += bytes;
    rig->tally.resets += fate == RESET;
    rig->tally.challenges += fate == CHALLENGED;
    rig->tally.truncated += fate == TRUNCATED;
    rig->tally.answers += fate == ANSWER;
    xl_dropped_for(&rig->tally, rig->result.seen.verdict.reason)->packets += packets;
    xl_dropped_for(&rig->tally, rig->result.seen.verdict.reason)->bytes += bytes;
}

/* Assertions that hold are slow in Criterion, so this path makes none. */
enum fate send_frame(struct rig *rig, struct frame frame)
{
    frame_build(&frame, !rig->options.no_ethernet, &rig->sent);

    const struct probe_frame run = {
        .bytes = rig->sent.bytes,
        .size = rig->sent.size,
        .wire_size = rig->sent.claimed_size,
        .now_ms = rig->now_ms,
        .gso_size = frame.segment_size,
        .gso_segments = frame.segments,
        .is_reply = frame.is_reply,
        .answer = rig->answer,
    };

    if (probe_run(&rig->probe, &run, &rig->result) != RESULT_OK)
        cr_assert_fail("%s: %s", rig->hook, error_message());
    if (rig->result.action == PROBE_PASS &&
        (rig->result.answer_size != run.size || memcmp(rig->answer, run.bytes, run.size) != 0))
        cr_assert_fail("%s changed a frame that it passed", rig->hook);

    const enum fate fate = fate_of(&rig->result, &frame);

    tally(rig, &frame, fate);
    return fate;
}

struct frame reversed(struct frame frame)
{
    struct frame back = frame;

    back.from = frame_destination(&frame);
    back.to_address = frame.from;
    back.to_mac = frame.from_mac ? frame.from_mac : PEER_MAC;
    back.from_mac = frame.to_mac ? frame.to_mac : OWN_MAC;
    back.source_port = frame.port;
    back.port = frame.source_port ? frame.source_port : CLIENT_PORT;
    return back;
}

void send_out(struct rig *rig, struct frame frame)
{
    struct wire wire;
    struct probe_result result;

    if (!rig->egress.limiter)
        ASSERT_OK(probe_open(rig->limiter, (struct probe_options){.program = PROGRAM_EGRESS},
                             &rig->egress));
    frame_build(&frame, true, &wire);

    const struct probe_frame run = {wire.bytes, wire.size, wire.claimed_size, .now_ms = rig->now_ms,
                                    .is_forwarded = frame.is_forwarded};

    if (probe_run(&rig->egress, &run, &result) != RESULT_OK || result.action != PROBE_PASS)
        cr_assert_fail("the egress program did not pass a frame: %s", error_message());
}

unsigned send_many(struct rig *rig, unsigned count, struct frame frame)
{
    unsigned passed = 0;

    while (count--)
        passed += send_frame(rig, frame) == PASSED;
    return passed;
}

void expect_at(const char *file, int line, struct rig *rig, const char *fates, struct frame frame)
{
    char seen[64] = "", source[PREFIX_TEXT_SIZE];

    for (size_t i = 0; fates[i] && i < sizeof(seen) - 1; i++)
        seen[i] = (char)send_frame(rig, frame);
    if (strcmp(seen, fates) != 0)
        cr_expect_fail("%s:%d: on %s, from %s: %s, not %s", file, line, rig->hook,
                       prefix_format(frame.from, source), seen, fates);
}

void ban(struct rig *rig, struct prefix prefix, uint64_t duration_ms)
{
    struct hand_ban one = {
        .prefix = prefix,
        .terms.end_ms = duration_ms == XL_FOREVER ? XL_FOREVER : rig->now_ms + duration_ms,
    };

    ASSERT_OK(hand_bans_put(rig->limiter, &(struct hand_bans){&one, 1}));
}

void unban(struct rig *rig, struct prefix prefix)
{
    CLEANUP(bans_free) struct bans bans = {0};
    const struct xl_policy *compiled = policy_in_force(rig->limiter);
    size_t within = 0;

    ASSERT_OK(bans_read(rig->limiter, compiled, &bans));
    for (size_t i = 0; i < bans.count; i++) {
        const struct subject subject = bans.items[i].subject;

        if (subject.kind != XL_KEY_API &&
            range_contains(prefix_range(prefix), prefix_range(subject_prefix(subject))))
            bans.items[within++] = bans.items[i];
    }
    bans.count = within;
    ledger_forget_within(rig->limiter, compiled, prefix);
    ASSERT_OK(bans_lift(rig->limiter, &bans));
}

size_t ban_count(const struct rig *rig)
{
    CLEANUP(bans_free) struct bans bans = {0};

    ASSERT_OK(bans_read(rig->limiter, policy_in_force(rig->limiter), &bans));
    return bans.count;
}

const struct xl_rule *rule_of(const struct rig *rig, const char *name)
{
    const struct xl_rule *rule = rule_named(policy_in_force(rig->limiter), name);

    if (!rule)
        cr_assert_fail("no rule '%s'", name);
    return rule;
}

uint64_t bit_of(const struct rig *rig, const char *name)
{
    return rule_bit(policy_in_force(rig->limiter), rule_of(rig, name));
}

const char *refuser(const struct rig *rig)
{
    const uint32_t number = rig->result.seen.verdict.refuser;

    return number ? policy_in_force(rig->limiter)->rules[number - 1].name : "";
}

struct xl_stats stats_of(const struct rig *rig)
{
    struct xl_stats stats;

    ASSERT_OK(stats_read(rig->limiter, &stats));
    return stats;
}

struct xl_rule_counters counters_of(const struct rig *rig, const char *name)
{
    struct xl_rule_counters counters;

    ASSERT_OK(rule_counters_read(rig->limiter, rule_of(rig, name), &counters));
    return counters;
}

struct budget budget_of(const struct rig *rig, const char *name, struct prefix source)
{
    const struct xl_rule *rule = rule_of(rig, name);

    return ledger_budget(rig->limiter, rule, subject_under(rule, source, NULL), rig->now_ms);
}

void for_each_family(struct rig *rig, void (*run)(struct rig *rig, struct prefix source))
{
    run(rig, ip("192.0.2.7"));
    run(rig, ip("2001:db8:1:2::7"));
}
