/* The compiled address tables against a linear scan of the entries. */
#include <arpa/inet.h>
#include <sys/mman.h>

#include "harness/rig.h"
#include "kernel/change/commit.h"
#include "model/random.h"
#include "policy/grammar/statement.h"

typedef unsigned __int128 number; /* an address, right-aligned */

enum group {
    ALLOW,
    DENY,
    TIER_A,
    TIER_B,
    DESTINATIONS,
    GROUPS,
};

struct entry {
    number first;
    number last;
    enum xl_family family;
    enum group group;
};

/* Where a round's entries of one family lie: `base` and any of its lowest `spread` bits. */
struct region {
    number base;
    unsigned spread;
};

struct round {
    struct random random;
    uint64_t seed;
    struct region regions[XL_FAMILIES];
    struct entry *entries;
    size_t count;
};

static number low_bits(unsigned count)
{
    return count >= 128 ? ~(number)0 : ((number)1 << count) - 1;
}

static number random_bits(struct random *random, unsigned count)
{
    const number high = random_next(random);

    return (high << 64 | random_next(random)) & low_bits(count);
}

static struct prefix address_of(enum xl_family family, number value)
{
    value <<= 128 - family_bits(family);
    return (struct prefix){{value >> 64, (uint64_t)value}, family, family_bits(family)};
}

static const char *text_of(enum xl_family family, number value, char text[INET6_ADDRSTRLEN])
{
    uint8_t bytes[16];

    address_to_bytes(address_of(family, value).address, bytes);
    return inet_ntop(family == XL_IPV4 ? AF_INET : AF_INET6, bytes, text, INET6_ADDRSTRLEN);
}

static struct region random_region(struct random *random, unsigned bits)
{
    const number bases[] = {0, low_bits(bits), random_bits(random, bits),
                            random_bits(random, bits)};
    const unsigned spread = random_one_in(random, 3) ? bits : random_between(random, 4, bits);

    return (struct region){RANDOM_PICK(random, bases) & ~low_bits(spread), spread};
}

static number random_address(struct round *round, enum xl_family family)
{
    return round->regions[family].base | random_bits(&round->random, round->regions[family].spread);
}

/* The more entries, the narrower most of them are, so that gaps remain. */
static void add_entry(struct round *round, enum group group, unsigned crowd_bits, FILE *policy)
{
    struct random *random = &round->random;
    const enum xl_family family = random_between(random, XL_IPV4, XL_IPV6);
    const unsigned widest = xl_excess(round->regions[family].spread, crowd_bits);
    const unsigned width = widest - random_magnitude(random, 0, widest);
    struct entry entry = {.first = random_address(round, family), .family = family, .group = group};
    char first[INET6_ADDRSTRLEN], last[INET6_ADDRSTRLEN];

    if (group != DESTINATIONS && random_one_in(random, 3)) {
        entry.last = entry.first + random_bits(random, width);
        if (entry.last < entry.first || entry.last > low_bits(family_bits(family)))
            entry.last = low_bits(family_bits(family));
        fprintf(policy, "%s-%s", text_of(family, entry.first, first),
                text_of(family, entry.last, last));
    } else {
        entry.first &= ~low_bits(width);
        entry.last = entry.first | low_bits(width);
        fprintf(policy, "%s/%u", text_of(family, entry.first, first), family_bits(family) - width);
    }
    APPEND(round->entries, round->count, entry);
}

/* Gives a group more entries in a file, which the caller closes. */
static FILE *add_file(struct round *round, enum group group, unsigned crowd_bits, FILE *policy)
{
    FILE *file = fdopen(memfd_create("list", MFD_CLOEXEC), "w");

    for (uint64_t i = random_between(&round->random, 1, 1U << crowd_bits); i--;) {
        add_entry(round, group, crowd_bits + 1, file);
        fputc('\n', file);
    }
    fflush(file);
    fprintf(policy, " file /dev/fd/%d", fileno(file));
    return file;
}

static void apply_random_lists(struct rig *rig, struct round *round, unsigned crowd_bits)
{
    static const char *const starts[] = {"allow ", "deny ", "tier a ", "tier b ",
                                         "limit to 1G/s per total to "};
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *policy = open_memstream(&text, &size);
    FILE *files[GROUPS] = {NULL};

    for (enum group group = 0; group < GROUPS; group++) {
        const uint64_t count = random_between(&round->random, 1, 1U << crowd_bits);

        if (group <= DENY && random_one_in(&round->random, 3))
            continue;
        for (uint64_t i = 0; i < count; i++) {
            fputs(i ? (group == DESTINATIONS ? "," : " ") : starts[group], policy);
            add_entry(round, group, crowd_bits + 1, policy);
        }
        if (group != DESTINATIONS && group != DENY && random_one_in(&round->random, 2))
            files[group] = add_file(round, group, crowd_bits, policy);
        fputc('\n', policy);
    }
    /* So that the bit of `b` lies in any byte. */
    for (uint64_t i = files[TIER_A] ? random_between(&round->random, 0, 62) : 0; i--;)
        fprintf(policy, "tier a%u file /dev/fd/%d\n", (unsigned)i, fileno(files[TIER_A]));
    fclose(policy);
    apply(rig,
          "%slimit a 1G/s per total from @a\nlimit not-b 1G/s per total not from @b\n"
          "limit either 1G/s per total from @a,@b",
          text);
    for (enum group group = 0; group < GROUPS; group++)
        close_stream(&files[group]);
}

/* As a typed statement does, with no entry of a file read. */
static void type(struct rig *rig, char *statement)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};

    ASSERT_OK(snapshot_take(rig->limiter, SNAPSHOT_OUTLINE, &snapshot));
    ASSERT_OK(statement_apply(snapshot.written, NULL, 1, &statement));
    ASSERT_OK(policy_commit(rig->limiter, snapshot.written));
}

static void check_address(struct rig *rig, const struct round *round, enum xl_family family,
                          number value)
{
    bool in[GROUPS] = {false};
    char text[INET6_ADDRSTRLEN];

    value &= low_bits(family_bits(family));
    for (const struct entry *entry = round->entries; entry < round->entries + round->count; entry++)
        in[entry->group] |=
            entry->family == family && entry->first <= value && value <= entry->last;

    /* The text of a mapped address would read as IPv4. */
    if (value >> 32 == 0xffff)
        return;

    const enum fate fate =
        send_frame(rig, UDP(address_of(family, value), 53, .to = text_of(family, value, text)));
    const uint64_t rules =
        (in[TIER_A] ? bit_of(rig, "a") : 0) | (in[TIER_B] ? 0 : bit_of(rig, "not-b")) |
        (in[TIER_A] || in[TIER_B] ? bit_of(rig, "either") : 0) |
        (in[DESTINATIONS] ? bit_of(rig, "to") : 0) | (in[TIER_B] ? bit_of(rig, "to-b") : 0) |
        (in[TIER_A] && !in[TIER_B] ? bit_of(rig, "only-a") : 0);

    if (fate != (in[DENY] && !in[ALLOW] ? DENIED : PASSED) ||
        rig->result.seen.verdict.rules != (in[ALLOW] || in[DENY] ? 0 : rules))
        cr_assert_fail("%s, seed %u: %s got '%c' under rules %llx", rig->hook,
                       (unsigned)round->seed, text, fate, rig->result.seen.verdict.rules);
}

static void run_round(struct rig *rig, uint64_t seed)
{
    struct round round = {.random = {seed}, .seed = seed};

    for (enum xl_family family = 0; family < XL_FAMILIES; family++)
        round.regions[family] = random_region(&round.random, family_bits(family));
    apply_random_lists(rig, &round, seed % 11);
    /* Narrower than the others, so that each changes their numbers. */
    type(rig, "limit to-b 1G/s per destination to @b");
    type(rig, "limit only-a 1G/s from @a not from @b");
    for (size_t i = 0; i < xl_min(round.count, 200); i++) {
        const struct entry entry = round.entries[random_between(&round.random, 0, round.count - 1)];
        const unsigned bits = family_bits(entry.family);
        const number probes[] = {
            entry.first - 1,
            entry.first,
            entry.last,
            entry.last + 1,
            entry.first ^ (number)1 << random_between(&round.random, 0, bits - 1),
            random_address(&round, entry.family),
            i % 2 ? 0 : low_bits(bits),
        };

        for (size_t j = 0; j < ARRAY_SIZE(probes); j++)
            check_address(rig, &round, entry.family, probes[j]);
    }
    free(round.entries);
}

static void expect_ends(struct rig *rig, const char *policy, const char *expected)
{
    static const char *const ends[] = {
        "0.0.0.0", "128.0.0.0", "255.255.255.255",
        "::",      "8000::",    "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff",
    };
    char fates[ARRAY_SIZE(ends) + 1] = "";

    apply(rig, "%s", policy);
    for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
        fates[i] = (char)send_frame(rig, UDP(ip(ends[i]), 53));
    ASSERT_TEXT(fates, expected);
}

ON_BOTH_HOOKS(lists, agree_with_a_linear_scan)
{
    expect_ends(rig, "deny 0.0.0.0/0", "ddd+++");
    expect_ends(rig, "deny ::/0", "+++ddd");
    expect_ends(rig, "deny 0.0.0.0/0 ::/0\nallow 128.0.0.0 8000::", "d+dd+d");
    expect_ends(rig, "allow 0.0.0.0/0\ndeny 128.0.0.0 8000::\nlimit all 0/s", "+++ldl");
    expect_ends(rig, "deny 0.0.0.0 255.255.255.255 :: ffff::/16", "d+dd+d");
    expect_ends(rig, "deny 0.0.0.1-255.255.255.254 ::1-ffff::", "+d++d+");
    expect_ends(rig, "limit all 0/s not from 0.0.0.0/0,::/1", "++++ll");
    for (uint64_t seed = 0; seed < 66; seed += scaled(1, 17))
        run_round(rig, seed);
}

ON_BOTH_HOOKS(lists, a_translator_stands_for_a_source_in_a_file_and_for_no_destination)
{
    AUTO_CLOSE const int fd = memfd_create("list", MFD_CLOEXEC);

    dprintf(fd, "64:ff9b::192.0.2.7\n192.0.2.8\n");
    apply(
        rig,
        "tier t file /dev/fd/%d\nlimit from 0/s udp port 1 from @t\nlimit to 0/s udp port 2 to @t",
        fd);
    ASSERT_COUNT(send_frame(rig, UDP(ip("192.0.2.7"), 1)), LIMITED);
    ASSERT_COUNT(send_frame(rig, UDP(ip("192.0.2.1"), 2, .to = "192.0.2.7")), PASSED);
    ASSERT_COUNT(send_frame(rig, UDP(ip("192.0.2.1"), 2, .to = "192.0.2.8")), LIMITED);
}
