#include "replay/replay.h"

#include <linux/if_ether.h>
#include <signal.h>

#include "kernel/change/commit.h"
#include "kernel/load/clock.h"
#include "report/figures.h"
#include "util/interrupt.h"
#include "util/memory.h"

#define SECOND_MS 1000ULL

/* The ledger keeps times in 48 bits. Only a capture that swings across decades comes near. */
#define LAST_MS (1ULL << 47)

/*
 * A frame that is up to a second early is only out of order, and comes with the one before. After a
 * longer step back, as where captures were joined, time goes on from where it was: holding it still
 * would turn all that follows into one burst.
 */
static uint64_t timeline_advance(struct timeline *timeline, uint64_t utc_ms)
{
    const uint64_t early_ms = xl_excess(timeline->now_ms, utc_ms + timeline->shift_ms);

    timeline->earliest_utc_ms =
        timeline->started ? xl_min(timeline->earliest_utc_ms, utc_ms) : utc_ms;
    timeline->latest_utc_ms = xl_max(timeline->latest_utc_ms, utc_ms);
    timeline->started = true;
    if (early_ms > SECOND_MS) {
        /* By whole seconds, so that fixed windows of a second keep their edges. */
        timeline->shift_ms += (early_ms + SECOND_MS - 1) / SECOND_MS * SECOND_MS;
        timeline->steps_back++;
    }
    timeline->now_ms = xl_min(xl_max(timeline->now_ms, utc_ms + timeline->shift_ms), LAST_MS);
    return timeline->now_ms;
}

#define CLEAR_LINE "\r\033[K"

enum {
    QUIET_MS = 1000,
    TERMINAL_INTERVAL_MS = 250,
    LOG_INTERVAL_MS = 10000,
    PACKETS_A_LOOK = 64, /* the clock costs a system call */
};

/* Word on standard error of how a long replay is getting on. A short one says nothing. */
struct progress {
    uint64_t due_ms;
    bool on_terminal;
    bool shown;
};

static void progress_note(struct progress *progress, const struct capture *capture,
                          uint64_t packets)
{
    if (packets % PACKETS_A_LOOK || clock_jiffies_ms() < progress->due_ms)
        return;

    const int percent = capture_percent(capture);
    char share[16] = "";

    if (percent >= 0)
        snprintf(share, sizeof(share), ", %d%%", percent);
    fprintf(stderr,
            progress->on_terminal ? CLEAR_LINE "replaying: %s packets%s"
                                  : "replaying: %s packets%s\n",
            count_text(packets).text, share);
    progress->shown = true;
    progress->due_ms =
        clock_jiffies_ms() + (progress->on_terminal ? TERMINAL_INTERVAL_MS : LOG_INTERVAL_MS);
}

static void progress_end(struct progress *progress)
{
    if (progress->shown && progress->on_terminal)
        fputs(CLEAR_LINE, stderr);
}

static enum result replay_open(struct replay_options options, struct replay *replay)
{
    replay->options = options;
    TRY(limiter_create_private(options.sources, &replay->limiter));
    probe_name_link(replay->limiter, 0, options.interface);
    TRY(policy_commit(replay->limiter, options.policy));
    senders_open(&replay->senders, limiter_seed(replay->limiter));
    replay->flows = flows_new(limiter_seed(replay->limiter));

    /* XDP, because the kernel runs a TC program only on frames that suit their EtherType. */
    return probe_open(replay->limiter, (struct probe_options){.program = PROGRAM_XDP},
                      &replay->probe);
}

void replay_close(struct replay *replay)
{
    free(replay->flows);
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

static enum result judge(struct replay *replay, struct frame *frame)
{
    const bool is_truncated = frame->size < xl_min(frame->wire_size, FRAME_MOST_BYTES);
    struct probe_result result;

    replay->counts.thinned += frame->remark.weight > 1;
    replay->counts.loopback += frame->on_loopback;
    if (frame->on_loopback && replay->options.skips_loopback)
        return RESULT_OK;

    const struct arrival arrival = flows_note_incoming(replay->flows, frame);
    const struct probe_frame probed = {
        .bytes = frame->bytes,
        .size = frame->size,
        .wire_size = frame->wire_size > frame->size ? frame->wire_size : 0,
        .now_ms = timeline_advance(&replay->timeline, frame->utc_ms),
        .answers = true,
        .is_connected = arrival.marks & XL_SAMPLE_CONNECTED,
        .is_reply = arrival.marks & XL_SAMPLE_REPLY,
    };

    replay->counts.truncated += is_truncated;
    replay->counts.headers_cut += is_truncated && arrival.is_cut;
    replay->counts.replies += probed.is_reply;
    TRY(probe_run(&replay->probe, &probed, &result));
    if (!result.seen.is_ip) {
        replay->counts.not_ip++;
        return RESULT_OK;
    }
    if (result.action == PROBE_PASS)
        flows_note_passed(replay->flows, arrival);
    replay->counts.syns += arrival.is_syn;
    replay->counts.oversized += arrival.is_tcp && result.seen.bytes > ETH_DATA_LEN;
    return count_sender(replay, &result, arrival.is_syn);
}

/* A capture that breaks off is no failure here: what came before it is still worth a report. */
static enum result play(struct capture *capture, struct replay *replay)
{
    CLEANUP(progress_end)
    struct progress progress = {clock_jiffies_ms() + QUIET_MS, isatty(STDERR_FILENO), false};
    struct frame frame;

    interrupt_catch(SIGINT, SA_RESETHAND);
    while (!is_interrupted()) {
        const enum capture_step step = capture_next(capture, &frame);

        replay->complete = step == CAPTURE_END && !is_interrupted();
        if (step == CAPTURE_END || step == CAPTURE_BROKEN)
            break;
        replay->counts.filtered += step == CAPTURE_FILTERED;
        replay->counts.outgoing += step == CAPTURE_OUTGOING;
        if (step == CAPTURE_OUTGOING)
            flows_note_outgoing(replay->flows, &frame);
        else if (step == CAPTURE_FRAME)
            TRY(judge(replay, &frame));
        progress_note(&progress, capture, ++replay->counts.read);
    }
    return RESULT_OK;
}

enum result replay_run(struct replay_options options, struct capture *capture,
                       struct replay *replay)
{
    TRY(replay_open(options, replay));
    TRY(play(capture, replay));
    senders_rank(&replay->senders);
    return stats_gather(replay->limiter, &replay->stats);
}
