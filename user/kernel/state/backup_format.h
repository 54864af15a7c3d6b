/*
 * Backup file 1, in the host's byte order: the header, its rules, bans by hand and records, then a
 * BLAKE2b digest of all that. Times are on the clock that read `now_ms` at `utc_ms`.
 */
#pragma once

#include <sodium.h>

#include "kernel/state/holds.h"
#include "kernel/state/records.h"

#define BACKUP_MAGIC "xdplimit backup\n"

enum {
    BACKUP_VERSION = 1,
    BACKUP_DIGEST_SIZE = crypto_generichash_BYTES,
};

struct backup_header {
    char magic[sizeof(BACKUP_MAGIC) - 1];
    uint32_t version;
    uint32_t rule_count;
    uint64_t hand_ban_count;
    uint64_t now_ms;
    uint64_t utc_ms;
    uint64_t loaded_utc_ms; /* tells one limiter from the next */
};

/* Enough to tell whether a rule of the same name counts alike. */
struct backup_rule {
    char name[XL_NAME_SIZE];
    uint32_t period_ms;
    uint8_t algorithm; /* enum xl_algorithm */
    uint8_t unit;      /* enum xl_unit */
    uint8_t per_total;
    uint8_t per_key;
    uint8_t key_length[XL_FAMILIES];
    uint8_t leaky;
    uint8_t bans_all;
    uint8_t per_destination;
    uint8_t unused[3];
};

struct backup_rule backup_rule_of(const struct xl_policy *policy, const struct xl_rule *rule);

/* As much as rules_count_alike() reads, and the name. */
struct xl_rule rule_of_backup(const struct backup_rule *stored);

struct backup_hand_ban {
    struct xl_address target;
    uint8_t family; /* enum xl_family */
    uint8_t target_length;
    uint8_t prefix_length;
    uint8_t unused[5];
    char holder[HOLDER_SIZE];
    struct xl_hand_ban terms;
};

_Static_assert(sizeof(struct backup_header) == 56, "backups are stored");
_Static_assert(sizeof(struct backup_rule) == 48, "backups are stored");
_Static_assert(sizeof(struct backup_hand_ban) == 208, "backups are stored");
