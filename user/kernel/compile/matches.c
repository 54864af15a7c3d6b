/* The masks that tell which rules a packet matches. */
#include <string.h>
#include <zlib.h>

#include "host/network.h"
#include "kernel/compile/compile.h"
#include "policy/grammar/details.h"
#include "policy/grammar/match.h"
#include "policy/grammar/nat64.h"
#include "policy/grammar/otherwise.h"
#include "policy/grammar/print.h"
#include "util/memory.h"

struct port_masks {
    __u64 by_port[XL_PORTS];
    __u64 by_source_port[XL_PORTS];
    __u64 by_length[XL_PORTS];
};

static void add_ports(__u64 by_port[XL_PORTS], const struct number_match *match, uint64_t bit)
{
    if (!match->count || match->negated)
        for (size_t port = 0; port < XL_PORTS; port++)
            by_port[port] |= bit;
    for (size_t i = 0; i < match->count; i++)
        for (size_t port = match->ranges[i].first; port <= match->ranges[i].last; port++)
            by_port[port] = match->negated ? by_port[port] & ~bit : by_port[port] | bit;
}

static void build_port_table(struct xl_port_table *table, const __u64 by_port[XL_PORTS])
{
    size_t used = 0;

    for (size_t i = 0; i < ARRAY_SIZE(table->block_of); i++) {
        const __u64 *masks = &by_port[i * ARRAY_SIZE(*table->blocks)];
        size_t block = 0;

        while (block < used && memcmp(table->blocks[block], masks, sizeof(*table->blocks)) != 0)
            block++;
        if (block == used)
            memcpy(table->blocks[used++], masks, sizeof(*table->blocks));
        table->block_of[i] = block;
    }
}

static struct xl_length_bounds length_bounds(const __u64 by_length[XL_PORTS], uint64_t bit)
{
    const uint64_t longest = by_length[XL_PORTS - 1] & bit;
    uint32_t from = XL_PORTS;

    while (from && (by_length[from - 1] & bit) == longest)
        from--;
    return (struct xl_length_bounds){longest ? from : XL_PORTS, longest ? XL_PORTS : from};
}

static void build_port_tables(struct compilation *compilation)
{
    struct xl_policy *compiled = compilation->compiled;
    AUTO_FREE struct port_masks *masks = allocate(1, sizeof(*masks));
    const struct rule *rule = NULL;

    for (size_t number = 0; (rule = matcher_numbered(compilation->policy, compiled, number));
         number++) {
        add_ports(masks->by_port, &rule->port, 1ULL << number);
        add_ports(masks->by_source_port, &rule->source_port, 1ULL << number);
        add_ports(masks->by_length, &rule->length, 1ULL << number);
        if (rule->length.count)
            compiled->details.bounds[number] = length_bounds(masks->by_length, 1ULL << number);
    }
    build_port_table(&compiled->by_port, masks->by_port);
    build_port_table(&compiled->by_source_port, masks->by_source_port);
    build_port_table(&compiled->details.by_length, masks->by_length);
}

static void add_translator(struct xl_policy *compiled, struct prefix prefix)
{
    compiled->translators[compiled->translator_count++] =
        (struct xl_translator){prefix.address, xl_netmask(prefix.length), prefix.length};
}

static void add_packet_match(struct compilation *compilation, const struct rule *rule, uint64_t bit)
{
    struct xl_policy *compiled = compilation->compiled;

    for (size_t link = 0; link < XL_MAX_LINKS; link++)
        if (!*rule->interface || !strcmp(rule->interface, compilation->control->links[link].name))
            compiled->by_link[link] |= bit;
    for (size_t protocol = 0; protocol < XL_PROTOCOLS; protocol++)
        compiled->by_protocol[protocol] |= rule->protocols[protocol] ? bit : 0;
    compiled->bytes |= rule->unit == XL_BYTES ? bit : 0;
    compiled->with_ports |= rule->port.count || rule->source_port.count ? bit : 0;
    compiled->with_source_ports |= rule->source_port.count ? bit : 0;
    compiled->with_to |= addresses_given(&rule->to) ? bit : 0;
    compiled->connections |= rule->unit == XL_CONNECTIONS ? bit : 0;
    compiled->strays |= rule->stray ? bit : 0;
    compiled->replies |= rule->replies ? bit : 0;
}

static void add_field_masks(struct xl_details *details, const struct rule *rule, uint64_t bit)
{
    for (unsigned value = 0; value <= UINT8_MAX; value++) {
        if ((value & (rule->flags_set | rule->flags_clear)) == rule->flags_set)
            details->by_flags[value] |= bit;
        details->by_ttl[value] |= numbers_take(&rule->ttl, value) ? bit : 0;
        for (enum xl_family family = 0; family < XL_FAMILIES; family++)
            if (icmp_types_take(&rule->icmp_type, family, value))
                details->by_icmp_type[family][value] |= bit;
    }
}

static void add_details(struct xl_policy *compiled, const struct rule *rule, size_t number)
{
    struct xl_details *details = &compiled->details;
    const uint64_t bit = 1ULL << number;

    add_field_masks(details, rule, bit);
    details->patterns[number] = rule->payload;
    details->allows |= number >= compiled->rule_count ? bit : 0;
    details->with_protocol |= protocols_count(rule->protocols) < PROTOCOL_COUNT ? bit : 0;
    details->with_exceptions |= addresses_given(&rule->except) ? bit : 0;
    details->with_flags |= rule->flags_set || rule->flags_clear ? bit : 0;
    details->with_icmp_type |= icmp_types_given(&rule->icmp_type) ? bit : 0;
    details->with_payload |= rule->payload.size ? bit : 0;
    details->with_length |= rule->length.count ? bit : 0;
    details->with_fragment |= rule->fragment ? bit : 0;
    details->of_datagrams |= rule_has_field_match(rule) ? bit : 0;
    compiled->with_details =
        details->allows | details->with_exceptions | details->with_fragment | details->of_datagrams;
}

static void add_role(struct compilation *compilation, const struct rule *rule, uint64_t bit)
{
    struct xl_policy *compiled = compilation->compiled;

    compiled->all |= bit;
    if (rule->action != XL_OBSERVE) {
        compiled->enforcing |= bit;
        compiled->claiming |= rule->otherwise || rule_yields_to_otherwise(rule) ? 0 : bit;
    }
    if (rule->unit == XL_OPEN) {
        AUTO_FREE char *words = rule_match_words(rule);

        compiled->open |= bit;
        compiled->open_digest = crc32(compiled->open_digest + rule->action + 1,
                                      (const Bytef *)words, strlen(words) + 1);
    } else if (rule->action != XL_OBSERVE) {
        compiled->budgeted |= bit;
        compiled->closed |= rule->rate.amount ? 0 : bit;
        *(rule->per_total || rule->per_destination ? &compiled->pooled : &compiled->per_source) |=
            bit;
        compiled->plain_totals |= rule->per_total && !rule->verified ? bit : 0;
        compiled->verified |= rule->verified && !compilation->policy->observe ? bit : 0;
    }
    compiled->truncating |= rule->action == XL_TRUNCATE ? bit : 0;
    compiled->temporary |= rule_is_temporary(rule) ? bit : 0;
    compiled->automatic |= rule->automatic ? bit : 0;
    compiled->otherwise |= rule->otherwise ? bit : 0;
    compiled->for_strangers |= rule_spares_connections(rule) ? bit : 0;
}

static void add_match(struct compilation *compilation, const struct rule *rule, uint64_t bit)
{
    struct xl_policy *compiled = compilation->compiled;

    if (addresses_given(&rule->from)) {
        compiled->with_from |= bit;
        compiled->need_listing |= bit;
        compiled->not_from |= rule->from.negated ? bit : 0;
    }
    if (rule->unit == XL_REQUESTS)
        compiled->requests |= bit;
    else
        add_packet_match(compilation, rule, bit);
}

void compile_matches(struct compilation *compilation)
{
    const struct policy *policy = compilation->policy;
    struct xl_policy *compiled = compilation->compiled;
    const struct rule *rule = NULL;

    for (size_t number = 0; (rule = matcher_numbered(policy, compiled, number)); number++) {
        if (number < compiled->rule_count)
            add_role(compilation, rule, 1ULL << number);
        add_details(compiled, rule, number);
        add_match(compilation, rule, 1ULL << number);
    }
    for (size_t i = 0; i < policy->list_count; i++) {
        if (policy->lists[i].kind == LIST_TIER)
            compiled->need_listing |= compiled->pooled;
        else
            compiled->has_lists = true;
    }
    add_translator(compiled, NAT64_WELL_KNOWN);
    for (size_t i = 0; i < policy->nat64_count; i++)
        add_translator(compiled, policy->nat64[i]);
    build_port_tables(compilation);
    compiled->first_ephemeral_port = first_ephemeral_port();
}
