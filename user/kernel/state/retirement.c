#include "kernel/state/retirement.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "kernel/compile/compile.h"
#include "kernel/state/ledger.h"
#include "util/memory.h"

char *waiting_path(const char *folder, const struct journal_origin *origin)
{
    return format_text("%s/%s@%" PRIu64 "-%" PRIu32 WAITING_SUFFIX, folder,
                       rule_of_backup(&origin->rule).name, origin->loaded_utc_ms,
                       origin->ledger_id);
}

void retirement_begin(const struct limiter *limiter, const struct xl_policy *previous,
                      const struct xl_policy *next, struct retirement *retirement)
{
    *retirement = (struct retirement){limiter, previous, .rules = 0};
    for (size_t number = 0; number < previous->rule_count; number++) {
        const struct xl_rule *rule = &previous->rules[number];

        if (!rule_is_durable(rule) || rule_with_ledger_id(next, rule->ledger_id))
            continue;
        retirement->rules |= 1ULL << number;
        retirement->totals[number] = ledger_read(limiter, rule->slot);
    }
}

static bool is_under(const struct xl_entry *entry, const struct xl_rule *rule)
{
    return entry->owner >> XL_KEY_ID_SHIFT == rule->ledger_id;
}

static struct xl_entry total_of(const struct retirement *retirement, const struct xl_rule *rule)
{
    const struct xl_entry present = ledger_read(retirement->limiter, rule->slot);

    return is_under(&present, rule) ? present
                                    : retirement->totals[rule - retirement->previous->rules];
}

void retirement_visit(const struct retirement *retirement, const struct xl_rule *rule,
                      record_visitor visit, void *state)
{
    const struct limiter *limiter = retirement->limiter;
    const struct xl_entry total = total_of(retirement, rule);
    struct record record;

    if (is_under(&total, rule) &&
        record_of_entry(retirement->previous, XL_TABLE_REQUESTS, &total, &record))
        visit(rule->slot, &record, state);
    for (enum xl_table table = XL_TABLE_REQUESTS; table <= XL_TABLE_API_KEYS; table++) {
        const struct slots slots = ledger_slots(limiter, table);

        for (uint32_t slot = slots.first; slot < slots.end; slot++) {
            if (!ledger_is_used(limiter, slot) || !is_under(ledger_entry(limiter, slot), rule))
                continue;

            const struct xl_entry entry = ledger_read(limiter, slot);

            if (is_under(&entry, rule) &&
                record_of_entry(retirement->previous, table, &entry, &record))
                visit(slot, &record, state);
        }
    }
}

static void add_record(uint32_t slot, const struct record *record, void *writer)
{
    journal_add(writer, slot, record);
}

/* Even an empty one is written: it overrules the daemon's last, which may predate an unban. */
static enum result store_rule(const struct retirement *retirement, const struct xl_rule *rule,
                              const char *folder)
{
    const struct journal_origin origin =
        journal_origin_of(retirement->limiter, retirement->previous, rule);
    AUTO_FREE char *path = waiting_path(folder, &origin);
    CLEANUP(journal_writer_close)
    struct journal_writer writer = journal_writer_of(path, retirement->limiter, origin);

    mkdir(folder, S_IRWXU);
    TRY(journal_begin_anew(&writer));
    retirement_visit(retirement, rule, add_record, &writer);
    TRY(journal_commit(&writer, origin.cluster_place));

    AUTO_CLOSE const int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 || fsync(fd) ? FAIL("cannot write %s: %m", folder) : RESULT_OK;
}

void retirement_store(const struct retirement *retirement)
{
    AUTO_FREE char *state_dir = limiter_state_dir(retirement->limiter);
    AUTO_FREE char *folder = state_dir ? journal_folder(state_dir) : NULL;

    for (uint64_t left = retirement->rules; folder && left; left &= left - 1) {
        const struct xl_rule *rule = &retirement->previous->rules[__builtin_ctzll(left)];

        if (store_rule(retirement, rule, folder) != RESULT_OK)
            warning("rule '%s' can come back only with what the daemon last stored: %s", rule->name,
                    error_message());
    }
}
