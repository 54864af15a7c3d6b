#include "policy/grammar/details.h"

#include <ctype.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <sodium.h>
#include <string.h>
#include <strings.h>

#include "policy/grammar/match.h"
#include "policy/text/quantity.h"
#include "policy/text/words.h"
#include "util/memory.h"

enum {
    NO_TYPE = -1
};

/* From the lowest bit up. */
static const char *const flag_names[] = {"fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr"};

static const struct {
    const char *name;
    int16_t types[XL_FAMILIES];
} icmp_names[] = {
    {"echo-request", {ICMP_ECHO, ICMP6_ECHO_REQUEST}},
    {"echo-reply", {ICMP_ECHOREPLY, ICMP6_ECHO_REPLY}},
    {"destination-unreachable", {ICMP_DEST_UNREACH, ICMP6_DST_UNREACH}},
    {"packet-too-big", {NO_TYPE, ICMP6_PACKET_TOO_BIG}},
    {"time-exceeded", {ICMP_TIME_EXCEEDED, ICMP6_TIME_EXCEEDED}},
    {"parameter-problem", {ICMP_PARAMETERPROB, ICMP6_PARAM_PROB}},
    {"redirect", {ICMP_REDIRECT, ND_REDIRECT}},
    {"timestamp-request", {ICMP_TIMESTAMP, NO_TYPE}},
    {"timestamp-reply", {ICMP_TIMESTAMPREPLY, NO_TYPE}},
};

enum result flags_parse(struct words *words, uint8_t *flags)
{
    do {
        const char *word = NULL;
        size_t index = 0;

        TRY(words_need(words, "TCP flags, like syn,fin", &word));
        TRY(keyword_choose(word, "TCP flag", flag_names, ARRAY_SIZE(flag_names), &index));
        *flags |= 1U << index;
    } while (words_accept(words, ","));
    return RESULT_OK;
}

void flags_print(const char *lead, uint8_t flags, FILE *out)
{
    for (size_t i = 0; i < ARRAY_SIZE(flag_names); i++) {
        if (flags >> i & 1) {
            fprintf(out, "%s%s", lead, flag_names[i]);
            lead = ",";
        }
    }
}

static enum result add_icmp_type(struct icmp_match *match, const char *word)
{
    const char *names[ARRAY_SIZE(icmp_names)];
    uint32_t number = 0;
    size_t index = 0;

    if (isdigit((unsigned char)*word)) {
        if (!integer_parse(word, UINT8_MAX, &number))
            return BAD_INPUT("'%.60s' is not an ICMP type; write a number from 0 to 255, or a "
                             "name like echo-request",
                             word);
        APPEND(match->numbers.ranges, match->numbers.count,
               ((struct number_range){number, number}));
        return RESULT_OK;
    }
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        names[i] = icmp_names[i].name;
    TRY(keyword_choose(word, "ICMP type", names, ARRAY_SIZE(names), &index));
    match->names |= 1U << index;
    return RESULT_OK;
}

enum result icmp_types_parse(struct words *words, struct icmp_match *match)
{
    do {
        const char *word = NULL;

        TRY(words_need(words, "ICMP types, like echo-request or 13", &word));
        TRY(add_icmp_type(match, word));
    } while (words_accept(words, ","));
    if (match->numbers.count)
        numbers_settle(&match->numbers);
    return RESULT_OK;
}

uint32_t icmp_type_name_bit(enum xl_family family, uint8_t type)
{
    for (size_t i = 0; i < ARRAY_SIZE(icmp_names); i++)
        if (icmp_names[i].types[family] == type)
            return 1U << i;
    return 0;
}

static bool takes_number(const struct icmp_match *match, uint8_t type)
{
    return match->numbers.count && numbers_take(&match->numbers, type);
}

void icmp_types_print(const char *lead, const struct icmp_match *match, FILE *out)
{
    for (size_t i = 0; i < ARRAY_SIZE(icmp_names); i++) {
        if (match->names >> i & 1) {
            fprintf(out, "%s%s", lead, icmp_names[i].name);
            lead = ",";
        }
    }
    for (unsigned type = 0; type <= UINT8_MAX; type++) {
        if (takes_number(match, type)) {
            fprintf(out, "%s%u", lead, type);
            lead = ",";
        }
    }
}

bool icmp_types_given(const struct icmp_match *match)
{
    return match->names || match->numbers.count;
}

bool icmp_types_take(const struct icmp_match *match, enum xl_family family, uint8_t type)
{
    for (size_t i = 0; i < ARRAY_SIZE(icmp_names); i++)
        if ((match->names >> i & 1) && icmp_names[i].types[family] == type)
            return true;
    return takes_number(match, type) || !icmp_types_given(match);
}

enum result pattern_parse(struct words *words, struct xl_pattern *pattern)
{
    const char *word = NULL;
    uint32_t offset = 0;

    TRY(words_need(words, "bytes in hex, like ffffffff54", &word));

    const char *hex = strncasecmp(word, "0x", 2) == 0 ? word + 2 : word;
    const size_t digits = strspn(hex, "0123456789abcdefABCDEF"), size = digits / 2;

    if (!digits || hex[digits] || digits % 2)
        return BAD_INPUT("'%.60s' is not a payload; write two hex digits for each byte, like "
                         "ffffffff54",
                         word);
    if (size > XL_PATTERN_SIZE)
        return BAD_INPUT("the payload '%.60s' has %zu bytes; give up to %d", word, size,
                         XL_PATTERN_SIZE);
    if (words_accept(words, "at")) {
        TRY(words_need(words, "an offset, like 4", &word));
        if (!integer_parse(word, XL_PAYLOAD_REACH - size, &offset))
            return BAD_INPUT("'at %.60s' is out of reach; a payload must end within %d bytes, so "
                             "give 0 to %zu",
                             word, XL_PAYLOAD_REACH, XL_PAYLOAD_REACH - size);
    }
    *pattern = (struct xl_pattern){.size = size, .offset = offset};
    sodium_hex2bin(pattern->bytes, sizeof(pattern->bytes), hex, digits, NULL, NULL, NULL);
    return RESULT_OK;
}

void pattern_print(const char *lead, const struct xl_pattern *pattern, FILE *out)
{
    for (size_t i = 0; i < pattern->size; i++)
        fprintf(out, "%s%02x", i ? "" : lead, pattern->bytes[i]);
    if (pattern->offset)
        fprintf(out, " at %u", pattern->offset);
}

bool rule_has_field_match(const struct rule *rule)
{
    return rule->flags_set || rule->flags_clear || rule->length.count || rule->ttl.count ||
           icmp_types_given(&rule->icmp_type) || rule->payload.size;
}
