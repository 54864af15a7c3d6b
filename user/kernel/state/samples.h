/* Reading the samples that the programs take. It needs no lock. */
#pragma once

#include "kernel/load/limiter.h"

struct samples {
    struct xl_sample *items;
    size_t count;
};

/* How far a reader has come in each ring. Zeroed, it stands before all that they hold. */
struct sample_cursor {
    uint64_t next[XL_STREAMS];
};

struct sample_cursor samples_end(const struct limiter *limiter);

/* Those after the cursor and not before `since_utc_us`, in order of time. Moves the cursor. */
struct samples samples_read(const struct limiter *limiter, struct sample_cursor *cursor,
                            uint64_t since_utc_us);

/* Of the last `span_ms`. */
struct samples samples_recent(const struct limiter *limiter, uint64_t span_ms);

/* All that the bands hold, in order of time. */
struct samples samples_calm(const struct limiter *limiter);

/* How many samples of its ring one from a band stands for. */
double calm_sample_share(const struct limiter *limiter, const struct xl_sample *sample);

void samples_free(struct samples *samples);

/* Once no program takes any. */
void samples_erase(const struct limiter *limiter);

/* `serve` notes that it looks for floods, several times a second. */
void defence_note_running(const struct limiter *limiter);
bool defence_is_running(const struct limiter *limiter);

/* Fails, with the remedy, if sampling is off. */
enum result samples_check(const struct xl_policy *compiled);

static inline uint64_t sample_weight(const struct xl_sample *sample)
{
    return (uint64_t)sample->segments << sample->weight_shift;
}

static inline bool sample_is_expected(const struct xl_sample *sample)
{
    return sample->marks & (XL_SAMPLE_REPLY | XL_SAMPLE_CONNECTED | XL_SAMPLE_ALLOWED);
}
