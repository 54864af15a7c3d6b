#include "kernel/state/records.h"

#include "kernel/state/credits.h"
#include "kernel/state/imports.h"
#include "kernel/state/ledger.h"
#include "kernel/state/request_lock.h"
#include "xdplimit/algorithm.h"

bool record_of_entry(const struct xl_policy *compiled, enum xl_table table,
                     const struct xl_entry *entry, struct record *record)
{
    const struct xl_rule *rule = ledger_owner(compiled, table, entry);

    if (!rule || (entry->owner & XL_KEY_HANDSHAKES))
        return false;

    const struct subject subject = subject_of_entry(rule, entry);

    *record = (struct record){subject.address, subject.kind, subject.length,
                              .rule = rule - compiled->rules};
    if (table != XL_TABLE_BANS) {
        record->kind = entry->owner & XL_KEY_STRIKES ? RECORD_STRIKES : RECORD_BUDGET;
        if ((entry->owner & XL_KEY_KIND_MASK) == XL_KEY_CREDIT)
            record->kind = RECORD_CREDIT;
        record->usage = entry->usage;
        record->own_amount = subject.amount;
        return true;
    }
    record->kind = RECORD_BAN;
    record->ban.end_ms = entry->ban.end_ms;
    record->ban.start_utc_ms = entry->ban.start_utc_ms;
    return entry->ban.prefix_length == subject.length;
}

bool record_is_sound(const struct record *record)
{
    return record->kind < RECORD_KINDS && record->key_kind <= XL_KEY_API &&
           record->own_amount <= XL_MAX_AMOUNT &&
           record->prefix_length <=
               family_bits(record->key_kind == XL_KEY_IPV4 ? XL_IPV4 : XL_IPV6) &&
           (record->kind == RECORD_BAN ||
            (record->usage.slice_count <= XL_SLICES && record->usage.spent <= 2 * XL_MAX_AMOUNT));
}

struct subject record_subject(const struct record *record)
{
    return subject_with_amount(
        (struct subject){record->address, record->key_kind, .length = record->prefix_length},
        record->own_amount);
}

/* A limit of 0 may be a slip or a pause, so what was spent before it runs out as under 1. */
static struct xl_limit limit_of(const struct record *record, const struct xl_rule *rule)
{
    struct xl_limit limit =
        rule->varies ? subject_limit(rule, record_subject(record)) : rule->limit;

    if (record->kind == RECORD_STRIKES)
        return rule->strikes;
    if (!limit.amount && rule->unit == XL_REQUESTS)
        limit.amount = limit.capacity = 1;
    return limit;
}

/* Brings the usage up to the time, and returns all that it owes then, rounded up. */
static uint64_t advance(struct xl_usage *usage, const struct xl_limit *limit, uint64_t now_ms,
                        uint64_t utc_ms)
{
    struct xl_limit ample = *limit;

    /* What a bucket lacks beyond its size may be a credit's, which moves apart from it. */
    if (limit->algorithm == XL_BUCKET)
        ample.capacity = xl_max(limit->capacity, usage->spent + 1);
    if (!limit->amount)
        xl_usage_clear(usage);
    else
        xl_advance(usage, &ample, limit->algorithm == XL_FIXED ? utc_ms : now_ms);
    return usage->spent + (limit->algorithm == XL_BUCKET ? !!usage->spent_part : usage->debt);
}

bool record_shift(struct record *record, const struct xl_rule *rule, uint64_t then_ms,
                  uint64_t now_ms, uint64_t utc_ms)
{
    if (record->kind == RECORD_BAN) {
        record->ban.end_ms = end_shifted(record->ban.end_ms, then_ms, now_ms);
        return record->ban.end_ms;
    }
    if (record->kind == RECORD_CREDIT)
        return record->usage.at_ms > utc_ms;

    const struct xl_limit limit = limit_of(record, rule);
    const uint64_t shift_ms = limit.algorithm == XL_FIXED ? 0 : now_ms - then_ms;

    if (!advance(&record->usage, &limit, then_ms, utc_ms))
        return false;
    record->usage.at_ms += shift_ms;
    for (size_t i = 0; i < XL_SLICES; i++)
        record->usage.slices[i].last_ms += (uint32_t)shift_ms;
    return true;
}

static struct xl_usage usage_in(const struct limiter *limiter, const struct xl_rule *rule,
                                const struct record *record)
{
    const uint32_t slot =
        ledger_find_budget(limiter, rule, record_subject(record), record->kind == RECORD_STRIKES);

    return slot == XL_NO_SLOT ? (struct xl_usage){0} : ledger_read(limiter, slot).usage;
}

enum result record_put_under(const struct limiter *limiter, int importer,
                             const struct snapshot *policy, const struct record *record,
                             const struct record *earlier)
{
    const struct xl_rule *rule = &policy->compiled->rules[record->rule];
    struct xl_import import =
        import_of(XL_IMPORT_USAGE, policy->generation, record->rule, record_subject(record));

    if (record->kind == RECORD_BAN) {
        import.kind = XL_IMPORT_BAN;
        import.ban_end_ms = record->ban.end_ms;
        import.ban_start_utc_ms = record->ban.start_utc_ms;
        return import.ban_end_ms > limiter_now_ms(limiter) ? import_run(limiter, importer, &import)
                                                           : RESULT_OK;
    }
    if (record->kind == RECORD_CREDIT) {
        credit_put(limiter, rule, record_subject(record),
                   (struct top_up){record->usage.spent, record->usage.at_ms});
        return RESULT_OK;
    }

    const struct xl_limit limit = limit_of(record, rule);
    const uint64_t now_ms = request_clock_ms(limiter), utc_ms = limiter_utc_ms(limiter);
    struct xl_usage present = usage_in(limiter, rule, record);
    struct xl_usage known = earlier ? earlier->usage : present;
    const uint64_t owed_before = advance(&known, &limit, now_ms, utc_ms);

    /* Taken whole, spending keeps its times. That is right unless the key has spent here too. */
    import.known_spent = present.spent;
    if (advance(&present, &limit, now_ms, utc_ms) != owed_before)
        import.kind = XL_IMPORT_SPENDING;
    import.usage = record->usage;
    import.of_strikes = record->kind == RECORD_STRIKES;
    import.amount = xl_excess(advance(&import.usage, &limit, now_ms, utc_ms), owed_before);

    /* A key that owes nothing is put too, so that the newcomers guard knows its source. */
    if (!import.amount && (owed_before || import.kind == XL_IMPORT_SPENDING))
        return RESULT_OK;
    for (;; import.kind = XL_IMPORT_SPENDING) {
        TRY(import_run(limiter, importer, &import));
        if (import.amount <= UINT32_MAX || import.is_taken)
            return RESULT_OK;
        import.amount -= UINT32_MAX;
    }
}

enum result record_put(const struct limiter *limiter, int importer, const struct record *record,
                       const struct record *earlier)
{
    const uint64_t generation = generation_in_force(limiter);

    return record_put_under(
        limiter, importer, &(struct snapshot){generation, .compiled = bank_of(limiter, generation)},
        record, earlier);
}
