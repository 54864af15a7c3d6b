#include "policy/grammar/print.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <string.h>

#include "policy/grammar/details.h"
#include "policy/grammar/match.h"
#include "policy/grammar/nat64.h"
#include "policy/grammar/rule.h"
#include "policy/model/lists.h"
#include "policy/text/quantity.h"
#include "util/memory.h"

enum {
    LINE_WIDTH = 100
};

/* What goes before the next item of a list: `*lead` the first time, then a comma. */
static const char *next_lead(const char **lead)
{
    const char *now = *lead;

    *lead = ",";
    return now;
}

static void print_protocol_list(const bool protocols[PROTOCOL_COUNT], FILE *out)
{
    const bool icmp = protocols[IPPROTO_ICMP] && protocols[IPPROTO_ICMPV6];
    const size_t named = protocols[IPPROTO_TCP] + protocols[IPPROTO_UDP] + 2 * icmp;
    const size_t count = protocols_count(protocols);
    const char *lead = count == named ? " " : " proto ";

    if (protocols[IPPROTO_TCP])
        fprintf(out, "%stcp", next_lead(&lead));
    if (protocols[IPPROTO_UDP])
        fprintf(out, "%sudp", next_lead(&lead));
    if (icmp)
        fprintf(out, "%sicmp", next_lead(&lead));
    for (unsigned number = 0; number < PROTOCOL_COUNT; number++) {
        const bool has_name = number == IPPROTO_TCP || number == IPPROTO_UDP ||
                              (icmp && (number == IPPROTO_ICMP || number == IPPROTO_ICMPV6));

        if (protocols[number] && !has_name)
            fprintf(out, "%s%u", next_lead(&lead), number);
    }
}

static void print_protocols(const bool protocols[PROTOCOL_COUNT], FILE *out)
{
    const bool is_negated = protocols_count(protocols) > PROTOCOL_COUNT / 2;
    bool listed[PROTOCOL_COUNT];

    for (size_t i = 0; i < PROTOCOL_COUNT; i++)
        listed[i] = protocols[i] != is_negated;
    if (is_negated && protocols_count(listed))
        fputs(" not", out);
    print_protocol_list(listed, out);
}

static void print_numbers(const char *lead, const struct number_kind *kind,
                          const struct number_match *match, FILE *out)
{
    if (match->negated)
        fputs(" not", out);
    for (size_t i = 0; i < match->count; i++) {
        const struct number_range range = match->ranges[i];

        fprintf(out, "%s%u%s", next_lead(&lead), range.first, range.last == range.first ? "" : "-");
        if (range.last != range.first && !(kind->has_open_end && range.last == kind->most))
            fprintf(out, "%u", range.last);
    }
}

static void print_addresses(const char *lead, const char *separator,
                            const struct address_match *match, FILE *out)
{
    char text[RANGE_TEXT_SIZE];

    for (size_t i = 0; i < match->ranges.count; i++, lead = separator)
        fprintf(out, "%s%s", lead, range_format(match->ranges.items[i], text));
    for (size_t i = 0; i < match->tier_count; i++, lead = separator)
        fprintf(out, "%s@%s", lead, match->tiers[i]);
}

static void print_match(const struct rule *rule, FILE *out)
{
    print_protocols(rule->protocols, out);
    icmp_types_print(" type ", &rule->icmp_type, out);
    print_numbers(" port ", &port_numbers, &rule->port, out);
    print_numbers(" sport ", &port_numbers, &rule->source_port, out);
    flags_print(" flags ", rule->flags_set, out);
    flags_print(" not flags ", rule->flags_clear, out);
    print_numbers(" length ", &length_numbers, &rule->length, out);
    print_numbers(" ttl ", &ttl_numbers, &rule->ttl, out);
    pattern_print(" payload ", &rule->payload, out);
    if (rule->fragment)
        fputs(" fragment", out);
    if (rule->stray)
        fputs(" stray", out);
    print_addresses(rule->from.negated ? " not from " : " from ", ",", &rule->from, out);
    print_addresses(" not from ", ",", &rule->except, out);
    print_addresses(" to ", ",", &rule->to, out);
    if (*rule->interface) {
        fputs(" on ", out);
        word_print(rule->interface, out);
    }
    names_print("route", &rule->routes, out);
    names_print("method", &rule->methods, out);
    if (rule->otherwise)
        fputs(" otherwise", out);
    if (rule->also)
        fputs(" also", out);
    if (rule->replies)
        fputs(" replies", out);
}

static void print_key(const struct rule *rule, FILE *out)
{
    static const char *const keyings[] = {
        [XL_BY_KEY] = "key", [XL_BY_CUSTOMER] = "customer", [XL_BY_SUBJECT] = "subject"};
    const bool has_lengths =
        rule->key_length[XL_IPV4] != SOURCE_LENGTH_IPV4 ||
        rule->key_length[XL_IPV6] !=
            (rule->per_destination ? family_bits(XL_IPV6) : SOURCE_LENGTH_IPV6);

    if (rule->per_key) {
        fprintf(out, " per %s", keyings[rule->per_key]);
        return;
    }
    if (rule->per_total) {
        fputs(" per total", out);
        return;
    }
    if (rule->per_destination || has_lengths)
        fputs(rule->per_destination ? " per destination" : " per", out);
    if (has_lengths)
        fprintf(out, " /%u,/%u", rule->key_length[XL_IPV4], rule->key_length[XL_IPV6]);
}

static void print_counting(const struct rule *rule, FILE *out)
{
    static const char *const algorithms[] = {
        [XL_SLIDING] = "sliding", [XL_FIXED] = "fixed", [XL_ANCHORED] = "anchored",
        [XL_BUCKET] = "bucket",   [XL_LEAKY] = "leaky",
    };
    const bool has_burst = rule->algorithm == XL_BUCKET && rule->burst != rule->rate.amount;
    char text[QUANTITY_TEXT_SIZE];

    print_key(rule, out);
    if (*rule->budget)
        fprintf(out, " budget %s", rule->budget);
    if (has_burst || rule->algorithm != default_algorithm(rule))
        fprintf(out, " %s", algorithms[rule->algorithm]);
    if (has_burst)
        fprintf(out, " burst %s", amount_format(rule->burst, rule->unit, text));
    if (rule->algorithm == XL_LEAKY)
        fprintf(out, " queue %" PRIu64, rule->queue);
    if (rule->sharing != XL_LOCAL)
        fputs(rule->sharing == XL_SHARED_STRICT ? " shared strict" : " shared", out);
}

static void print_action(const struct rule *rule, FILE *out)
{
    static const char *const actions[] = {[XL_DROP] = "",
                                          [XL_REJECT] = " reject",
                                          [XL_OBSERVE] = " observe",
                                          [XL_TRUNCATE] = " truncate"};
    char text[QUANTITY_TEXT_SIZE];

    if (rule->verified != is_verified_by_default(rule))
        fputs(rule->verified ? " verified" : " unverified", out);
    fputs(actions[rule->action], out);
    if (!rule->ban_ms)
        return;
    fprintf(out, " ban %s%s", duration_format(rule->ban_ms, text), rule->ban_all ? " all" : "");
    if (rule->ban_after > 1)
        fprintf(out, " after %u", rule->ban_after);
}

static void print_term(const struct rule *rule, FILE *out)
{
    char text[QUANTITY_TEXT_SIZE];

    if (rule->automatic)
        fputs(" automatic", out);
    if (rule->duration_ms)
        fprintf(out, " for %s", duration_format(rule->duration_ms, text));
}

char *rule_words(const struct rule *rule)
{
    char rate[QUANTITY_TEXT_SIZE];
    char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    if (rule->unit == XL_OPEN)
        fprintf(out, "%s open", amount_format(rule->rate.amount, rule->unit, rate));
    else
        fputs(rate_format(rule->rate, rule->unit, rate), out);
    if (rule->unit == XL_CONNECTIONS)
        fputs(" connections", out);
    if (rule->unit == XL_REQUESTS)
        fputs(" requests", out);
    print_match(rule, out);
    print_counting(rule, out);
    print_action(rule, out);
    print_term(rule, out);
    fclose(out);
    return text;
}

char *rule_match_words(const struct rule *rule)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    print_match(rule, out);
    fclose(out);
    return text;
}

char *allow_scope_words(const struct rule *allow)
{
    struct rule scope = *allow;

    scope.from = (struct address_match){0};
    return rule_match_words(&scope);
}

char *allow_words(const struct rule *allow)
{
    AUTO_FREE char *scope = allow_scope_words(allow);
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    print_addresses(" ", " ", &allow->from, out);
    fputs(scope, out);
    fclose(out);
    return format_text("%s", text + (*text == ' '));
}

void rule_print(const struct rule *rule, const char *margin, FILE *out)
{
    AUTO_FREE char *words = rule_words(rule);

    fprintf(out, "%slimit %s %s\n", margin, rule->name, words);
}

void list_print(const struct list *list, const char *margin, FILE *out)
{
    AUTO_FREE char *head = format_text("%s%s%s%s", margin, list_kind_name(list->kind),
                                       *list->tier ? " " : "", list->tier);
    size_t width = 0;

    if (list->path) {
        fprintf(out, "%s file ", head);
        word_print(list->path, out);
        fprintf(out, "%s\n", list->selection);
        return;
    }
    for (size_t i = 0; i < list->typed.count; i++) {
        char entry[RANGE_TEXT_SIZE];
        const size_t length = 1 + strlen(range_format(list->typed.items[i], entry));

        if (!width || width + length > LINE_WIDTH) {
            fprintf(out, "%s%s", width ? "\n" : "", head);
            width = strlen(head);
        }
        fprintf(out, " %s", entry);
        width += length;
    }
    if (width)
        fputc('\n', out);
}

void key_list_print(const struct key_list *list, const char *margin, FILE *out)
{
    fprintf(out, "%stier %s %s", margin, list->tier, *list->path ? "keys " : "empty");
    if (*list->path)
        word_print(list->path, out);
    fprintf(out, "%s\n", list->selection);
}

bool guard_equal(struct guard a, struct guard b)
{
    if (!a.enabled || !b.enabled)
        return a.enabled == b.enabled;
    return a.rate.amount == b.rate.amount && a.rate.period_ms == b.rate.period_ms;
}

void guard_print(enum xl_guard which, struct guard guard, const char *margin, FILE *out)
{
    char rate[QUANTITY_TEXT_SIZE];

    fprintf(out, "%sguard %s %s\n", margin, guard_name(which),
            guard.enabled ? rate_format(guard.rate, XL_PACKETS, rate) : "off");
}

bool defence_equal(struct defence a, struct defence b)
{
    return a.rate.amount == b.rate.amount && a.rate.period_ms == b.rate.period_ms &&
           a.unit == b.unit;
}

void defence_print(struct defence defence, const char *margin, FILE *out)
{
    char rate[QUANTITY_TEXT_SIZE];

    if (defence.rate.amount)
        fprintf(out, "%sdefend %s\n", margin, rate_format(defence.rate, defence.unit, rate));
}

void notify_print(const char *program, const char *margin, FILE *out)
{
    if (!*program)
        return;
    fprintf(out, "%snotify ", margin);
    word_print(program, out);
    fputc('\n', out);
}

char *include_line(const char *pattern)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    fputs("include ", out);
    word_print(pattern, out);
    fputc('\n', out);
    fclose(out);
    return text;
}

void lines_print(const char *text, const char *margin, FILE *out)
{
    for (const char *end; text && (end = strchr(text, '\n')); text = end + 1)
        fprintf(out, "%s%.*s\n", margin, (int)(end - text), text);
}

void policy_print_statements(const struct policy *policy, FILE *out)
{
    if (policy->observe)
        fputs("observe\n", out);
    nat64_print(policy, NULL, "", out);
    for (size_t i = 0; i < policy->list_count; i++)
        list_print(&policy->lists[i], "", out);
    for (size_t i = 0; i < policy->key_list_count; i++)
        key_list_print(&policy->key_lists[i], "", out);
    for (size_t i = 0; i < policy->allow_count; i++) {
        AUTO_FREE char *words = allow_words(&policy->allows[i]);

        fprintf(out, "allow %s\n", words);
    }
    for (size_t i = 0; i < policy->rule_count; i++)
        rule_print(&policy->rules[i], "", out);
    for (enum xl_guard guard = 0; guard < XL_GUARDS; guard++)
        if (!guard_equal(policy->guards[guard], default_guards[guard]))
            guard_print(guard, policy->guards[guard], "", out);
    if (policy->sampling_off)
        fputs("sampling off\n", out);
    defence_print(policy->defence, "", out);
    notify_print(policy->notify, "", out);
}

void policy_print(const struct policy *policy, FILE *out)
{
    for (size_t i = 0; i < policy->interface_count; i++) {
        fputs("interface ", out);
        word_print(policy->interfaces[i].name, out);
        if (policy->interfaces[i].mode != MODE_AUTO)
            fprintf(out, " %s", attach_mode_name(policy->interfaces[i].mode));
        fputc('\n', out);
    }
    if (policy->sources)
        fprintf(out, "sources %u\n", policy->sources);
    policy_print_statements(policy, out);
}
