#include <string.h>

#include "kernel/load/key_room.h"
#include "kernel/load/snapshot.h"
#include "kernel/state/backup.h"
#include "kernel/state/backup_format.h"
#include "kernel/state/bans.h"
#include "kernel/state/hand_bans.h"
#include "kernel/state/imports.h"
#include "util/memory.h"
#include "util/text.h"

struct restoration {
    const struct limiter *limiter;
    const struct xl_policy *policy;
    int importer;
    uint64_t then_ms; /* what the backup's clock would read now */
    uint64_t now_ms;
    uint64_t utc_ms;
    struct backup_counts *counts;
    struct xl_rule former[XL_MAX_RULES]; /* the backup's rules */
    const struct xl_rule *heirs[XL_MAX_RULES];
    size_t left_out[XL_MAX_RULES];
    struct bans orphans;
    struct key_room room;
};

static enum result restore_hand_bans(const struct restoration *restoration,
                                     const struct backup *backup)
{
    CLEANUP(holds_free) struct holds present = {0};
    CLEANUP(holds_free) struct holds changes = {0};

    TRY(hand_bans_in_force(restoration->limiter, &present));
    holds_sort(&present);
    for (size_t i = 0; i < backup->header->hand_ban_count; i++) {
        const struct backup_hand_ban *stored = &backup->hand_bans[i];
        const struct prefix target = {stored->target, stored->family, stored->target_length};
        struct hold hold = {prefix_widen(target, stored->prefix_length), target, "", stored->terms};

        text_copy_printable(hold.holder, sizeof(hold.holder), stored->holder);
        text_copy_printable(hold.terms.reason, sizeof(hold.terms.reason), stored->terms.reason);
        hold.terms.end_ms =
            end_shifted(hold.terms.end_ms, restoration->then_ms, restoration->now_ms);

        const struct hold *same =
            present.count ? bsearch(&hold, present.items, present.count, sizeof(hold), hold_compare)
                          : NULL;

        restoration->counts->bans += hold.terms.end_ms > 0;
        if (hold.terms.end_ms > (same ? same->terms.end_ms : 0))
            APPEND(changes.items, changes.count, hold);
    }
    return hand_bans_change(restoration->limiter, &changes);
}

struct xl_rule rule_of_backup(const struct backup_rule *stored)
{
    struct xl_rule rule = {
        .key_length = {stored->key_length[XL_IPV4], stored->key_length[XL_IPV6]},
        .unit = stored->unit,
        .per_total = stored->per_total,
        .limit = {.period_ms = stored->period_ms, .algorithm = stored->algorithm},
        .per_key = stored->per_key,
        .per_destination = stored->per_destination,
        .leaky = stored->leaky,
    };

    text_copy_printable(rule.name, sizeof(rule.name), stored->name);
    return rule;
}

/* As a change of policy would: a ban on all traffic that its rule cannot keep becomes one by hand.
 */
static enum result restore_ban(struct restoration *restoration, const struct backup_rule *stored,
                               struct record record)
{
    const struct xl_rule *heir = restoration->heirs[record.rule];
    const struct ban ban = {
        .subject = record_subject(&record),
        .end_ms = end_shifted(record.ban.end_ms, restoration->then_ms, restoration->now_ms),
        .start_utc_ms = record.ban.start_utc_ms,
        .rule = &restoration->former[record.rule],
        .covers_all = stored->bans_all,
    };
    const bool is_kept = heir &&
                         (restoration->policy->banning & rule_bit(restoration->policy, heir)) &&
                         rule_can_keep_ban(heir, ban.subject);

    if (!ban.end_ms)
        return RESULT_OK;
    if (!is_kept && !ban_outlives_rule(&ban)) {
        restoration->left_out[record.rule]++;
        return RESULT_OK;
    }
    restoration->counts->bans++;
    if (!is_kept) {
        APPEND(restoration->orphans.items, restoration->orphans.count, ban);
        return RESULT_OK;
    }
    record.rule = heir - restoration->policy->rules;
    record.ban.end_ms = ban.end_ms;
    return record_put(restoration->limiter, restoration->importer, &record, NULL);
}

static enum result restore_usage(struct restoration *restoration, struct record record)
{
    const struct xl_rule *heir = restoration->heirs[record.rule];

    if (!heir || !rules_count_alike(heir, &restoration->former[record.rule])) {
        restoration->left_out[record.rule] += record.kind == RECORD_BUDGET;
        return RESULT_OK;
    }
    if (!record_shift(&record, heir, restoration->then_ms, restoration->now_ms,
                      restoration->utc_ms) ||
        !key_room_take(&restoration->room, heir, &record))
        return RESULT_OK;
    restoration->counts->budgets += record.kind == RECORD_BUDGET;
    record.rule = heir - restoration->policy->rules;
    return record_put(restoration->limiter, restoration->importer, &record, NULL);
}

static enum result restore_records(struct restoration *restoration, const struct backup *backup)
{
    for (size_t i = 0; i < backup->header->rule_count; i++) {
        restoration->former[i] = rule_of_backup(&backup->rules[i]);
        restoration->heirs[i] = rule_named(restoration->policy, restoration->former[i].name);
    }
    for (const struct record *record = backup->records;
         record < backup->records + backup->record_count; record++)
        TRY(record->kind == RECORD_BAN
                ? restore_ban(restoration, &backup->rules[record->rule], *record)
                : restore_usage(restoration, *record));
    for (size_t i = 0; i < backup->header->rule_count; i++)
        if (restoration->left_out[i])
            warning("rule '%s' %s, so %zu of its budgets and bans were left out",
                    restoration->former[i].name,
                    restoration->heirs[i] ? "has changed" : "is not in the policy",
                    restoration->left_out[i]);
    key_room_report(&restoration->room);
    return bans_adopt(restoration->limiter, &restoration->orphans);
}

static void restoration_close(struct restoration *restoration)
{
    close_descriptor(&restoration->importer);
    bans_free(&restoration->orphans);
    key_room_free(&restoration->room);
}

/* If UTC has gone back, as on a host that has yet to learn the time, none has passed. */
enum result backup_restore(const struct backup *backup, const struct limiter *limiter,
                           struct backup_counts *counts)
{
    CLEANUP(restoration_close)
    struct restoration restoration = {limiter, policy_in_force(limiter), -1, .counts = counts};
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};

    *counts = (struct backup_counts){0};
    TRY(importer_load(limiter, &restoration.importer));
    TRY(snapshot_take(limiter, SNAPSHOT_KEYS, &snapshot));
    restoration.room = key_room_of(limiter, snapshot.written);
    restoration.now_ms = limiter_now_ms(limiter);
    restoration.utc_ms = limiter_utc_ms(limiter);
    restoration.then_ms =
        backup->header->now_ms + xl_excess(restoration.utc_ms, backup->header->utc_ms);
    TRY(restore_hand_bans(&restoration, backup));
    return restore_records(&restoration, backup);
}
