/* What each source of a capture sent, and its busiest second, in bounded memory. */
#pragma once

#include "kernel/state/subject.h"

enum {
    SENDERS_SURE_TO_FIT = 262144
};

struct volume {
    uint64_t packets;
    uint64_t bytes;
    uint64_t connections;
};

struct sender {
    struct subject subject;
    uint64_t passed;
    uint64_t dropped;
    uint64_t observed; /* of those that passed */
    uint64_t bytes;
    uint64_t refusers;  /* a bit for each rule that refused it, or would have */
    uint32_t reasons;   /* a bit for each enum xl_reason that no rule accounts for */
    struct volume peak; /* each the most in any span of one second */

    struct volume recent; /* in the last second */
    uint64_t first_note;  /* earlier notes are of a sender that had this place before */
    uint64_t last_note;
};

/* What one sender sent in one millisecond. */
struct note {
    uint32_t place;
    uint32_t at_ms; /* the low bits */
    uint32_t packets;
    uint32_t connections;
    uint64_t bytes;
};

struct senders {
    struct xl_seed seed;
    struct sender *places;
    size_t count;
    struct note *notes; /* a ring of those from the last second */
    uint64_t oldest_note;
    uint64_t next_note;
    uint64_t now_ms;
    uint64_t forgotten; /* senders that made way for others: always the lightest around */
    bool peaks_cut;     /* the ring held less than a second at times */
};

void senders_open(struct senders *senders, struct xl_seed seed);
void senders_close(struct senders *senders);

/* Counts a packet's size and time; the caller counts its fate at once. Time must not step back. */
struct sender *senders_add(struct senders *senders, struct subject subject, uint64_t now_ms,
                           uint32_t bytes, bool opens_connection);

/* Ends the counting: places[0] to places[count - 1] are then the most refused, then the busiest. */
void senders_rank(struct senders *senders);
