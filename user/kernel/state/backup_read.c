#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "kernel/state/backup.h"
#include "kernel/state/backup_format.h"
#include "util/memory.h"

static enum result map_file(const char *path, struct mapping *file)
{
    AUTO_CLOSE const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status))
        return BAD_INPUT("cannot read %s: %m", path);
    if (!S_ISREG(status.st_mode))
        return BAD_INPUT("%s is not a file", path);
    if (!status.st_size)
        return BAD_INPUT("%s is empty; give a file that 'xdplimit backup' wrote", path);

    void *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);

    if (bytes == MAP_FAILED)
        return FAIL("cannot read %s: %m", path);
    *file = (struct mapping){bytes, status.st_size};
    return RESULT_OK;
}

static bool has_its_digest(struct mapping file)
{
    uint8_t digest[BACKUP_DIGEST_SIZE];
    const size_t size = file.size - sizeof(digest);

    crypto_generichash(digest, sizeof(digest), file.bytes, size, NULL, 0);
    return !memcmp(digest, (char *)file.bytes + size, sizeof(digest));
}

static bool find_parts(struct backup *backup)
{
    const struct backup_header *header = backup->header;

    if (header->rule_count > XL_MAX_RULES || header->hand_ban_count > MAX_HOLD_ENTRIES)
        return false;

    const size_t others = sizeof(*header) + header->rule_count * sizeof(*backup->rules) +
                          header->hand_ban_count * sizeof(*backup->hand_bans) + BACKUP_DIGEST_SIZE;

    if (backup->file.size < others || (backup->file.size - others) % sizeof(*backup->records))
        return false;
    backup->rules = (const void *)(header + 1);
    backup->hand_bans = (const void *)(backup->rules + header->rule_count);
    backup->records = (const void *)(backup->hand_bans + header->hand_ban_count);
    backup->record_count = (backup->file.size - others) / sizeof(*backup->records);
    return true;
}

static bool hand_ban_is_sound(const struct backup_hand_ban *ban)
{
    return ban->family < XL_FAMILIES && ban->target_length <= family_bits(ban->family) &&
           ban->prefix_length <= ban->target_length &&
           memchr(ban->holder, 0, sizeof(ban->holder)) &&
           memchr(ban->terms.reason, 0, sizeof(ban->terms.reason));
}

static bool record_is_sound(const struct backup *backup, const struct record *record)
{
    return record->rule < backup->header->rule_count && record->kind < RECORD_KINDS &&
           record->key_kind <= XL_KEY_API &&
           record->prefix_length <=
               family_bits(record->key_kind == XL_KEY_IPV4 ? XL_IPV4 : XL_IPV6) &&
           (record->kind == RECORD_BAN ||
            (record->usage.slice_count <= XL_SLICES && record->usage.spent <= 2 * XL_MAX_AMOUNT));
}

static bool is_sound(const struct backup *backup)
{
    bool sound = true;

    for (size_t i = 0; i < backup->header->rule_count; i++)
        sound &= !!memchr(backup->rules[i].name, 0, sizeof(backup->rules[i].name));
    for (size_t i = 0; i < backup->header->hand_ban_count; i++)
        sound &= hand_ban_is_sound(&backup->hand_bans[i]);
    for (size_t i = 0; i < backup->record_count; i++)
        sound &= record_is_sound(backup, &backup->records[i]);
    return sound;
}

enum result backup_open(const char *path, struct backup *backup)
{
    *backup = (struct backup){0};
    TRY(map_file(path, &backup->file));

    const struct backup_header *header = backup->header = backup->file.bytes;

    if (memcmp(header->magic, BACKUP_MAGIC, xl_min(sizeof(header->magic), backup->file.size)) != 0)
        return BAD_INPUT("%s is no backup; give a file that 'xdplimit backup' wrote", path);

    const bool has_header = backup->file.size >= sizeof(*header);

    if (has_header && header->version != BACKUP_VERSION)
        return BAD_INPUT(
            "%s is a backup of version %u, and this xdplimit reads version %d; use the "
            "release that wrote it or a later one",
            path, header->version, BACKUP_VERSION);
    if (!has_header || !find_parts(backup) || !has_its_digest(backup->file) || !is_sound(backup))
        return BAD_INPUT("%s is damaged or cut short; nothing was restored", path);
    return RESULT_OK;
}

void backup_close(struct backup *backup)
{
    mapping_close(&backup->file);
}

bool backup_is_of(const struct backup *backup, const struct limiter *limiter)
{
    return backup->header->loaded_utc_ms == limiter_loaded_utc_ms(limiter);
}
