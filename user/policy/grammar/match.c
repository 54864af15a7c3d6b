#include "policy/grammar/match.h"

#include <ctype.h>
#include <netinet/in.h>
#include <string.h>

#include "policy/text/quantity.h"
#include "util/memory.h"
#include "util/text.h"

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

enum result protocols_negate(bool protocols[PROTOCOL_COUNT])
{
    for (size_t i = 0; i < PROTOCOL_COUNT; i++)
        protocols[i] = !protocols[i];
    return protocols_count(protocols) ? RESULT_OK : BAD_INPUT("that leaves no protocol to match");
}

const struct number_kind port_numbers = {"port", "ports", "80,443,8000-8100", UINT16_MAX, false};
const struct number_kind length_numbers = {"length", "lengths", "40-60,513-", UINT16_MAX, true};
const struct number_kind ttl_numbers = {"TTL", "TTLs", "1-5,250-", UINT8_MAX, true};

static enum result number_range_parse(const char *text, const struct number_kind *kind,
                                      struct number_range *range)
{
    AUTO_FREE char *copy = format_text("%s", text);
    char *after_dash = copy;
    const char *before_dash = strsep(&after_dash, "-");
    const bool is_open = kind->has_open_end && after_dash && !*after_dash;
    uint32_t first = 0;
    uint32_t last = kind->most;

    if (!integer_parse(before_dash, kind->most, &first) ||
        (!is_open && !integer_parse(after_dash ? after_dash : before_dash, kind->most, &last)))
        return BAD_INPUT("'%.60s' is not a %s; write numbers from 0 to %u, like %s", text,
                         kind->name, kind->most, kind->example);
    if (first > last)
        return BAD_INPUT("the %s '%.60s' run backwards; write %u-%u", kind->plural, text, last,
                         first);
    *range = (struct number_range){first, last};
    return RESULT_OK;
}

static int compare_ranges(const void *a, const void *b)
{
    return ((const struct number_range *)a)->first - ((const struct number_range *)b)->first;
}

void numbers_settle(struct number_match *match)
{
    struct number_range *merged = match->ranges;

    qsort(match->ranges, match->count, sizeof(*match->ranges), compare_ranges);
    for (size_t i = 1; i < match->count; i++) {
        if (match->ranges[i].first > merged->last + 1)
            *++merged = match->ranges[i];
        else
            merged->last = xl_max(merged->last, match->ranges[i].last);
    }
    match->count = merged - match->ranges + 1;
}

enum result numbers_parse(struct words *words, const struct number_kind *kind,
                          struct number_match *match)
{
    AUTO_FREE char *what = format_text("%s, like %s", kind->plural, kind->example);

    do {
        const char *word = NULL;
        struct number_range range;

        TRY(words_need(words, what, &word));
        TRY(number_range_parse(word, kind, &range));
        APPEND(match->ranges, match->count, range);
    } while (words_accept(words, ","));
    numbers_settle(match);
    return RESULT_OK;
}

bool numbers_take(const struct number_match *match, uint32_t number)
{
    for (size_t i = 0; i < match->count; i++)
        if (match->ranges[i].first <= number && number <= match->ranges[i].last)
            return !match->negated;
    return !match->count || match->negated;
}

bool addresses_given(const struct address_match *match)
{
    return match->ranges.count || match->tier_count;
}

bool addresses_name_tier(const struct address_match *match, const char *tier)
{
    for (size_t i = 0; i < match->tier_count; i++)
        if (strcmp(match->tiers[i], tier) == 0)
            return true;
    return false;
}

enum result addresses_add_range(struct address_match *match, struct range range)
{
    if (match->ranges.count == RULE_MAX_RANGES)
        return BAD_INPUT("'from' and 'to' take up to %d prefixes each, as does an allow with a "
                         "match; use wider ones, or put them in a tier",
                         RULE_MAX_RANGES);
    APPEND(match->ranges.items, match->ranges.count, range);
    return RESULT_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

enum result addresses_add_tier(struct address_match *match, const char *text)
{
    char name[XL_NAME_SIZE] = "";

    TRY(name_parse(text, "tier", name));
    if (addresses_name_tier(match, name))
        return RESULT_OK;
    if (match->tier_count == POLICY_MAX_TIERS)
        return BAD_INPUT("a policy holds %d tiers; name fewer", POLICY_MAX_TIERS);
    match->tiers = grow(match->tiers, match->tier_count, sizeof(name));
    memcpy(match->tiers[match->tier_count++], name, sizeof(name));
    qsort(match->tiers, match->tier_count, sizeof(name), compare_names);
    return RESULT_OK;
}

static enum result add_address(struct address_match *match, const char *word)
{
    struct range range;

    if (*word == '@')
        return addresses_add_tier(match, word + 1);
    if (!strpbrk(word, ".:/"))
        return BAD_INPUT("'%.60s' is not an address; if it is a tier, write @%.60s", word, word);
    TRY(range_parse(word, &range));
    return addresses_add_range(match, range);
}

enum result addresses_parse(struct words *words, struct address_match *match)
{
    do {
        const char *word = NULL;

        TRY(words_need(words, "prefixes or tiers, like 192.0.2.0/24,@office", &word));
        TRY(add_address(match, word));
    } while (words_accept(words, ","));
    ranges_sort(&match->ranges);
    return RESULT_OK;
}

static bool holds(const struct name_match *match, const char *name)
{
    return match->count &&
           bsearch(name, match->names, match->count, sizeof(*match->names), compare_names);
}

static enum result add_name(struct name_match *match, char name[XL_NAME_SIZE], int (*to_case)(int))
{
    for (char *at = name; *at; at++)
        *at = (char)to_case((unsigned char)*at);
    if (holds(match, name))
        return RESULT_OK;
    if (match->count == RULE_MAX_NAMES)
        return BAD_INPUT("a list holds up to %d names; give several the same one", RULE_MAX_NAMES);
    match->names = grow(match->names, match->count, sizeof(*match->names));
    text_copy(match->names[match->count++], XL_NAME_SIZE, name);
    qsort(match->names, match->count, sizeof(*match->names), compare_names);
    return RESULT_OK;
}

enum result routes_parse(struct words *words, struct name_match *match)
{
    do {
        char name[XL_NAME_SIZE];
        const char *text = NULL;

        TRY(words_need(words, "a name, like login for /check/login", &text));
        if (name_parse(text + (*text == '/'), "route", name) != RESULT_OK)
            return BAD_INPUT("'%.60s' cannot name a route; write what follows /check/, like login, "
                             "in up to %d letters, digits, '-', '_' and '.'",
                             text, XL_NAME_SIZE - 1);
        TRY(add_name(match, name, tolower));
    } while (words_accept(words, ","));
    return RESULT_OK;
}

/* Any other would match nothing and say nothing, so it must be in capitals to show that it is
 * meant. */
static bool is_method(const char *text)
{
    static const char *const usual[] = {"get",     "head",    "post",  "put",  "delete",
                                        "connect", "options", "trace", "patch"};

    for (size_t i = 0; i < ARRAY_SIZE(usual); i++)
        if (keyword_is(text, usual[i]))
            return true;
    return isupper((unsigned char)*text) && strlen(text) < XL_NAME_SIZE &&
           !text[strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_")];
}

enum result methods_parse(struct words *words, struct name_match *match)
{
    do {
        char name[XL_NAME_SIZE];
        const char *text = NULL;

        TRY(words_need(words, "an HTTP method, like POST or GET,HEAD", &text));
        if (!is_method(text))
            return BAD_INPUT("'%.60s' is not an HTTP method; write one like GET or POST, and an "
                             "unusual one in capitals",
                             text);
        text_copy(name, sizeof(name), text);
        TRY(add_name(match, name, toupper));
    } while (words_accept(words, ","));
    return RESULT_OK;
}

bool names_take(const struct name_match *match, const char *name)
{
    return !match->count || holds(match, name) != match->negated;
}

bool names_meet(const struct name_match *a, const struct name_match *b)
{
    const struct name_match *listing = a->count && !a->negated ? a : b;

    for (size_t i = 0; i < listing->count; i++)
        if (names_take(a, listing->names[i]) && names_take(b, listing->names[i]))
            return true;
    return !listing->count || listing->negated;
}

void names_print(const char *keyword, const struct name_match *match, FILE *out)
{
    if (match->count)
        fprintf(out, "%s %s ", match->negated ? " not" : "", keyword);
    for (size_t i = 0; i < match->count; i++)
        fprintf(out, "%s%s", i ? "," : "", match->names[i]);
}
