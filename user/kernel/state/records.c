#include "kernel/state/records.h"

#include "kernel/load/asker.h"
#include "kernel/state/credits.h"
#include "kernel/state/ledger.h"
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
        return true;
    }
    record->kind = RECORD_BAN;
    record->ban.end_ms = entry->ban.end_ms;
    record->ban.start_utc_ms = entry->ban.start_utc_ms;
    return entry->ban.prefix_length == subject.length;
}

struct subject record_subject(const struct record *record)
{
    return (struct subject){record->address, record->key_kind, record->prefix_length};
}

/* A limit of 0 may be a slip or a pause, so what was spent before it runs out as under 1. */
static struct xl_limit limit_of(const struct record *record, const struct xl_rule *rule)
{
    struct xl_limit limit = rule->limit;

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

static enum result put_ban(const struct limiter *limiter, int asker, const struct record *record,
                           struct xl_exchange *exchange)
{
    exchange->ask.question = XL_ASK_RESTORE_BAN;
    exchange->ask.amount = end_shifted(record->ban.end_ms, limiter_now_ms(limiter), 0);
    exchange->restored.at_ms = record->ban.start_utc_ms;
    return exchange->ask.amount ? asker_exchange(asker, exchange) : RESULT_OK;
}

static struct xl_usage usage_in(const struct limiter *limiter, const struct xl_rule *rule,
                                const struct record *record)
{
    const uint32_t slot =
        ledger_find_budget(limiter, rule, record_subject(record), record->kind == RECORD_STRIKES);

    return slot == XL_NO_SLOT ? (struct xl_usage){0} : ledger_read(limiter, slot).usage;
}

enum result record_put_under(const struct limiter *limiter, int asker,
                             const struct snapshot *policy, const struct record *record,
                             const struct record *earlier)
{
    const struct xl_rule *rule = &policy->compiled->rules[record->rule];
    struct xl_exchange exchange = {.ask = ask_about(XL_ASK_RESTORE, record_subject(record), 0)};

    exchange.ask.generation = policy->generation;
    exchange.ask.rule = record->rule;
    if (record->kind == RECORD_BAN)
        return put_ban(limiter, asker, record, &exchange);
    if (record->kind == RECORD_CREDIT)
        return credit_put(limiter, asker, rule, record_subject(record),
                          (struct top_up){record->usage.spent, record->usage.at_ms});

    const struct xl_limit limit = limit_of(record, rule);
    const uint64_t now_ms = limiter_now_ms(limiter), utc_ms = limiter_utc_ms(limiter);
    struct xl_usage present = usage_in(limiter, rule, record);
    struct xl_usage known = earlier ? earlier->usage : present;
    const uint64_t owed_before = advance(&known, &limit, now_ms, utc_ms);

    /* Taken whole, spending keeps its times. That is right unless the key has spent here too. */
    exchange.known_spent = present.spent;
    if (advance(&present, &limit, now_ms, utc_ms) != owed_before)
        exchange.ask.question = XL_ASK_SPEND;
    exchange.restored = record->usage;
    exchange.ask.strikes = record->kind == RECORD_STRIKES;
    exchange.ask.amount =
        xl_excess(advance(&exchange.restored, &limit, now_ms, utc_ms), owed_before);

    /* A key that owes nothing is put too, so that the newcomers guard knows its source. */
    if (!exchange.ask.amount && (owed_before || exchange.ask.question == XL_ASK_SPEND))
        return RESULT_OK;
    for (;; exchange.ask.question = XL_ASK_SPEND) {
        TRY(asker_exchange(asker, &exchange));
        if (exchange.ask.amount <= UINT32_MAX || exchange.answer.is_restored)
            return RESULT_OK;
        exchange.ask.amount -= UINT32_MAX;
    }
}

enum result record_put(const struct limiter *limiter, int asker, const struct record *record,
                       const struct record *earlier)
{
    const uint64_t generation = generation_in_force(limiter);

    return record_put_under(
        limiter, asker, &(struct snapshot){generation, .compiled = bank_of(limiter, generation)},
        record, earlier);
}
