#include "replay/replay.h"

#include <linux/if_ether.h>
#include <netinet/in.h>

#include "kernel/load/commit.h"
#include "util/text.h"

enum result replay_open(struct replay_options options, struct replay *replay)
{
    replay->options = options;
    TRY(limiter_create_private(options.sources, &replay->limiter));
    probe_name_link(replay->limiter, 0, options.interface);
    TRY(policy_commit(replay->limiter, options.policy));
    senders_open(&replay->senders, limiter_seed(replay->limiter));
    flows_open(&replay->flows, limiter_seed(replay->limiter));

    /* XDP, because the kernel runs a TC program only on frames that suit their EtherType. */
    return probe_open(replay->limiter, (struct probe_options){.program = PROGRAM_XDP},
                      &replay->probe);
}

void replay_close(struct replay *replay)
{
    flows_close(&replay->flows);
    senders_close(&replay->senders);
    probe_close(&replay->probe);
    limiter_close(&replay->limiter);
}

/* Which of the observing rules among `rules` would have refused the last packet. */
static enum result find_observers(struct replay *replay, uint64_t rules, uint64_t *observers)
{
    const struct xl_policy *compiled = policy_in_force(replay->limiter);
    struct xl_rule_counters counters;

    for (rules &= ~compiled->enforcing; rules; rules &= rules - 1) {
        const int number = __builtin_ctzll(rules);

        TRY(rule_counters_read(replay->limiter, &compiled->rules[number], &counters));
        if (counters.observed.packets != replay->observed_by_rule[number])
            *observers |= 1ULL << number;
        replay->observed_by_rule[number] = counters.observed.packets;
    }
    return RESULT_OK;
}

static enum result count_sender(struct replay *replay, const struct probe_result *result,
                                bool opens_connection)
{
    const struct xl_probe *seen = &result->seen;
    const struct prefix source = {seen->source, seen->family, family_bits(seen->family)};
    struct sender *sender = senders_add(
        &replay->senders, grouping_apply(replay->options.grouping, subject_of_prefix(source)),
        replay->timeline.now_ms, seen->bytes, opens_connection);
    uint64_t refusers = 0;

    if (seen->verdict.reason == XL_PASSED)
        TRY(find_observers(replay, seen->verdict.rules, &refusers));
    else if (seen->verdict.refuser && seen->verdict.refuser <= XL_MAX_RULES)
        refusers = 1ULL << (seen->verdict.refuser - 1);
    else
        sender->reasons |= 1U << seen->verdict.reason;
    sender->refusers |= refusers;
    if (result->action == PROBE_PASS) {
        sender->passed++;
        sender->observed += refusers || seen->verdict.reason != XL_PASSED;
    } else {
        sender->dropped++;
    }
    return RESULT_OK;
}

void replay_note_outgoing(struct replay *replay, const struct frame *frame)
{
    const struct headers headers = headers_read(frame);

    replay->counts.outgoing++;
    flows_note_outgoing(&replay->flows, &headers);
}

enum result replay_judge(struct replay *replay, struct frame *frame)
{
    const struct headers headers = headers_read(frame);
    struct probe_result result;

    replay->counts.thinned += frame->remark.weight > 1;
    replay->counts.loopback += frame->on_loopback;
    if (frame->on_loopback && replay->options.skips_loopback)
        return RESULT_OK;
    if (frame->size < xl_min(frame->wire_size, FRAME_MOST_BYTES)) {
        replay->counts.truncated++;
        replay->counts.headers_cut += headers.cut;
        if (!headers.cut)
            headers_complete(frame);
    }

    const uint8_t marks = flows_note_incoming(&replay->flows, frame, &headers);
    const struct probe_frame probed = {
        .bytes = frame->bytes,
        .size = frame->size,
        .wire_size = frame->wire_size > frame->size ? frame->wire_size : 0,
        .now_ms = timeline_advance(&replay->timeline, frame->utc_ms),
        .answers = true,
        .is_connected = marks & XL_SAMPLE_CONNECTED,
        .is_reply = marks & XL_SAMPLE_REPLY,
    };

    replay->counts.replies += probed.is_reply;
    TRY(probe_run(&replay->probe, &probed, &result));
    if (!result.seen.is_ip) {
        replay->counts.not_ip++;
        return RESULT_OK;
    }
    if (result.action == PROBE_PASS)
        flows_note_passed(&replay->flows, &headers);
    replay->counts.syns += headers.opens_connection;
    replay->counts.oversized += headers.protocol == IPPROTO_TCP && result.seen.bytes > ETH_DATA_LEN;
    return count_sender(replay, &result, headers.opens_connection);
}

enum result replay_finish(struct replay *replay)
{
    senders_rank(&replay->senders);
    return stats_gather(replay->limiter, &replay->stats);
}
