#include <string.h>

#include "kernel/load/snapshot.h"
#include "kernel/state/backup.h"
#include "kernel/state/backup_format.h"
#include "kernel/state/hand_bans.h"
#include "kernel/state/ledger.h"
#include "util/memory.h"
#include "util/text.h"

struct writer {
    crypto_generichash_state digest;
    FILE *out;
};

static void put(struct writer *writer, const void *bytes, size_t size)
{
    crypto_generichash_update(&writer->digest, bytes, size);
    fwrite(bytes, size, 1, writer->out);
}

struct backup_rule backup_rule_of(const struct xl_policy *policy, const struct xl_rule *rule)
{
    struct backup_rule stored = {
        .period_ms = rule->limit.period_ms,
        .algorithm = rule->limit.algorithm,
        .unit = rule->unit,
        .per_total = rule->per_total,
        .per_key = rule->per_key,
        .per_destination = rule->per_destination,
        .key_length = {rule->key_length[XL_IPV4], rule->key_length[XL_IPV6]},
        .leaky = rule->leaky,
        .bans_all = !!(policy->banning_all & rule_bit(policy, rule)),
    };

    text_copy(stored.name, sizeof(stored.name), rule->name);
    return stored;
}

static void put_hand_ban(struct writer *writer, const struct hold *hold)
{
    struct backup_hand_ban stored = {
        .target = hold->target.address,
        .family = hold->target.family,
        .target_length = hold->target.length,
        .prefix_length = hold->prefix.length,
        .terms = hold->terms,
    };

    text_copy(stored.holder, sizeof(stored.holder), hold->holder);
    put(writer, &stored, sizeof(stored));
}

/* The guards' budgets last seconds, and are left out. */
static void put_records(struct writer *writer, const struct limiter *limiter,
                        const struct backup_header *header, struct backup_counts *counts)
{
    const struct xl_policy *policy = policy_in_force(limiter);

    for (uint32_t slot = 0, end = ledger_slot_count(limiter); slot < end; slot++) {
        if (slot >= XL_TOTAL_SLOTS && !ledger_is_used(limiter, slot))
            continue;

        const struct xl_entry entry = ledger_read(limiter, slot);
        struct record record;

        if (!record_of_entry(policy, ledger_table_of(limiter, slot), &entry, &record) ||
            record.rule >= policy->rule_count ||
            !record_shift(&record, &policy->rules[record.rule], header->now_ms, header->now_ms,
                          header->utc_ms))
            continue;
        put(writer, &record, sizeof(record));
        counts->bans += record.kind == RECORD_BAN;
        counts->budgets += record.kind == RECORD_BUDGET;
    }
}

enum result backup_write(const struct limiter *limiter, FILE *out, struct backup_counts *counts)
{
    CLEANUP(holds_free) struct holds by_hand = {0};
    const struct xl_policy *policy = policy_in_force(limiter);
    struct writer writer = {.out = out};
    uint8_t digest[BACKUP_DIGEST_SIZE];

    TRY(hand_bans_in_force(limiter, &by_hand));

    struct backup_header header = {
        .version = BACKUP_VERSION,
        .rule_count = policy->rule_count,
        .hand_ban_count = by_hand.count,
        .now_ms = limiter_now_ms(limiter),
        .utc_ms = limiter_utc_ms(limiter),
        .loaded_utc_ms = limiter_loaded_utc_ms(limiter),
    };

    memcpy(header.magic, BACKUP_MAGIC, sizeof(header.magic));
    *counts = (struct backup_counts){.bans = by_hand.count};
    crypto_generichash_init(&writer.digest, NULL, 0, sizeof(digest));
    put(&writer, &header, sizeof(header));
    for (size_t i = 0; i < policy->rule_count; i++) {
        const struct backup_rule stored = backup_rule_of(policy, &policy->rules[i]);

        put(&writer, &stored, sizeof(stored));
    }
    for (size_t i = 0; i < by_hand.count; i++)
        put_hand_ban(&writer, &by_hand.items[i]);
    put_records(&writer, limiter, &header, counts);
    crypto_generichash_final(&writer.digest, digest, sizeof(digest));
    fwrite(digest, sizeof(digest), 1, out);
    return RESULT_OK;
}
