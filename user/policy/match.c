#include "policy/match.h"

#include <netinet/in.h>
#include <string.h>

#include "policy/keyword.h"
#include "policy/quantity.h"
#include "util/memory.h"

size_t protocols_count(const bool protocols[PROTOCOL_COUNT])
{
    size_t count = 0;

    for (size_t i = 0; i < PROTOCOL_COUNT; i++)
        count += protocols[i];
    return count;
}

enum result protocols_parse(struct words *words, bool protocols[PROTOCOL_COUNT])
{
    do {
        const char *word = NULL;
        uint32_t number = 0;

        TRY(words_need(words, "a protocol, like udp or 47", &word));
        if (keyword_is(word, "tcp"))
            protocols[IPPROTO_TCP] = true;
        else if (keyword_is(word, "udp"))
            protocols[IPPROTO_UDP] = true;
        else if (keyword_is(word, "icmp"))
            protocols[IPPROTO_ICMP] = protocols[IPPROTO_ICMPV6] = true;
        else if (integer_parse(word, PROTOCOL_COUNT - 1, &number))
            protocols[number] = true;
        else
            return BAD_INPUT("'%.60s' is not a protocol; write tcp, udp, icmp or a number from 0 "
                             "to 255",
                             word);
    } while (words_accept(words, ","));
    return RESULT_OK;
}

static enum result port_range_parse(const char *text, struct port_range *range)
{
    AUTO_FREE char *copy = format_text("%s", text);
    char *after_dash = copy;
    const char *before_dash = strsep(&after_dash, "-");
    uint32_t first = 0;
    uint32_t last = 0;

    if (!integer_parse(before_dash, UINT16_MAX, &first) ||
        !integer_parse(after_dash ? after_dash : before_dash, UINT16_MAX, &last))
        return BAD_INPUT("'%.60s' is not a port; write numbers from 0 to 65535, like "
                         "80,443,8000-8100",
                         text);
    if (first > last)
        return BAD_INPUT("the ports '%.60s' run backwards; write %u-%u", text, last, first);
    *range = (struct port_range){first, last};
    return RESULT_OK;
}

static int compare_ports(const void *a, const void *b)
{
    return ((const struct port_range *)a)->first - ((const struct port_range *)b)->first;
}

enum result ports_parse(struct words *words, struct port_match *match)
{
    do {
        const char *word = NULL;
        struct port_range range;

        TRY(words_need(words, "ports, like 80,443,8000-8100", &word));
        TRY(port_range_parse(word, &range));
        APPEND(match->ranges, match->count, range);
    } while (words_accept(words, ","));

    struct port_range *merged = match->ranges;
    qsort(match->ranges, match->count, sizeof(*match->ranges), compare_ports);
    for (size_t i = 1; i < match->count; i++) {
        if (match->ranges[i].first > merged->last + 1)
            *++merged = match->ranges[i];
        else
            merged->last = xl_max(merged->last, match->ranges[i].last);
    }
    match->count = merged - match->ranges + 1;
    return RESULT_OK;
}

static enum result add_range(struct ranges *ranges, const char *text)
{
    struct range range;

    TRY(range_parse(text, &range));
    if (ranges->count == RULE_MAX_RANGES)
        return BAD_INPUT("'from' and 'to' take up to %d prefixes each; use wider ones, or put "
                         "sources in a tier",
                         RULE_MAX_RANGES);
    APPEND(ranges->items, ranges->count, range);
    return RESULT_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

static enum result add_tier(struct source_match *match, const char *text)
{
    char name[XL_NAME_SIZE] = "";

    TRY(name_parse(text, "tier", name));
    for (size_t i = 0; i < match->tier_count; i++)
        if (strcmp(match->tiers[i], name) == 0)
            return RESULT_OK;
    if (match->tier_count == POLICY_MAX_TIERS)
        return BAD_INPUT("a policy holds %d tiers; name fewer", POLICY_MAX_TIERS);
    match->tiers = grow(match->tiers, match->tier_count, sizeof(name));
    memcpy(match->tiers[match->tier_count++], name, sizeof(name));
    qsort(match->tiers, match->tier_count, sizeof(name), compare_names);
    return RESULT_OK;
}

enum result sources_parse(struct words *words, struct source_match *match)
{
    do {
        const char *word = NULL;

        TRY(words_need(words, "prefixes or tiers, like 192.0.2.0/24,@office", &word));
        if (*word != '@' && !strpbrk(word, ".:/"))
            return BAD_INPUT("'%.60s' is not an address; if it is a tier, write @%.60s", word,
                             word);
        TRY(*word == '@' ? add_tier(match, word + 1) : add_range(&match->ranges, word));
    } while (words_accept(words, ","));
    ranges_sort(&match->ranges);
    return RESULT_OK;
}

enum result destinations_parse(struct words *words, struct ranges *ranges)
{
    do {
        const char *word = NULL;

        TRY(words_need(words, "prefixes, like 192.0.2.0/24", &word));
        if (*word == '@')
            return BAD_INPUT("'to' cannot take the tier '%.60s'; list the prefixes", word);
        TRY(add_range(ranges, word));
    } while (words_accept(words, ","));
    ranges_sort(ranges);
    return RESULT_OK;
}
