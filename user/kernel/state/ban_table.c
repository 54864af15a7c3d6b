#include "kernel/state/ban_table.h"

#include <bpf/bpf.h>

#include "kernel/state/dump.h"
#include "util/memory.h"

/* What a packet reads to know which lookups are worth making. */
struct summary {
    uint64_t end_ms;
    uint64_t lengths[XL_FAMILIES][XL_BAN_LENGTH_WORDS];
    uint64_t marks[XL_BAN_MARKS / 64];
};

static struct xl_hand_ban_key key_of(struct prefix prefix)
{
    return (struct xl_hand_ban_key){prefix.address, prefix.family, prefix.length};
}

static void add_ban(const void *stored_key, const void *value, void *state)
{
    const struct xl_hand_ban_key *key = stored_key;
    struct hand_bans *bans = state;
    const struct hand_ban ban = {{key->address, key->family, key->prefix_length},
                                 *(const struct xl_hand_ban *)value};

    APPEND(bans->items, bans->count, ban);
}

enum result ban_table_read(const struct limiter *limiter, struct hand_bans *bans)
{
    *bans = (struct hand_bans){0};
    return dump_map(limiter->maps[MAP_BANS], sizeof(struct xl_hand_ban_key),
                    sizeof(struct xl_hand_ban), add_ban, bans);
}

void hand_bans_free(struct hand_bans *bans)
{
    free(bans->items);
    *bans = (struct hand_bans){0};
}

bool ban_table_find(const struct limiter *limiter, struct prefix prefix, struct xl_hand_ban *terms)
{
    const struct xl_hand_ban_key key = key_of(prefix);

    return bpf_map_lookup_elem(limiter->maps[MAP_BANS], &key, terms) == 0;
}

static void widen(struct summary *summary, const struct hand_ban *ban)
{
    const struct prefix prefix = ban->prefix;
    const uint32_t mark = xl_ban_mark(prefix.address.high, prefix.address.low, prefix.length);

    if (!ban->terms.end_ms)
        return;
    summary->end_ms = xl_max(summary->end_ms, ban->terms.end_ms);
    summary->lengths[prefix.family][prefix.length / 64] |= 1ULL << prefix.length % 64;
    summary->marks[mark / 64] |= 1ULL << mark % 64;
}

/* Word by word, each of which covers the bans in force both before and after. */
static void publish(const struct limiter *limiter, const struct summary *summary)
{
    struct xl_control *control = limiter->control;

    for (size_t family = 0; family < XL_FAMILIES; family++)
        for (size_t word = 0; word < XL_BAN_LENGTH_WORDS; word++)
            __atomic_store_n(&control->hand_ban_lengths[family][word],
                             summary->lengths[family][word], __ATOMIC_RELEASE);
    for (size_t word = 0; word < ARRAY_SIZE(summary->marks); word++)
        __atomic_store_n(&control->hand_ban_marks[word], summary->marks[word], __ATOMIC_RELEASE);
    __atomic_store_n(&control->hand_bans_end_ms, summary->end_ms, __ATOMIC_RELEASE);
}

/* Word that a shared ban was lifted stays until it has been sent. */
static enum result sweep(const struct limiter *limiter, struct summary *summary, size_t *kept)
{
    CLEANUP(hand_bans_free) struct hand_bans bans = {0};
    const uint64_t now_ms = limiter_now_ms(limiter);

    TRY(ban_table_read(limiter, &bans));
    for (size_t i = 0; i < bans.count; i++) {
        const struct hand_ban *ban = &bans.items[i];
        const struct xl_hand_ban_key key = key_of(ban->prefix);

        if (ban->terms.end_ms > now_ms ||
            (!ban->terms.end_ms && (ban->terms.flags & XL_BAN_UNSENT))) {
            widen(summary, ban);
            ++*kept;
        } else {
            bpf_map_delete_elem(limiter->maps[MAP_BANS], &key);
        }
    }
    return RESULT_OK;
}

enum result ban_table_put(const struct limiter *limiter, const struct hand_bans *bans)
{
    AUTO_FREE struct summary *summary = allocate(1, sizeof(*summary));
    struct xl_hand_ban terms;
    size_t total = 0;

    TRY(sweep(limiter, summary, &total));
    for (size_t i = 0; i < bans->count && total <= XL_MAX_HAND_BANS; i++) {
        total += !ban_table_find(limiter, bans->items[i].prefix, &terms);
        widen(summary, &bans->items[i]);
    }
    if (total > XL_MAX_HAND_BANS)
        return FAIL("the table of bans is full: it holds %d; lift some with 'xdplimit unban', or "
                    "keep long lists in 'deny file PATH'",
                    XL_MAX_HAND_BANS);
    publish(limiter, summary);

    enum result result = RESULT_OK;

    for (size_t i = 0; i < bans->count && result == RESULT_OK; i++) {
        const struct xl_hand_ban_key key = key_of(bans->items[i].prefix);

        if (bpf_map_update_elem(limiter->maps[MAP_BANS], &key, &bans->items[i].terms, BPF_ANY))
            result = FAIL("cannot store a ban: %m");
    }
    __atomic_fetch_add(&limiter->control->hand_bans_serial, bans->count > 0, __ATOMIC_RELEASE);
    return result;
}
