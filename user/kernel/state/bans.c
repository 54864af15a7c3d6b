#include "kernel/state/bans.h"

#include <string.h>

#include "kernel/compile/compiled.h"
#include "kernel/load/snapshot.h"
#include "kernel/state/hand_bans.h"
#include "kernel/state/ledger.h"
#include "util/memory.h"
#include "util/text.h"

static bool is_in_force(const struct xl_entry *entry, struct subject subject, uint64_t now_ms)
{
    return entry->ban.end_ms > now_ms && entry->ban.prefix_length == subject.length;
}

struct choice {
    ban_filter is_wanted; /* NULL for all */
    void *state;
    struct bans *bans;
};

static void offer(const struct choice *choice, const struct ban *ban)
{
    if (!choice->is_wanted || choice->is_wanted(ban, choice->state))
        APPEND(choice->bans->items, choice->bans->count, *ban);
}

static void add_rule_bans(const struct limiter *limiter, const struct xl_policy *compiled,
                          const struct choice *choice)
{
    const struct slots slots = ledger_slots(limiter, XL_TABLE_BANS);
    const uint64_t now_ms = limiter_now_ms(limiter);

    for (uint32_t slot = slots.first; slot < slots.end; slot++) {
        if (!ledger_is_used(limiter, slot))
            continue;

        const struct xl_entry entry = ledger_read(limiter, slot);
        const struct xl_rule *rule = rule_with_id(compiled, entry.owner >> XL_KEY_ID_SHIFT);

        if (!rule || !(compiled->banning & rule_bit(compiled, rule)))
            continue;

        const struct ban ban = {
            .subject = subject_of_entry(rule, &entry),
            .end_ms = entry.ban.end_ms,
            .start_utc_ms = entry.ban.start_utc_ms,
            .rule = rule,
            .slot = slot,
            .covers_all = compiled->banning_all & rule_bit(compiled, rule),
            .shared = rule->sharing != XL_LOCAL,
        };

        if (is_in_force(&entry, ban.subject, now_ms))
            offer(choice, &ban);
    }
}

static int compare_bans(const void *a, const void *b)
{
    const struct ban *left = a, *right = b;
    const int order = subject_compare(&left->subject, &right->subject);

    return order ? order : (left->end_ms < right->end_ms) - (left->end_ms > right->end_ms);
}

static void sort_bans(struct bans *bans)
{
    if (bans->count)
        qsort(bans->items, bans->count, sizeof(*bans->items), compare_bans);
}

static void add_hand_ban(const struct hold *hold, void *choice)
{
    struct ban ban = {
        .subject = subject_of_prefix(hold->prefix),
        .end_ms = hold->terms.end_ms,
        .start_utc_ms = hold->terms.start_utc_ms,
        .covers_all = true,
        .shared = hold->terms.flags & XL_BAN_SHARED,
        .target = hold->target,
    };

    text_copy(ban.reason, sizeof(ban.reason), hold->terms.reason);
    text_copy(ban.holder, sizeof(ban.holder), hold->holder);
    offer(choice, &ban);
}

enum result bans_select(const struct limiter *limiter, const struct xl_policy *compiled,
                        ban_filter is_wanted, void *state, struct bans *bans)
{
    struct choice choice = {is_wanted, state, bans};

    *bans = (struct bans){0};
    TRY(hand_bans_visit(limiter, add_hand_ban, &choice));
    add_rule_bans(limiter, compiled, &choice);
    sort_bans(bans);
    return RESULT_OK;
}

static bool overlaps(const struct ban *ban, void *range)
{
    return ban->subject.kind != XL_KEY_API &&
           range_overlaps(*(const struct range *)range, prefix_range(subject_prefix(ban->subject)));
}

enum result bans_overlapping(const struct limiter *limiter, struct prefix prefix, struct bans *bans)
{
    struct range range = prefix_range(prefix);
    struct choice choice = {overlaps, &range, bans};

    *bans = (struct bans){0};
    TRY(hand_bans_visit_near(limiter, prefix, add_hand_ban, &choice));
    add_rule_bans(limiter, policy_in_force(limiter), &choice);
    sort_bans(bans);
    return RESULT_OK;
}

enum result bans_read(const struct limiter *limiter, const struct xl_policy *compiled,
                      struct bans *bans)
{
    return bans_select(limiter, compiled, NULL, NULL, bans);
}

struct tally {
    const struct xl_rule *rule;
    size_t count;
};

static bool tally_ban(const struct ban *ban, void *state)
{
    struct tally *tally = state;

    tally->count += ban->rule == tally->rule;
    return false;
}

size_t rule_ban_count(const struct limiter *limiter, const struct xl_policy *compiled,
                      const struct xl_rule *rule)
{
    struct tally tally = {rule, 0};

    add_rule_bans(limiter, compiled, &(struct choice){tally_ban, &tally, &(struct bans){0}});
    return tally.count;
}

void bans_free(struct bans *bans)
{
    free(bans->items);
    *bans = (struct bans){0};
}

uint64_t rule_ban_end(const struct limiter *limiter, const struct xl_rule *rule,
                      struct subject subject, uint64_t now_ms)
{
    const uint32_t slot = ledger_find(limiter, XL_TABLE_BANS, rule->id, subject);

    if (slot == XL_NO_SLOT)
        return 0;

    const struct xl_entry entry = ledger_read(limiter, slot);

    return is_in_force(&entry, subject, now_ms) ? entry.ban.end_ms : 0;
}

bool rule_ban_knock(const struct limiter *limiter, const struct xl_rule *rule,
                    struct subject subject, uint64_t now_ms)
{
    const uint32_t slot = limiter->control->rule_bans_end_ms[rule->slot] > now_ms
                              ? ledger_find(limiter, XL_TABLE_BANS, rule->id, subject)
                              : XL_NO_SLOT;

    if (slot == XL_NO_SLOT)
        return false;

    const struct xl_entry entry = ledger_read(limiter, slot);

    if (!is_in_force(&entry, subject, now_ms))
        return false;
    ledger_set_priority(limiter, slot, XL_WORTH_REFUSED, entry.ban.end_ms);
    return true;
}

void rule_ban_announce(const struct limiter *limiter, const struct xl_rule *rule,
                       struct subject subject)
{
    const uint32_t slot = ledger_find(limiter, XL_TABLE_BANS, rule->id, subject);

    if (slot != XL_NO_SLOT)
        __atomic_fetch_add(ledger_unsent(limiter, slot), 1, __ATOMIC_RELAXED);
}

/* Spares most prefixes that have no ban the system call. */
static bool may_be_banned(const struct limiter *limiter, struct prefix prefix)
{
    const uint32_t mark = xl_ban_mark(prefix.address.high, prefix.address.low, prefix.length);

    return limiter->control->hand_ban_marks[mark / 64] >> mark % 64 & 1;
}

uint64_t hand_ban_end(const struct limiter *limiter, struct prefix address, uint64_t now_ms)
{
    const __u64 *lengths = limiter->control->hand_ban_lengths[address.family];
    struct xl_hand_ban terms;
    uint64_t end_ms = 0;

    if (limiter->control->hand_bans_end_ms <= now_ms)
        return 0;
    for (unsigned length = 0; length <= address.length; length++)
        if ((lengths[length / 64] >> length % 64 & 1) &&
            may_be_banned(limiter, prefix_widen(address, length)) &&
            ban_table_find(limiter, prefix_widen(address, length), &terms))
            end_ms = xl_max(end_ms, terms.end_ms);
    return end_ms > now_ms ? end_ms : 0;
}

enum result bans_announce_lift(const struct limiter *limiter, struct prefix prefix)
{
    struct hand_ban word = {
        .prefix = prefix,
        .terms = {.start_utc_ms = limiter_utc_ms(limiter), .flags = XL_BAN_SHARED | XL_BAN_UNSENT},
    };

    return hand_bans_put(limiter, &(struct hand_bans){&word, 1});
}

enum result bans_lift(const struct limiter *limiter, const struct bans *bans)
{
    CLEANUP(holds_free) struct holds ended = {0};
    size_t last_word = SIZE_MAX; /* one stands for all the bans on a subject, but for holds */

    for (size_t i = 0; i < bans->count; i++) {
        const struct ban *ban = &bans->items[i];
        struct hold word = hold_of_owner(
            subject_prefix(ban->subject),
            (struct xl_hand_ban){.start_utc_ms = limiter_utc_ms(limiter),
                                 .flags = ban->shared ? XL_BAN_SHARED | XL_BAN_UNSENT : 0});

        if (i && subject_compare(&ban->subject, &ban[-1].subject))
            last_word = SIZE_MAX;
        if (ban->rule)
            ledger_forget(limiter, ban->slot);
        if (*ban->holder) {
            word.target = ban->target;
            text_copy(word.holder, sizeof(word.holder), ban->holder);
            APPEND(ended.items, ended.count, word);
        } else if (last_word != SIZE_MAX) {
            ended.items[last_word].terms.flags |= word.terms.flags;
        } else if (!ban->rule || ban->shared) {
            last_word = ended.count;
            APPEND(ended.items, ended.count, word);
        }
    }
    return hand_bans_lift(limiter, &ended);
}

bool rule_can_keep_ban(const struct xl_rule *rule, struct subject subject)
{
    return !rule->per_total && !rule->per_destination &&
           (subject.kind != XL_KEY_API || rule->per_key) &&
           subject_key_length(rule, subject) == subject.length;
}

bool ban_outlives_rule(const struct ban *ban)
{
    return ban->covers_all && ban->subject.kind != XL_KEY_API;
}

static int compare_ages(const void *a, const void *b)
{
    const struct hand_ban *left = a, *right = b;

    return (left->terms.start_utc_ms > right->terms.start_utc_ms) -
           (left->terms.start_utc_ms < right->terms.start_utc_ms);
}

/* A full table must not keep a rule from being removed. The newest bans go, as in the ledger. */
static enum result adopt_what_fits(const struct limiter *limiter, struct hand_bans *orphans)
{
    CLEANUP(hand_bans_free) struct hand_bans present = {0};

    TRY(hand_bans_sweep(limiter));
    TRY(ban_table_read(limiter, &present));

    const size_t room = XL_MAX_HAND_BANS - present.count;

    if (orphans->count > room) {
        warning("the table of bans by hand is full, so %zu bans end with their rule",
                orphans->count - room);
        qsort(orphans->items, orphans->count, sizeof(*orphans->items), compare_ages);
        orphans->count = room;
    }
    return hand_bans_put(limiter, orphans);
}

enum result bans_adopt(const struct limiter *limiter, struct bans *orphans)
{
    CLEANUP(hand_bans_free) struct hand_bans adopted = {0};

    sort_bans(orphans);
    for (size_t i = 0; i < orphans->count; i++) {
        const struct ban *ban = &orphans->items[i];
        struct hand_ban orphan = {.prefix = subject_prefix(ban->subject)};

        /* Of several bans on one subject, the longest comes first. */
        if (i && !subject_compare(&ban->subject, &ban[-1].subject))
            continue;
        if (hand_ban_find(limiter, orphan.prefix, &orphan.terms) &&
            orphan.terms.end_ms >= ban->end_ms)
            continue;
        orphan.terms =
            (struct xl_hand_ban){.end_ms = ban->end_ms, .start_utc_ms = ban->start_utc_ms};
        snprintf(orphan.terms.reason, sizeof(orphan.terms.reason), "by the former rule %s",
                 ban->rule->name);
        APPEND(adopted.items, adopted.count, orphan);
    }
    return adopted.count ? adopt_what_fits(limiter, &adopted) : RESULT_OK;
}

enum result bans_adopt_orphans(const struct limiter *limiter, const struct xl_policy *previous,
                               const struct xl_policy *next)
{
    CLEANUP(bans_free) struct bans bans = {0};
    size_t kept = 0;

    add_rule_bans(limiter, previous, &(struct choice){.bans = &bans});
    for (size_t i = 0; i < bans.count; i++) {
        const struct ban *ban = &bans.items[i];
        const struct xl_rule *heir = rule_with_id(next, ban->rule->id);

        if (ban_outlives_rule(ban) && !(heir && rule_can_keep_ban(heir, ban->subject)))
            bans.items[kept++] = *ban;
    }
    bans.count = kept;
    return bans_adopt(limiter, &bans);
}
