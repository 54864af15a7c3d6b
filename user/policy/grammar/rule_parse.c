#include "policy/grammar/rule.h"

#include <ctype.h>
#include <string.h>

#include "policy/grammar/details.h"
#include "policy/grammar/match.h"
#include "policy/text/quantity.h"
#include "policy/text/words.h"
#include "util/memory.h"

struct rule_word {
    const char *keyword;
    /* Reads what follows the keyword. NULL where saying the word is all there is to it. */
    enum result (*parse)(struct rule_draft *draft, struct words *words,
                         const struct rule_word *word);
    enum rule_part part;
    union {
        enum xl_unit unit;
        enum xl_algorithm algorithm;
        enum xl_action action;
        bool verified;
    };
};

#define WORD_PARSER(name)                                                                          \
    static enum result name(struct rule_draft *draft, __attribute__((unused)) struct words *words, \
                            __attribute__((unused)) const struct rule_word *word)

WORD_PARSER(parse_rate)
{
    const char *text = words->items[words->next - 1];

    if (!strchr(text, '/') && keyword_is(words_peek(words), ","))
        return BAD_INPUT("a comma follows '%.60s'; write a rate without one, like 1500/s or 1.5k/s",
                         text);
    /* Only `open` goes with a bare count, and may come later. */
    if (!strchr(text, '/') && count_parse(text, &draft->rule.rate.amount) == RESULT_OK)
        return RESULT_OK;
    return rate_parse(text, &draft->rule.rate, &draft->rate_unit);
}

WORD_PARSER(parse_unit)
{
    draft->rule.unit = word->unit;
    return RESULT_OK;
}

WORD_PARSER(parse_algorithm)
{
    draft->rule.algorithm = word->algorithm;
    return RESULT_OK;
}

WORD_PARSER(parse_action)
{
    draft->rule.action = word->action;
    return RESULT_OK;
}

WORD_PARSER(parse_verified)
{
    draft->rule.verified = word->verified;
    return RESULT_OK;
}

WORD_PARSER(parse_proto)
{
    return protocols_parse(words, draft->rule.protocols);
}

/* The keyword is itself the first of the list. */
WORD_PARSER(parse_protocol_name)
{
    words->next--;
    return protocols_parse(words, draft->rule.protocols);
}

WORD_PARSER(parse_port)
{
    return numbers_parse(words, &port_numbers, &draft->rule.port);
}

WORD_PARSER(parse_source_port)
{
    return numbers_parse(words, &port_numbers, &draft->rule.source_port);
}

WORD_PARSER(parse_from)
{
    return addresses_parse(words,
                           word->part == PART_FROM ? &draft->rule.from : &draft->rule.except);
}

WORD_PARSER(parse_to)
{
    return addresses_parse(words, &draft->rule.to);
}

WORD_PARSER(parse_flags)
{
    return flags_parse(words, word->part == PART_FLAGS ? &draft->rule.flags_set
                                                       : &draft->rule.flags_clear);
}

WORD_PARSER(parse_length)
{
    return numbers_parse(words, &length_numbers, &draft->rule.length);
}

WORD_PARSER(parse_ttl)
{
    return numbers_parse(words, &ttl_numbers, &draft->rule.ttl);
}

WORD_PARSER(parse_icmp_type)
{
    return icmp_types_parse(words, &draft->rule.icmp_type);
}

WORD_PARSER(parse_payload)
{
    return pattern_parse(words, &draft->rule.payload);
}

WORD_PARSER(parse_interface)
{
    const char *name = NULL;

    TRY(words_need(words, "an interface, like eth0", &name));
    if (keyword_is(words_peek(words), ","))
        return BAD_INPUT(
            "'on' takes one interface; write a rule for each, or leave it out for all");
    return interface_name_parse(name, draft->rule.interface);
}

WORD_PARSER(parse_route)
{
    return routes_parse(words, &draft->rule.routes);
}

WORD_PARSER(parse_method)
{
    return methods_parse(words, &draft->rule.methods);
}

static enum result key_length_take(struct words *words, enum xl_family family, uint8_t *length)
{
    const char *text = NULL;
    uint32_t value = 0;

    TRY(words_need(
        words, "source, destination, total, key, customer, subject, or prefix lengths like /24,/48",
        &text));
    if (!integer_parse(text + (*text == '/'), family_bits(family), &value) || !value)
        return BAD_INPUT("'%.60s' is not a length for 'per'; write /1 to /32 for IPv4, then /1 to "
                         "/128 for IPv6, like 'per /24,/48', or 'per total'",
                         text);
    *length = value;
    return RESULT_OK;
}

WORD_PARSER(parse_key)
{
    static const char *const keys[] = {[XL_BY_ADDRESS] = "source",
                                       [XL_BY_KEY] = "key",
                                       [XL_BY_CUSTOMER] = "customer",
                                       [XL_BY_SUBJECT] = "subject",
                                       "destination",
                                       "total",
                                       "/24,/48"};
    struct rule *rule = &draft->rule;
    const char *next = words_peek(words);
    uint8_t length = 0;
    size_t index = 0;

    if (next && isalpha((unsigned char)*next)) {
        TRY(keyword_choose(words_take(words), "key", keys, ARRAY_SIZE(keys), &index));
        rule->per_total = keyword_is(next, "total");
        rule->per_key = index <= XL_BY_SUBJECT ? index : XL_BY_ADDRESS;
        rule->per_destination = keyword_is(next, "destination");
        if (!rule->per_destination)
            return RESULT_OK;
        rule->key_length[XL_IPV6] = family_bits(XL_IPV6);
        if (!words_peek(words) || *words_peek(words) != '/')
            return RESULT_OK;
    }
    if (words->next + 1 < words->count && keyword_is(words->items[words->next + 1], ",")) {
        TRY(key_length_take(words, XL_IPV4, &rule->key_length[XL_IPV4]));
        words_take(words);
        return key_length_take(words, XL_IPV6, &rule->key_length[XL_IPV6]);
    }
    /* A length alone is for IPv4, unless only IPv6 has it. */
    TRY(key_length_take(words, XL_IPV6, &length));
    rule->key_length[length > family_bits(XL_IPV4) ? XL_IPV6 : XL_IPV4] = length;
    return RESULT_OK;
}

WORD_PARSER(parse_budget)
{
    const char *text = NULL;

    TRY(words_need(words, "the name of a budget, like plan", &text));
    return name_parse(text, "budget", draft->rule.budget);
}

WORD_PARSER(parse_burst)
{
    const char *text = NULL;

    TRY(words_need(words, "an amount, like 100 or 1MB", &text));
    return amount_parse(text, &draft->rule.burst, &draft->burst_unit);
}

WORD_PARSER(parse_queue)
{
    const char *text = NULL;

    TRY(words_need(words, "how many requests may wait, like 10", &text));
    return count_parse(text, &draft->rule.queue);
}

WORD_PARSER(parse_sharing)
{
    draft->rule.sharing = words_accept(words, "strict") ? XL_SHARED_STRICT : XL_SHARED;
    return RESULT_OK;
}

WORD_PARSER(parse_ban)
{
    const char *text = NULL;

    TRY(words_need(words, "a duration, like 10min or forever", &text));
    return duration_parse(text, &draft->rule.ban_ms);
}

WORD_PARSER(parse_ban_after)
{
    const char *text = NULL;
    uint64_t count = 0;

    TRY(words_need(words, "a number of refusals, like 100", &text));
    TRY(count_parse(text, &count));
    if (!count || count > UINT32_MAX)
        return BAD_INPUT("'after %s' is out of range; give 1 to %u refusals", text, UINT32_MAX);
    draft->rule.ban_after = count;
    return RESULT_OK;
}

WORD_PARSER(parse_for)
{
    const char *text = NULL;

    TRY(words_need(words, "a duration, like 10min", &text));
    return term_parse(text, &draft->rule.duration_ms);
}

static const struct rule_word rate_word = {.part = PART_RATE, .parse = parse_rate};

static const struct rule_word vocabulary[] = {
    {"packets", parse_unit, PART_UNIT, {.unit = XL_PACKETS}},
    {"connections", parse_unit, PART_UNIT, {.unit = XL_CONNECTIONS}},
    {"requests", parse_unit, PART_UNIT, {.unit = XL_REQUESTS}},
    {"open", parse_unit, PART_UNIT, {.unit = XL_OPEN}},
    {"tcp", parse_protocol_name, PART_PROTOCOL, {0}},
    {"udp", parse_protocol_name, PART_PROTOCOL, {0}},
    {"icmp", parse_protocol_name, PART_PROTOCOL, {0}},
    {"proto", parse_proto, PART_PROTOCOL, {0}},
    {"port", parse_port, PART_PORT, {0}},
    {"sport", parse_source_port, PART_SOURCE_PORT, {0}},
    {"from", parse_from, PART_FROM, {0}},
    {"to", parse_to, PART_TO, {0}},
    {"flags", parse_flags, PART_FLAGS, {0}},
    {"length", parse_length, PART_LENGTH, {0}},
    {"ttl", parse_ttl, PART_TTL, {0}},
    {"type", parse_icmp_type, PART_ICMP_TYPE, {0}},
    {"payload", parse_payload, PART_PAYLOAD, {0}},
    {"fragment", NULL, PART_FRAGMENT, {0}},
    {"on", parse_interface, PART_INTERFACE, {0}},
    {"route", parse_route, PART_ROUTE, {0}},
    {"method", parse_method, PART_METHOD, {0}},
    {"stray", NULL, PART_STRAY, {0}},
    {"otherwise", NULL, PART_OTHERWISE, {0}},
    {"also", NULL, PART_ALSO, {0}},
    {"per", parse_key, PART_KEY, {0}},
    {"budget", parse_budget, PART_BUDGET, {0}},
    {"sliding", parse_algorithm, PART_ALGORITHM, {.algorithm = XL_SLIDING}},
    {"fixed", parse_algorithm, PART_ALGORITHM, {.algorithm = XL_FIXED}},
    {"anchored", parse_algorithm, PART_ALGORITHM, {.algorithm = XL_ANCHORED}},
    {"bucket", parse_algorithm, PART_ALGORITHM, {.algorithm = XL_BUCKET}},
    {"leaky", parse_algorithm, PART_ALGORITHM, {.algorithm = XL_LEAKY}},
    {"burst", parse_burst, PART_BURST, {0}},
    {"queue", parse_queue, PART_QUEUE, {0}},
    {"drop", parse_action, PART_ACTION, {.action = XL_DROP}},
    {"reject", parse_action, PART_ACTION, {.action = XL_REJECT}},
    {"truncate", parse_action, PART_ACTION, {.action = XL_TRUNCATE}},
    {"observe", parse_action, PART_ACTION, {.action = XL_OBSERVE}},
    {"ban", parse_ban, PART_BAN, {0}},
    {"all", NULL, PART_BAN_ALL, {0}},
    {"after", parse_ban_after, PART_BAN_AFTER, {0}},
    {"verified", parse_verified, PART_VERIFIED, {.verified = true}},
    {"unverified", parse_verified, PART_VERIFIED, {.verified = false}},
    {"replies", NULL, PART_REPLIES, {0}},
    {"shared", parse_sharing, PART_SHARING, {0}},
    {"for", parse_for, PART_FOR, {0}},
    {"automatic", NULL, PART_AUTOMATIC, {0}},
};

static const struct rule_word *word_find(const struct rule_draft *draft, const char *text)
{
    for (size_t i = 0; i < ARRAY_SIZE(vocabulary); i++)
        if (keyword_is(text, vocabulary[i].keyword))
            return &vocabulary[i];
    if (resembles_address(text) && strpbrk(text, ".:"))
        return NULL;
    if (strchr(text, '/') || (isdigit((unsigned char)*text) && !*draft->said[PART_RATE]))
        return &rate_word;
    return NULL;
}

static enum result refuse_unknown(const char *text)
{
    struct suggestion suggestion = {.word = text};

    if (strcmp(text, ",") == 0)
        return BAD_INPUT("stray comma; commas only join the items of a list, like 80,443");
    if (keyword_is(text, "at"))
        return BAD_INPUT("'at' belongs after a payload; write it like 'payload ff54 at 4'");
    if (keyword_is(text, "strict"))
        return BAD_INPUT("'strict' belongs after 'shared'; write 'shared strict'");
    if (isdigit((unsigned char)*text) || *text == '@' || resembles_address(text))
        return BAD_INPUT("no word introduces '%.60s'; put one such as 'port' or 'from' before it, "
                         "and join a list with commas, like 80,443",
                         text);
    for (size_t i = 0; i < ARRAY_SIZE(vocabulary); i++)
        suggestion_offer(&suggestion, vocabulary[i].keyword);
    suggestion_offer(&suggestion, "not");
    suggestion_offer(&suggestion, "strict");
    if (suggestion.best)
        return BAD_INPUT("unknown word '%s'; did you mean '%s'?", text, suggestion.best);
    return BAD_INPUT("unknown word '%.60s'; 'xdplimit limit --help' lists the words of a rule",
                     text);
}

/* `from` and `flags` become other parts, as a rule may say them both ways. */
static enum result negate(struct rule *rule, struct rule_word *word)
{
    if (word->part == PART_PORT)
        rule->port.negated = true;
    else if (word->part == PART_SOURCE_PORT)
        rule->source_port.negated = true;
    else if (word->part == PART_FROM)
        word->part = PART_NOT_FROM;
    else if (word->part == PART_FLAGS)
        word->part = PART_NOT_FLAGS;
    else if (word->part == PART_LENGTH)
        rule->length.negated = true;
    else if (word->part == PART_TTL)
        rule->ttl.negated = true;
    else if (word->part == PART_ROUTE)
        rule->routes.negated = true;
    else if (word->part == PART_METHOD)
        rule->methods.negated = true;
    else if (word->part != PART_PROTOCOL)
        return BAD_INPUT(
            "'not' cannot go before '%s'; use it with a protocol, port, sport, from, flags, "
            "length, ttl, route or method",
            word->keyword ? word->keyword : "the rate");
    return RESULT_OK;
}

/* The words from `start` up to the cursor, cut to fit. */
static void phrase_copy(const struct words *words, size_t start, char phrase[PHRASE_SIZE])
{
    size_t used = 0;

    for (size_t i = start; i < words->next && used < PHRASE_SIZE; i++) {
        const bool joined = i == start || *words->items[i] == ',' || *words->items[i - 1] == ',';

        used +=
            snprintf(phrase + used, PHRASE_SIZE - used, "%s%s", joined ? "" : " ", words->items[i]);
    }
}

static enum result refuse_second(enum rule_part part, const char *first, const char *second)
{
    const bool is_list = (part >= PART_PROTOCOL && part <= PART_ICMP_TYPE) || part == PART_ROUTE ||
                         part == PART_METHOD;

    if (keyword_is(first, second))
        return BAD_INPUT("'%s' is given twice; remove one", second);
    return BAD_INPUT("'%s' conflicts with '%s'; keep one%s", second, first,
                     is_list ? ", or join them into one list with a comma" : "");
}

/* A bare count is more likely the slip than what follows it, as in "100 per second". */
static enum result check_rate(struct rule_draft *draft)
{
    const char *rate = draft->said[PART_RATE];

    if (!*rate || draft->rule.rate.period_ms || draft->rule.unit == XL_OPEN)
        return RESULT_OK;
    return rate_parse(rate, &draft->rule.rate, &draft->rate_unit);
}

static enum result parse_phrase(struct rule_draft *draft, struct words *words)
{
    const size_t start = words->next;
    const bool negated = words_accept(words, "not");
    const char *text = NULL;
    char phrase[PHRASE_SIZE] = "";

    TRY(words_need(words, "port, sport, from, flags, length, ttl, route or method", &text));

    const struct rule_word *found = word_find(draft, text);
    if (!found)
        return refuse_unknown(text);

    struct rule_word word = *found;
    if (negated)
        TRY(negate(&draft->rule, &word));
    if (word.parse)
        TRY(word.parse(draft, words, &word));
    if (negated && word.part == PART_PROTOCOL)
        TRY(protocols_negate(draft->rule.protocols));

    phrase_copy(words, start, phrase);
    if (*draft->said[word.part])
        return refuse_second(word.part, draft->said[word.part], phrase);
    memcpy(draft->said[word.part], phrase, sizeof(phrase));
    return RESULT_OK;
}

static void draft_free(struct rule_draft *draft)
{
    rule_free(&draft->rule);
}

enum result rule_parse(struct words *words, struct rule *rule)
{
    CLEANUP(draft_free)
    struct rule_draft draft = {
        .rule = {.key_length = {SOURCE_LENGTH_IPV4, SOURCE_LENGTH_IPV6}, .ban_after = 1},
    };
    const char *name = NULL;

    TRY(words_need(words, "a name and a rate, like 'web 100/s'", &name));
    TRY(name_parse(name, "rule", draft.rule.name));

    enum result result = RESULT_OK;

    while (words_peek(words) && result == RESULT_OK)
        result = parse_phrase(&draft, words);
    TRY(check_rate(&draft) ?: result);
    TRY(rule_resolve(&draft));

    *rule = draft.rule;
    draft.rule = (struct rule){0};
    return RESULT_OK;
}

bool is_rule_word(const char *text)
{
    for (size_t i = 0; i < ARRAY_SIZE(vocabulary); i++)
        if (keyword_is(text, vocabulary[i].keyword))
            return true;
    return keyword_is(text, "not");
}

enum result allow_parse(struct words *words, struct rule *allow)
{
    CLEANUP(draft_free) struct rule_draft draft = {0};
    const size_t start = words->next;

    while (words_peek(words) && !is_rule_word(words_peek(words)))
        TRY(addresses_parse(words, &draft.rule.from));
    phrase_copy(words, start, draft.said[PART_FROM]);
    while (words_peek(words))
        TRY(parse_phrase(&draft, words));
    for (enum rule_part part = 0; part < RULE_PARTS; part++)
        if (*draft.said[part] && (part < PART_PROTOCOL || part > PART_INTERFACE))
            return BAD_INPUT("'%s' cannot go in an allow, which takes only sources and matches of "
                             "packets, like 'allow 192.0.2.53 tcp port 53'",
                             draft.said[part]);
    TRY(rule_resolve_matches(&draft));

    *allow = draft.rule;
    draft.rule = (struct rule){0};
    return RESULT_OK;
}
