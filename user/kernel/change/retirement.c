#include "kernel/change/retirement.h"

#include "kernel/compile/compiled.h"
#include "kernel/state/ledger.h"
#include "util/memory.h"

void retirement_begin(const struct limiter *limiter, const struct xl_policy *previous,
                      const struct xl_policy *next, struct retirement *retirement)
{
    *retirement = (struct retirement){limiter, previous, .rules = 0};
    for (size_t number = 0; number < previous->rule_count; number++) {
        const struct xl_rule *rule = &previous->rules[number];

        if (rule_is_durable(rule) && rule_holds_budget(previous, rule) &&
            !rule_with_ledger_id(next, rule->ledger_id))
            retirement->rules |= 1ULL << number;
    }
}

static bool is_under(const struct xl_entry *entry, const struct xl_rule *rule)
{
    return entry->owner >> XL_KEY_ID_SHIFT == rule->ledger_id;
}

void retirement_visit(const struct retirement *retirement, const struct xl_rule *rule,
                      record_visitor visit, void *state)
{
    const struct limiter *limiter = retirement->limiter;
    const struct xl_entry total = ledger_read(limiter, ledger_total_slot(rule));
    struct record record;

    if (is_under(&total, rule) &&
        record_of_entry(retirement->previous, XL_TABLE_REQUESTS, &total, &record))
        visit(&record, state);
    for (enum xl_table table = XL_TABLE_REQUESTS; table <= XL_TABLE_API_KEYS; table++) {
        const struct slots slots = ledger_slots(limiter, table);

        for (uint32_t slot = slots.first; slot < slots.end; slot++) {
            if (!ledger_is_used(limiter, slot) || !is_under(ledger_entry(limiter, slot), rule))
                continue;

            const struct xl_entry entry = ledger_read(limiter, slot);

            if (is_under(&entry, rule) &&
                record_of_entry(retirement->previous, table, &entry, &record))
                visit(&record, state);
        }
    }
}

struct writing {
    struct store store;
    struct sheet sheet;
    struct page page;
    uint32_t number;
    enum result result;
};

static void add_record(const struct record *record, void *state)
{
    struct writing *writing = state;

    writing->result = writing->result
                          ?: page_append(&writing->store, &writing->sheet, &writing->number,
                                         &writing->page, record);
}

/* Even an empty sheet is written: it overrules the daemon's last, which may predate an unban. */
static enum result store_rules(const struct retirement *retirement, struct writing *writing)
{
    for (uint64_t left = retirement->rules; left; left &= left - 1) {
        const struct xl_rule *rule = &retirement->previous->rules[__builtin_ctzll(left)];

        writing->sheet = sheet_of(retirement->limiter, retirement->previous, rule, false);
        TRY(sheet_renew(&writing->store, &writing->sheet));
        retirement_visit(retirement, rule, add_record, writing);
        TRY(writing->result);
        TRY(page_put(&writing->store, &writing->sheet, writing->number, &writing->page));
    }
    return store_commit(&writing->store, retirement->limiter);
}

void retirement_store(const struct retirement *retirement)
{
    AUTO_FREE char *path = store_path_for_quotas(retirement->limiter);
    struct writing writing = {0};

    if (path && retirement->rules &&
        (store_begin_writing(path, &writing.store) ?: store_rules(retirement, &writing)))
        warning("rules that have gone can come back only with what the daemon last stored: %s",
                error_message());
    store_close(&writing.store);
}
