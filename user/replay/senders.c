#include "replay/senders.h"

#include "util/memory.h"

enum {
    SECOND_MS = 1000,
    NOTES = 1 << 21,

    /* Placed as in the ledger: in the emptier of two sets, with a quarter to spare. */
    PLACES = SENDERS_SURE_TO_FIT + SENDERS_SURE_TO_FIT / 4,
    SETS = PLACES / XL_SET_SLOTS,
};

_Static_assert(SETS % XL_GROUP_SETS == 0, "xl_place_of() needs whole groups");

void senders_open(struct senders *senders, struct xl_seed seed)
{
    *senders = (struct senders){
        .seed = seed,
        .places = allocate(PLACES, sizeof(*senders->places)),
        .notes = allocate(NOTES, sizeof(*senders->notes)),
    };
}

void senders_close(struct senders *senders)
{
    free(senders->places);
    free(senders->notes);
    *senders = (struct senders){0};
}

static uint64_t packets_of(const struct sender *sender)
{
    return sender->passed + sender->dropped;
}

static bool is_lighter(const struct sender *a, const struct sender *b)
{
    return packets_of(a) != packets_of(b) ? packets_of(a) < packets_of(b)
                                          : a->last_note < b->last_note;
}

/* Sets fill from the front, and a place is never emptied. */
static struct sender *find_place(struct senders *senders, struct subject subject)
{
    const struct xl_place place = xl_place_of(
        xl_hash(&senders->seed, subject.address.high, subject.address.low, subject.kind), 0, SETS);
    struct sender *lightest = &senders->places[(size_t)place.set[0] * XL_SET_SLOTS];

    for (size_t way = 0; way < 2UL * XL_SET_SLOTS && packets_of(lightest); way++) {
        struct sender *sender =
            &senders->places[(size_t)place.set[way % 2] * XL_SET_SLOTS + way / 2];

        if (packets_of(sender) && subject_compare(&sender->subject, &subject) == 0)
            return sender;
        if (is_lighter(sender, lightest))
            lightest = sender;
    }
    senders->forgotten += packets_of(lightest) > 0;
    *lightest = (struct sender){.subject = subject, .first_note = senders->next_note};
    return lightest;
}

static void drop_oldest_note(struct senders *senders)
{
    const struct note *note = &senders->notes[senders->oldest_note % NOTES];
    struct sender *sender = &senders->places[note->place];

    if (senders->oldest_note++ < sender->first_note)
        return;
    sender->recent.packets -= note->packets;
    sender->recent.bytes -= note->bytes;
    sender->recent.connections -= note->connections;
}

static void advance(struct senders *senders, uint64_t now_ms)
{
    const bool all_are_old = now_ms - senders->now_ms >= SECOND_MS;

    while (senders->oldest_note < senders->next_note &&
           (all_are_old ||
            (uint32_t)now_ms - senders->notes[senders->oldest_note % NOTES].at_ms >= SECOND_MS))
        drop_oldest_note(senders);
    senders->now_ms = now_ms;
}

static struct note *open_note(struct senders *senders, struct sender *sender)
{
    struct note *note = &senders->notes[sender->last_note % NOTES];

    if (sender->recent.packets && note->at_ms == (uint32_t)senders->now_ms)
        return note;
    if (senders->next_note - senders->oldest_note == NOTES) {
        drop_oldest_note(senders);
        senders->peaks_cut = true;
    }
    sender->last_note = senders->next_note++;
    note = &senders->notes[sender->last_note % NOTES];
    *note = (struct note){.place = sender - senders->places, .at_ms = (uint32_t)senders->now_ms};
    return note;
}

struct sender *senders_add(struct senders *senders, struct subject subject, uint64_t now_ms,
                           uint32_t bytes, bool opens_connection)
{
    advance(senders, now_ms);

    struct sender *sender = find_place(senders, subject);
    struct note *note = open_note(senders, sender);

    note->packets++;
    note->bytes += bytes;
    note->connections += opens_connection;
    sender->bytes += bytes;
    sender->recent.packets++;
    sender->recent.bytes += bytes;
    sender->recent.connections += opens_connection;
    sender->peak.packets = xl_max(sender->peak.packets, sender->recent.packets);
    sender->peak.bytes = xl_max(sender->peak.bytes, sender->recent.bytes);
    sender->peak.connections = xl_max(sender->peak.connections, sender->recent.connections);
    return sender;
}

static int compare_ranks(const void *a, const void *b)
{
    const struct sender *left = a, *right = b;
    const int refused =
        descending(left->dropped, right->dropped) ?: descending(left->observed, right->observed);
    const int busy = descending(left->peak.packets, right->peak.packets)
                         ?: descending(left->passed, right->passed);

    return refused ?: busy ?: subject_compare(&left->subject, &right->subject);
}

void senders_rank(struct senders *senders)
{
    senders->count = 0;
    for (size_t place = 0; place < PLACES; place++)
        if (packets_of(&senders->places[place]))
            senders->places[senders->count++] = senders->places[place];
    qsort(senders->places, senders->count, sizeof(*senders->places), compare_ranks);
}
