/* Evidence from two captures. Of a long one, a random part serves. */
#include <math.h>
#include <string.h>

#include "host/lifelines.h"
#include "kernel/load/snapshot.h"
#include "suggest/evidence.h"
#include "traffic/flows.h"
#include "util/memory.h"

enum {
    FLOOD_FRAMES = 4096,
    CALM_FRAMES = 12288,
    EXPECTED_FRAMES = 2048,
    KEPT_BYTES = 320, /* tags, long headers, and the payload that a rule can match */
};

struct kept_frame {
    uint8_t bytes[KEPT_BYTES];
    uint32_t size;
    uint32_t wire_size;
    uint32_t weight;
    uint8_t marks;
};

struct reservoir {
    struct kept_frame *frames;
    size_t room;
    uint64_t offered;
};

struct recording {
    struct reservoir reservoirs[2]; /* by whether they are expected */
    struct flows *flows;
    unsigned short random[3]; /* fixed, so that the same captures give the same answer */
    uint64_t last_ms;
    uint64_t span_ms;

    /* Of the packets that are not expected. */
    double packets;
    double in_second;
    double peak;
    uint64_t second;
};

static void recording_close(struct recording *recording)
{
    for (size_t i = 0; i < ARRAY_SIZE(recording->reservoirs); i++)
        free(recording->reservoirs[i].frames);
    free(recording->flows);
}

/* A pause, or a stray time, must not water the rates down. Samples lie further apart. */
static void note_time(struct recording *recording, const struct frame *frame, double packets)
{
    const uint64_t utc_ms = frame->utc_ms, longest_ms = frame->remark.weight > 1 ? 60000 : 1000;

    if (recording->last_ms)
        recording->span_ms += xl_min(xl_excess(utc_ms, recording->last_ms), longest_ms);
    if (utc_ms > recording->last_ms || utc_ms + longest_ms < recording->last_ms)
        recording->last_ms = xl_max(utc_ms, 1);
    if (utc_ms / 1000 != recording->second)
        recording->in_second = 0;
    recording->second = utc_ms / 1000;
    recording->packets += packets;
    recording->in_second += packets;
    recording->peak = fmax(recording->peak, recording->in_second);
}

static void offer(struct recording *recording, struct frame *frame)
{
    const struct arrival arrival = flows_note_incoming(recording->flows, frame);
    const uint8_t marks = arrival.marks;
    const uint32_t weight = frame->remark.weight ?: 1;
    struct reservoir *reservoir = &recording->reservoirs[marks != 0];
    const uint64_t number = reservoir->offered++;
    const uint64_t place = number < reservoir->room
                               ? number
                               : (uint64_t)(erand48(recording->random) * (double)(number + 1));

    flows_note_passed(recording->flows, arrival);
    note_time(recording, frame, marks ? 0 : weight);
    if (place >= reservoir->room)
        return;

    struct kept_frame *kept = &reservoir->frames[place];

    *kept = (struct kept_frame){.size = xl_min(frame->size, KEPT_BYTES),
                                .wire_size = frame->wire_size,
                                .weight = weight,
                                .marks = marks};
    memcpy(kept->bytes, frame->bytes, kept->size);
}

static enum result record(const char *path, struct recording *recording)
{
    CLEANUP(capture_close) struct capture *capture = NULL;
    struct frame frame;

    TRY(capture_open(path, NULL, &capture));
    for (enum capture_step step; (step = capture_next(capture, &frame)) != CAPTURE_END;) {
        if (step == CAPTURE_BROKEN) {
            warning("%s", error_message());
            break;
        }
        if (step == CAPTURE_OUTGOING)
            flows_note_outgoing(recording->flows, &frame);
        else if (!frame.on_loopback)
            offer(recording, &frame);
    }
    return RESULT_OK;
}

static double seconds_of(const struct recording *recording)
{
    return (double)(recording->span_ms + 1) / 1000;
}

/* The real program reads the frames, as it does live. */
static enum result describe(struct sandbox *sandbox, const struct recording *recording,
                            const struct reservoir *reservoir, struct observations *observations)
{
    const size_t count = xl_min(reservoir->offered, reservoir->room);

    for (const struct kept_frame *kept = reservoir->frames; kept < reservoir->frames + count;
         kept++) {
        const struct probe_frame frame = {.bytes = kept->bytes,
                                          .size = kept->size,
                                          .wire_size = kept->wire_size,
                                          .describes = true};
        struct probe_result result;

        TRY(sandbox_run(sandbox, frame, &result));
        result.seen.sample.marks |= kept->marks;
        observations_add(observations, &result.seen.sample, policy_in_force(sandbox->limiter),
                         (double)kept->weight * (double)reservoir->offered / (double)count /
                             seconds_of(recording));
    }
    return RESULT_OK;
}

static enum result read_capture(struct sandbox *sandbox, const char *path, bool is_calm,
                                struct evidence *evidence)
{
    const size_t room = is_calm ? CALM_FRAMES : FLOOD_FRAMES;
    CLEANUP(recording_close)
    struct recording recording = {
        .reservoirs = {{allocate(room, sizeof(struct kept_frame)), room, 0},
                       {allocate(EXPECTED_FRAMES, sizeof(struct kept_frame)), EXPECTED_FRAMES, 0}},
        .flows = flows_new(geometry_new(1).seed),
    };

    TRY(record(path, &recording));
    for (size_t i = 0; i < ARRAY_SIZE(recording.reservoirs); i++)
        TRY(describe(sandbox, &recording, &recording.reservoirs[i],
                     is_calm ? &evidence->calm : &evidence->flood));
    if (is_calm)
        evidence->peak_factor =
            fmax(recording.peak * seconds_of(&recording) / fmax(recording.packets, 1), 1);
    else
        evidence->seconds = seconds_of(&recording);
    return RESULT_OK;
}

static double share_to(const struct observations *all, struct prefix address)
{
    size_t count = 0;

    for (size_t i = 0; i < all->count; i++)
        count += !prefix_order(all->items[i].fields.destination, address);
    return all->count ? (double)count / (double)all->count : 0;
}

/* An Ethernet capture shows no direction. The host is where much of both captures goes. */
static void leave_out_outgoing(struct evidence *evidence)
{
    enum {
        GUESSES = 32
    };
    struct observations *const both[] = {&evidence->flood, &evidence->calm};

    for (size_t guess = 0; guess < GUESSES && evidence->calm.count; guess++) {
        const struct prefix host =
            evidence->calm.items[guess * evidence->calm.count / GUESSES].fields.destination;

        if (share_to(&evidence->calm, host) < 0.1 || share_to(&evidence->flood, host) < 0.25)
            continue;
        for (size_t i = 0; i < ARRAY_SIZE(both); i++)
            for (size_t j = 0; j < both[i]->count; j++)
                if (!prefix_order(both[i]->items[j].fields.source, host) &&
                    prefix_order(both[i]->items[j].fields.destination, host))
                    both[i]->items[j].rate = 0;
    }
    for (size_t i = 0; i < ARRAY_SIZE(both); i++)
        observations_sweep(both[i]);
}

enum result evidence_from_captures(struct sandbox *sandbox, const char *flood_path,
                                   const char *calm_path, struct evidence **made)
{
    struct evidence *evidence = *made = allocate(1, sizeof(*evidence));

    TRY(read_capture(sandbox, flood_path, false, evidence));
    TRY(read_capture(sandbox, calm_path, true, evidence));
    evidence->rose_abruptly = true;
    evidence->lifelines = lifelines_find(false);
    leave_out_outgoing(evidence);
    evidence_sort_out(evidence);
    return RESULT_OK;
}
