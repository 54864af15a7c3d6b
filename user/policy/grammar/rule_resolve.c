#include "policy/grammar/rule.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include "policy/grammar/match.h"
#include "util/memory.h"

static bool said(const struct rule_draft *draft, enum rule_part part)
{
    return *draft->said[part];
}

static enum result clash(const struct rule_draft *draft, enum rule_part a, enum rule_part b,
                         const char *remedy)
{
    return BAD_INPUT("'%s' cannot go with '%s'; %s", draft->said[a], draft->said[b], remedy);
}

enum xl_algorithm default_algorithm(const struct rule *rule)
{
    if (rule->rate.period_ms == XL_MONTH_MS)
        return XL_FIXED;
    return rule->unit == XL_BYTES ? XL_BUCKET : XL_SLIDING;
}

/* A connection is known by its addresses and ports, and its place comes back when it ends. */
static enum result resolve_open(struct rule_draft *draft)
{
    static const enum rule_part of_packets[] = {PART_FLAGS,    PART_NOT_FLAGS, PART_LENGTH,
                                                PART_TTL,      PART_ICMP_TYPE, PART_PAYLOAD,
                                                PART_FRAGMENT, PART_STRAY,     PART_REPLIES};
    static const enum rule_part of_rates[] = {PART_ALGORITHM, PART_BURST, PART_QUEUE,
                                              PART_VERIFIED};

    if (!said(draft, PART_RATE) || draft->rule.rate.period_ms)
        return BAD_INPUT(
            "'open' takes a count and no period, like 'limit %s 100 open'; for a rate, "
            "count 'connections'",
            draft->rule.name);
    for (size_t i = 0; i < ARRAY_SIZE(of_packets); i++)
        if (said(draft, of_packets[i]))
            return clash(draft, of_packets[i], PART_UNIT,
                         "it describes single packets, so match connections by address and port");
    for (size_t i = 0; i < ARRAY_SIZE(of_rates); i++)
        if (said(draft, of_rates[i]))
            return clash(draft, of_rates[i], PART_UNIT, "it is only for rates, so remove it");
    if (said(draft, PART_SHARING))
        return clash(draft, PART_SHARING, PART_UNIT,
                     "each server counts its own connections, so remove it");
    draft->rule.rate.period_ms = OPEN_STRIKES_MS;
    return RESULT_OK;
}

static enum result resolve_unit(struct rule_draft *draft)
{
    if (draft->rule.unit == XL_OPEN)
        return resolve_open(draft);
    if (!said(draft, PART_RATE))
        return BAD_INPUT("rule '%s' has no rate; add one, like 'limit %s 100/s'", draft->rule.name,
                         draft->rule.name);
    if (draft->rate_unit != XL_BYTES)
        return RESULT_OK;
    if (said(draft, PART_UNIT))
        return clash(draft, PART_UNIT, PART_RATE,
                     "a rate in bytes needs no unit, so remove it or give a count like 100/s");
    draft->rule.unit = XL_BYTES;
    return RESULT_OK;
}

static enum result refuse_packet_words(const struct rule_draft *draft)
{
    static const enum rule_part parts[] = {
        PART_PROTOCOL,  PART_PORT,    PART_SOURCE_PORT, PART_TO,     PART_INTERFACE,
        PART_REPLIES,   PART_FLAGS,   PART_NOT_FLAGS,   PART_LENGTH, PART_TTL,
        PART_ICMP_TYPE, PART_PAYLOAD, PART_FRAGMENT,    PART_STRAY};

    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        if (said(draft, parts[i]))
            return clash(
                draft, parts[i], PART_UNIT,
                "it describes packets, so remove it and match requests with 'route' or 'from'");
    if (draft->rule.per_destination)
        return clash(draft, PART_KEY, PART_UNIT,
                     "a request shows no destination, so write a rule for each 'route'");
    if (draft->rule.action == XL_REJECT || draft->rule.action == XL_TRUNCATE)
        return clash(draft, PART_ACTION, PART_UNIT,
                     "a refused request is always answered, so remove it");
    return RESULT_OK;
}

static enum result refuse_request_words(const struct rule_draft *draft)
{
    const bool used[RULE_PARTS] = {
        [PART_ROUTE] = said(draft, PART_ROUTE),
        [PART_METHOD] = said(draft, PART_METHOD),
        [PART_KEY] = draft->rule.per_key,
        [PART_BUDGET] = said(draft, PART_BUDGET),
        [PART_ALGORITHM] = draft->rule.algorithm == XL_LEAKY,
        [PART_SHARING] = draft->rule.sharing == XL_SHARED_STRICT,
    };

    for (enum rule_part part = 0; part < RULE_PARTS; part++)
        if (used[part])
            return BAD_INPUT("'%s' is only for requests asked through /check; count 'requests' in "
                             "this rule, or remove it",
                             draft->said[part]);
    return RESULT_OK;
}

/* A part that only some protocols have. */
struct protocol_need {
    enum rule_part part;
    uint8_t protocols[2];
    const char *remedy;
};

#define PORTS_REMEDY "only tcp and udp have ports, so give other protocols a rule without them"
#define FLAGS_REMEDY "only tcp has flags, so give other protocols a rule without them"

static const struct protocol_need protocol_needs[] = {
    {PART_UNIT,
     {IPPROTO_TCP, IPPROTO_TCP},
     "connections are TCP SYNs, so count packets for other protocols"},
    {PART_FLAGS, {IPPROTO_TCP, IPPROTO_TCP}, FLAGS_REMEDY},
    {PART_NOT_FLAGS, {IPPROTO_TCP, IPPROTO_TCP}, FLAGS_REMEDY},
    {PART_STRAY, {IPPROTO_TCP, IPPROTO_TCP}, "only tcp has connections, so remove one"},
    {PART_PORT, {IPPROTO_TCP, IPPROTO_UDP}, PORTS_REMEDY},
    {PART_SOURCE_PORT, {IPPROTO_TCP, IPPROTO_UDP}, PORTS_REMEDY},
    {PART_PAYLOAD, {IPPROTO_TCP, IPPROTO_UDP}, "a payload is read only after a tcp or udp header"},
    {PART_ICMP_TYPE,
     {IPPROTO_ICMP, IPPROTO_ICMPV6},
     "only icmp has types, so give it a rule of its own"},
};

/* With no protocol named, the first need sets them, as the narrowest come first. */
static enum result resolve_protocols(struct rule_draft *draft)
{
    bool *protocols = draft->rule.protocols;
    enum rule_part setter = PART_PROTOCOL;

    for (size_t i = 0; i < ARRAY_SIZE(protocol_needs); i++) {
        const struct protocol_need *need = &protocol_needs[i];

        if (need->part == PART_UNIT ? !rule_counts_connections(&draft->rule)
                                    : !said(draft, need->part))
            continue;
        if (!said(draft, setter)) {
            protocols[need->protocols[0]] = protocols[need->protocols[1]] = true;
            setter = need->part;
        }
        for (size_t protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
            if (protocols[protocol] && protocol != need->protocols[0] &&
                protocol != need->protocols[1])
                return clash(draft, need->part, setter, need->remedy);
    }
    if (!said(draft, setter))
        memset(protocols, true, PROTOCOL_COUNT);
    return RESULT_OK;
}

enum result rule_resolve_matches(struct rule_draft *draft)
{
    struct rule *rule = &draft->rule;

    rule->fragment = said(draft, PART_FRAGMENT);
    if (rule->flags_set & rule->flags_clear)
        return clash(draft, PART_NOT_FLAGS, PART_FLAGS,
                     "no packet has a flag and lacks it, so name it once");
    if (rule->unit == XL_CONNECTIONS &&
        ((rule->flags_set & TH_ACK) || (rule->flags_clear & TH_SYN)))
        return clash(draft, rule->flags_set & TH_ACK ? PART_FLAGS : PART_NOT_FLAGS, PART_UNIT,
                     "connections are SYNs with no ACK, so count packets instead");
    return resolve_protocols(draft);
}

static enum result resolve_algorithm(struct rule_draft *draft)
{
    struct rule *rule = &draft->rule;

    if (!said(draft, PART_ALGORITHM))
        rule->algorithm = default_algorithm(rule);
    if (rule->rate.period_ms == XL_MONTH_MS &&
        (rule->algorithm != XL_FIXED || said(draft, PART_BURST)))
        return clash(draft, rule->algorithm != XL_FIXED ? PART_ALGORITHM : PART_BURST, PART_RATE,
                     "a calendar month is always 'fixed', so remove it or write a period like 30d");
    if (!said(draft, PART_BURST)) {
        rule->burst = rule->rate.amount;
        return RESULT_OK;
    }
    if (rule->algorithm != XL_BUCKET && said(draft, PART_ALGORITHM))
        return clash(draft, PART_BURST, PART_ALGORITHM, "only 'bucket' has a burst");
    if (rule->algorithm != XL_BUCKET)
        return BAD_INPUT("only a bucket has a burst; write 'bucket %s'", draft->said[PART_BURST]);
    if (draft->burst_unit == XL_BYTES && rule->unit != XL_BYTES)
        return clash(draft, PART_BURST, PART_RATE, "give both in bytes, or neither");
    if (!rule->rate.amount)
        return clash(draft, PART_BURST, PART_RATE,
                     "the bucket would never refill, so raise the rate or remove the burst");
    if (!rule->burst)
        return BAD_INPUT("'%s' admits nothing; give at least 1, or the rate 0/s to refuse all",
                         draft->said[PART_BURST]);
    return RESULT_OK;
}

/* How many requests leave within the longest wait. */
static uint64_t longest_queue(struct rate rate)
{
    const unsigned __int128 count =
        (unsigned __int128)rate.amount * LEAKY_MAX_WAIT_MS / rate.period_ms;

    /* One more is in service, and the two together are a bucket's burst. */
    return count < XL_MAX_AMOUNT ? (uint64_t)count : XL_MAX_AMOUNT - 1;
}

static enum result resolve_queue(const struct rule_draft *draft)
{
    const struct rule *rule = &draft->rule;

    if (rule->algorithm != XL_LEAKY && said(draft, PART_QUEUE))
        return BAD_INPUT("only 'leaky' has a queue; write 'requests leaky %s'",
                         draft->said[PART_QUEUE]);
    if (rule->algorithm != XL_LEAKY)
        return RESULT_OK;
    if (!rule->rate.amount)
        return clash(draft, PART_ALGORITHM, PART_RATE,
                     "the queue would never move, so raise the rate");

    const uint64_t longest = longest_queue(rule->rate);
    if (!said(draft, PART_QUEUE))
        return BAD_INPUT(
            "'leaky' needs the length of its queue; write 'leaky queue N', with N up to %" PRIu64
            " at this rate",
            longest);
    if (rule->queue > longest)
        return BAD_INPUT("'%s' at %s would hold a request for over %d s; write 'queue %" PRIu64
                         "' or less, or raise the rate",
                         draft->said[PART_QUEUE], draft->said[PART_RATE], LEAKY_MAX_WAIT_MS / 1000,
                         longest);
    return RESULT_OK;
}

static enum result resolve_sharing(const struct rule_draft *draft)
{
    const struct rule *rule = &draft->rule;

    if (rule->sharing != XL_LOCAL && rule->algorithm == XL_LEAKY)
        return clash(draft, PART_ALGORITHM, PART_SHARING,
                     "a queue is kept on one host, so share a 'bucket' instead");
    if (rule->sharing != XL_SHARED_STRICT)
        return RESULT_OK;
    if (rule->action == XL_OBSERVE)
        return clash(draft, PART_ACTION, PART_SHARING,
                     "a rule that only counts need not wait for Redis, so write 'shared' alone");
    if (rule->rate.amount > STRICT_MAX_AMOUNT || rule->burst > STRICT_MAX_AMOUNT)
        return clash(draft, rule->rate.amount > STRICT_MAX_AMOUNT ? PART_RATE : PART_BURST,
                     PART_SHARING,
                     "that is exact only up to 1G, so give less, or write 'shared' alone");
    return RESULT_OK;
}

static enum result resolve_ban(struct rule_draft *draft)
{
    const enum rule_part detail = said(draft, PART_BAN_ALL) ? PART_BAN_ALL : PART_BAN_AFTER;

    if (said(draft, detail) && !said(draft, PART_BAN))
        return BAD_INPUT("'%s' belongs to a ban; write it like 'ban 10min %s', or remove it",
                         draft->said[detail], draft->said[detail]);
    if (said(draft, PART_BAN) && (draft->rule.per_total || draft->rule.per_destination))
        return clash(draft, PART_BAN, PART_KEY,
                     "it would ban everyone, so ban in a rule that counts per source");
    draft->rule.ban_all = said(draft, PART_BAN_ALL);
    return RESULT_OK;
}

bool is_verified_by_default(const struct rule *rule)
{
    return rule->unit == XL_CONNECTIONS && !rule->per_total && !rule->per_destination;
}

static enum result resolve_verified(struct rule_draft *draft)
{
    struct rule *rule = &draft->rule;

    if (!said(draft, PART_VERIFIED))
        rule->verified = is_verified_by_default(rule);
    else if (rule->unit != XL_CONNECTIONS)
        return BAD_INPUT("'%s' is only for SYNs, which can be challenged; count 'connections' in "
                         "this rule, or remove it",
                         draft->said[PART_VERIFIED]);
    return RESULT_OK;
}

static enum result resolve_stray(struct rule_draft *draft)
{
    struct rule *rule = &draft->rule;

    rule->stray = said(draft, PART_STRAY);
    if (rule->stray && (rule->unit == XL_CONNECTIONS || rule->replies))
        return clash(draft, PART_STRAY, rule->replies ? PART_REPLIES : PART_UNIT,
                     "a stray is neither a SYN nor a reply, so remove one");
    if (rule->stray && rule->ban_ms)
        return clash(draft, PART_BAN, PART_STRAY,
                     "anyone can forge such a packet, so remove the ban");
    return RESULT_OK;
}

static enum result resolve_truncate(const struct rule_draft *draft)
{
    if (draft->rule.action == XL_TRUNCATE && !draft->rule.protocols[IPPROTO_UDP])
        return BAD_INPUT("'truncate' answers DNS queries over UDP, and this rule matches no UDP; "
                         "write it like 'udp port 53 truncate', or remove it");
    return RESULT_OK;
}

static enum result resolve_automatic(struct rule_draft *draft)
{
    draft->rule.automatic = said(draft, PART_AUTOMATIC);
    if (draft->rule.automatic && !said(draft, PART_FOR))
        return BAD_INPUT("an automatic rule must end; add 'for DURATION', or remove 'automatic' "
                         "to make the rule your own");
    return RESULT_OK;
}

enum result rule_resolve(struct rule_draft *draft)
{
    struct rule *rule = &draft->rule;

    rule->otherwise = said(draft, PART_OTHERWISE);
    rule->also = said(draft, PART_ALSO);
    rule->replies = said(draft, PART_REPLIES);
    if (rule->per_total)
        memset(rule->key_length, 0, sizeof(rule->key_length));
    if (!strcmp(rule->budget, rule->name))
        *rule->budget = '\0';
    if (rule->also && rule->otherwise)
        return clash(draft, PART_ALSO, PART_OTHERWISE,
                     "one 'otherwise' rule takes nothing from another, so remove 'also'");
    TRY(resolve_unit(draft));
    TRY(rule->unit == XL_REQUESTS ? refuse_packet_words(draft) : refuse_request_words(draft));
    TRY(rule_resolve_matches(draft));
    if (!said(draft, PART_FROM) && said(draft, PART_NOT_FROM)) {
        rule->from = rule->except;
        rule->from.negated = true;
        rule->except = (struct address_match){0};
    }
    TRY(resolve_algorithm(draft));
    TRY(resolve_queue(draft));
    TRY(resolve_sharing(draft));
    TRY(resolve_ban(draft));
    TRY(resolve_stray(draft));
    TRY(resolve_truncate(draft));
    TRY(resolve_automatic(draft));
    return resolve_verified(draft);
}
