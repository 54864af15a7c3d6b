#include "lists.h"

#include "lab/fail.h"
#include "rig/sources.h"
#include "util/memory.h"

const char *lists_nftables_file(enum xl_family family)
{
    return family == XL_IPV4 ? SCRATCH "/lists-ipv4.nft" : SCRATCH "/lists-ipv6.nft";
}

static uint8_t source_length(enum xl_family family)
{
    return family == XL_IPV4 ? 32 : 64;
}

/* The first entries of a pool, sorted. Networks come once, however many sources they hold. */
static struct ranges entries_of(enum pool pool, enum xl_family family, size_t total)
{
    const size_t wanted = family == XL_IPV4 ? total - total / 10 : total / 10;
    struct sources sources = sources_start(pool, 0, 0);
    struct ranges entries = {0};

    for (; entries.count < wanted; ranges_sort(&entries))
        while (entries.count < wanted)
            APPEND(entries.items, entries.count,
                   prefix_range(listed_prefix(family, sources_next(&sources))));
    return entries;
}

/* Single sources go in a hash set, which nftables looks up faster than intervals. */
static void write_set(FILE *file, const char *name, const char *flags, const struct ranges *entries,
                      bool networks)
{
    const enum xl_family family = entries->items[0].family;
    bool any = false;

    fprintf(file, "set %s {\ntype %s; size %zu; %s\n", name,
            family == XL_IPV4 ? "ipv4_addr" : "ipv6_addr", 2 * entries->count, flags);
    for (size_t i = 0; i < entries->count; i++) {
        const struct range entry = entries->items[i];
        const struct prefix first = {entry.first, family, family_bits(family)};
        char line[RANGE_TEXT_SIZE];

        if (networks ==
            range_contains(prefix_range(prefix_widen(first, source_length(family))), entry))
            continue;
        fprintf(file, "%s%s,\n", any ? "" : "elements = {\n",
                networks ? range_format(entry, line) : prefix_format(first, line));
        any = true;
    }
    fputs(any ? "}\n}\n" : "}\n", file);
}

static void write_lines(FILE *file, const struct ranges *entries)
{
    char line[RANGE_TEXT_SIZE];

    for (size_t i = 0; i < entries->count; i++)
        fprintf(file, "%s\n", range_format(entries->items[i], line));
    MUST(fflush(file) == 0);
}

static void write_family(enum xl_family family, FILE *deny_file, FILE *bans_file)
{
    AUTO_FCLOSE FILE *sets = fopen(lists_nftables_file(family), "we");
    CLEANUP(ranges_free) struct ranges deny = entries_of(POOL_LISTED, family, DENY_ENTRIES);
    CLEANUP(ranges_free) struct ranges bans = entries_of(POOL_BANNED, family, BAN_ENTRIES);

    MUST(sets);
    write_lines(deny_file, &deny);
    write_lines(bans_file, &bans);
    write_set(sets, "deny_hosts", "", &deny, false);
    write_set(sets, "deny_networks", "flags interval; auto-merge;", &deny, true);
    write_set(sets, "bans", "flags timeout; timeout 1h;", &bans, false);
    MUST(fflush(sets) == 0);
}

void lists_write(void)
{
    if (access(DENY_FILE, R_OK) == 0)
        return;

    AUTO_FCLOSE FILE *deny_file = fopen(DENY_FILE, "we");
    AUTO_FCLOSE FILE *bans_file = fopen(BANS_FILE, "we");

    MUST(deny_file && bans_file);
    write_family(XL_IPV4, deny_file, bans_file);
    write_family(XL_IPV6, deny_file, bans_file);
}
