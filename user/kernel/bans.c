#include "kernel/bans.h"

#include <string.h>

#include "kernel/compile.h"
#include "kernel/hand_bans.h"
#include "kernel/ledger.h"
#include "util/memory.h"
#include "util/text.h"

static bool is_in_force(const struct xl_entry *entry, struct subject subject, uint64_t now_ms)
{
    return entry->blocked_until_ms > now_ms && entry->revision == subject.length;
}

static void add_rule_bans(const struct limiter *limiter, const struct xl_policy *compiled,
                          struct bans *bans)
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
            .end_ms = entry.blocked_until_ms,
            .start_utc_ms = entry.usage.at_ms,
            .rule = rule,
            .slot = slot,
            .covers_all = compiled->banning_all & rule_bit(compiled, rule),
            .shared = rule->sharing != XL_LOCAL,
        };

        if (is_in_force(&entry, ban.subject, now_ms))
            APPEND(bans->items, bans->count, ban);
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

static void add_hand_ban(const struct hold *hold, struct bans *bans)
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
    APPEND(bans->items, bans->count, ban);
}

enum result bans_read(const struct limiter *limiter, const struct xl_policy *compiled,
                      struct bans *bans)
{
    CLEANUP(hand_bans_free) struct hand_bans by_hand = {0};
    CLEANUP(holds_free) struct holds held = {0};
    const uint64_t now_ms = limiter_now_ms(limiter);

    *bans = (struct bans){0};
    TRY(hand_bans_read(limiter, &by_hand));
    TRY(hand_bans_held(limiter, &held));
    for (size_t i = 0; i < by_hand.count; i++) {
        const struct hold own = hold_of_owner(by_hand.items[i].prefix, by_hand.items[i].terms);

        if (own.terms.end_ms > now_ms)
            add_hand_ban(&own, bans);
    }
    for (size_t i = 0; i < held.count; i++)
        add_hand_ban(&held.items[i], bans);
    add_rule_bans(limiter, compiled, bans);
    sort_bans(bans);
    return RESULT_OK;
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

    return is_in_force(&entry, subject, now_ms) ? entry.blocked_until_ms : 0;
}

uint64_t hand_ban_end(const struct limiter *limiter, struct prefix address, uint64_t now_ms)
{
    const __u64 *lengths = limiter->control->hand_ban_lengths[address.family];
    struct xl_hand_ban terms;
    uint64_t end_ms = 0;

    for (unsigned length = 0; length <= address.length; length++)
        if ((lengths[length / 64] >> length % 64 & 1) &&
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
    TRY(hand_bans_change(limiter, &ended));
    return hand_bans_sweep(limiter);
}

static bool is_orphaned(const struct ban *ban, const struct xl_policy *next)
{
    const struct xl_rule *heir = rule_with_id(next, ban->rule->id);

    return ban->covers_all && ban->subject.kind != XL_KEY_API &&
           (!heir || heir->per_total || heir->key_length[ban->subject.kind] != ban->subject.length);
}

enum result bans_adopt_orphans(const struct limiter *limiter, const struct xl_policy *previous,
                               const struct xl_policy *next)
{
    CLEANUP(bans_free) struct bans bans = {0};
    CLEANUP(hand_bans_free) struct hand_bans adopted = {0};
    const struct ban *last = NULL;

    add_rule_bans(limiter, previous, &bans);
    sort_bans(&bans);
    for (const struct ban *ban = bans.items; ban && ban < bans.items + bans.count; ban++) {
        struct hand_ban orphan = {.prefix = subject_prefix(ban->subject)};

        /* Of several bans on one subject, the longest comes first. */
        if (!is_orphaned(ban, next) || (last && !subject_compare(&ban->subject, &last->subject)))
            continue;
        last = ban;
        if (hand_ban_find(limiter, orphan.prefix, &orphan.terms) &&
            orphan.terms.end_ms >= ban->end_ms)
            continue;
        orphan.terms =
            (struct xl_hand_ban){.end_ms = ban->end_ms, .start_utc_ms = ban->start_utc_ms};
        snprintf(orphan.terms.reason, sizeof(orphan.terms.reason), "by the former rule %s",
                 ban->rule->name);
        APPEND(adopted.items, adopted.count, orphan);
    }
    return adopted.count ? hand_bans_put(limiter, &adopted) : RESULT_OK;
}
