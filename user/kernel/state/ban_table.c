#include "kernel/state/ban_table.h"

#include <bpf/bpf.h>
#include <string.h>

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

struct visit {
    hand_ban_visitor visit;
    void *state;
};

static void visit_stored(const void *stored_key, const void *value, void *state)
{
    const struct xl_hand_ban_key *key = stored_key;
    const struct visit *visit = state;
    const struct hand_ban ban = {{key->address, key->family, key->prefix_length},
                                 *(const struct xl_hand_ban *)value};

    visit->visit(&ban, visit->state);
}

enum result ban_table_visit(const struct limiter *limiter, hand_ban_visitor visit, void *state)
{
    return dump_map(limiter->maps[MAP_BANS], sizeof(struct xl_hand_ban_key),
                    sizeof(struct xl_hand_ban), visit_stored, &(struct visit){visit, state});
}

static void append(const struct hand_ban *ban, void *state)
{
    struct hand_bans *bans = state;

    APPEND(bans->items, bans->count, *ban);
}

enum result ban_table_read(const struct limiter *limiter, struct hand_bans *bans)
{
    *bans = (struct hand_bans){0};
    return ban_table_visit(limiter, append, bans);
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

struct sweep {
    int map;
    uint64_t now_ms;
    struct summary *summary;
    size_t kept;
};

/* Word that a shared ban was lifted stays until it has been sent. */
static bool is_worth_keeping(const struct hand_ban *ban, uint64_t now_ms)
{
    return ban->terms.end_ms > now_ms || (!ban->terms.end_ms && (ban->terms.flags & XL_BAN_UNSENT));
}

static void sweep_one(const struct hand_ban *ban, void *state)
{
    struct sweep *sweep = state;
    const struct xl_hand_ban_key key = key_of(ban->prefix);

    if (is_worth_keeping(ban, sweep->now_ms)) {
        widen(sweep->summary, ban);
        sweep->kept++;
    } else {
        bpf_map_delete_elem(sweep->map, &key);
    }
}

static enum result store(const struct limiter *limiter, const struct hand_bans *bans)
{
    enum result result = RESULT_OK;

    for (size_t i = 0; i < bans->count && result == RESULT_OK; i++) {
        const struct xl_hand_ban_key key = key_of(bans->items[i].prefix);

        if (!is_worth_keeping(&bans->items[i], 0))
            bpf_map_delete_elem(limiter->maps[MAP_BANS], &key);
        else if (bpf_map_update_elem(limiter->maps[MAP_BANS], &key, &bans->items[i].terms, BPF_ANY))
            result = FAIL("cannot store a ban: %m");
    }
    __atomic_fetch_add(&limiter->control->hand_bans_serial, bans->count > 0, __ATOMIC_RELEASE);
    return result;
}

enum result ban_table_put(const struct limiter *limiter, const struct hand_bans *bans)
{
    AUTO_FREE struct summary *summary = allocate(1, sizeof(*summary));
    struct xl_hand_ban terms;
    struct sweep sweep = {limiter->maps[MAP_BANS], limiter_now_ms(limiter), summary, 0};

    TRY(ban_table_visit(limiter, sweep_one, &sweep));

    size_t total = sweep.kept;

    for (size_t i = 0; i < bans->count && total <= XL_MAX_HAND_BANS; i++) {
        total += !ban_table_find(limiter, bans->items[i].prefix, &terms);
        widen(summary, &bans->items[i]);
    }
    if (total > XL_MAX_HAND_BANS)
        return FAIL("the table of bans is full: it holds %d; lift some with 'xdplimit unban', or "
                    "keep long lists in 'deny file PATH'",
                    XL_MAX_HAND_BANS);
    publish(limiter, summary);
    return store(limiter, bans);
}

enum result ban_table_add(const struct limiter *limiter, const struct hand_bans *bans)
{
    const struct xl_control *control = limiter->control;
    AUTO_FREE struct summary *summary = allocate(1, sizeof(*summary));

    summary->end_ms = control->hand_bans_end_ms;
    memcpy(summary->lengths, control->hand_ban_lengths, sizeof(summary->lengths));
    memcpy(summary->marks, control->hand_ban_marks, sizeof(summary->marks));
    for (size_t i = 0; i < bans->count; i++)
        widen(summary, &bans->items[i]);
    publish(limiter, summary);
    return store(limiter, bans);
}

bool ban_table_is_large(const struct limiter *limiter)
{
    return dump_is_long(limiter->maps[MAP_BANS], sizeof(struct xl_hand_ban_key),
                        sizeof(struct xl_hand_ban));
}

bool ban_table_may_have(const struct limiter *limiter, enum xl_family family, unsigned length)
{
    return limiter->control->hand_ban_lengths[family][length / 64] >> length % 64 & 1;
}
