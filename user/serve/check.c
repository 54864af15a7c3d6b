#include "serve/check.h"

#include <string.h>

#include "policy/keys.h"

/* The tiers that hold a request's key, as one key list of each. */
struct customer {
    uint16_t lists[POLICY_MAX_TIERS];
    size_t count;
};

static const struct rule *rule_as_written(const struct snapshot *snapshot, size_t number)
{
    return &snapshot->written->rules[snapshot->compiled->rules[number].position];
}

static bool refresh(struct checker *checker)
{
    const struct snapshot *snapshot = &checker->view->snapshot;

    if (!view_refresh(checker->view))
        return false;
    if (checker->serial == checker->view->serial)
        return true;
    checker->serial = checker->view->serial;
    checker->unrouted_rules = checker->strict_rules = checker->leaky_rules = 0;
    for (size_t number = 0; number < snapshot->compiled->rule_count; number++) {
        const struct rule *rule = rule_as_written(snapshot, number);
        const uint64_t bit = 1ULL << number, enforcing = bit & snapshot->compiled->enforcing;

        if (!*rule->route)
            checker->unrouted_rules |= bit;
        if (rule->sharing == XL_SHARED_STRICT && checker->has_cluster)
            checker->strict_rules |= enforcing;
        if (rule->algorithm == XL_LEAKY && !snapshot->compiled->observe)
            checker->leaky_rules |= enforcing;
    }
    for (size_t i = 0; i < snapshot->written->key_list_count; i++)
        checker->rules_by_key_list[i] = rules_naming_tier(snapshot->written, snapshot->compiled,
                                                          snapshot->written->key_lists[i].tier);
    return true;
}

static uint64_t rules_for_route(const struct checker *checker, const struct request *request)
{
    const struct snapshot *snapshot = &checker->view->snapshot;
    const char *route = request->route;
    uint64_t rules = checker->unrouted_rules;

    for (uint64_t left = *route ? snapshot->compiled->requests & ~rules : 0; left; left &= left - 1)
        if (strcmp(rule_as_written(snapshot, __builtin_ctzll(left))->route, route) == 0)
            rules |= left & -left;
    return request->route_only ? rules & ~checker->unrouted_rules : rules;
}

static void identify(const struct checker *checker, const struct request *request,
                     struct customer *customer)
{
    const struct policy *policy = checker->view->snapshot.written;
    const char *last_tier = "";

    customer->count = 0;
    for (size_t i = 0; request->has_key && i < policy->key_list_count; i++) {
        const struct key_list *list = &policy->key_lists[i];

        if (strcmp(list->tier, last_tier) != 0 && key_list_find(list, request->key)) {
            customer->lists[customer->count++] = i;
            last_tier = list->tier;
        }
    }
}

/* The tier by which a rule took the request, or else the customer's first. */
static const char *tier_under(const struct checker *checker, const struct customer *customer,
                              uint64_t rule_bit)
{
    const struct snapshot *snapshot = &checker->view->snapshot;
    const struct key_list *lists = snapshot->written->key_lists;

    for (size_t i = 0; i < customer->count; i++)
        if (checker->rules_by_key_list[customer->lists[i]].from & rule_bit)
            return lists[customer->lists[i]].tier;
    if (customer->count)
        return lists[customer->lists[0]].tier;
    if (!rule_bit)
        return "";

    const struct address_match *from = &rule_as_written(snapshot, __builtin_ctzll(rule_bit))->from;

    return from->tier_count == 1 && !from->ranges.count && !from->negated ? from->tiers[0] : "";
}

static void meter(const struct checker *checker, const struct check *check,
                  const struct customer *customer)
{
    const struct snapshot *snapshot = &checker->view->snapshot;
    const struct xl_answer *answer = &check->exchange.answer;
    const bool admitted = check->reply.kind == REPLY_ADMITTED;
    uint64_t rules = answer->verdict.rules & snapshot->compiled->enforcing;
    char name[KEY_LABEL_SIZE];
    struct metered metered = {
        .customer = customer->count ? key_name(snapshot->written, check->request.key, name) : NULL,
    };

    if (!admitted)
        rules = answer->verdict.refuser ? 1ULL << (answer->verdict.refuser - 1) : 0;
    do {
        /* A ban on everything may come from a rule that the request does not match. */
        metered.tier = tier_under(checker, customer, rules & -rules & answer->verdict.rules);
        metered.rule = rules ? snapshot->compiled->rules[__builtin_ctzll(rules)].name : "";
        checker->meter(checker->meter_argument, metered, admitted);
        rules &= rules - 1;
    } while (rules);
}

static bool ask(const struct checker *checker, struct xl_exchange *exchange)
{
    exchange->ask.generation = checker->view->snapshot.generation;
    return asker_ask(checker->view->asker, &exchange->ask, &exchange->answer) == RESULT_OK;
}

static void conclude(const struct checker *checker, struct check *check,
                     const struct customer *customer, const struct strict_verdict *strict)
{
    check->strict_rules = 0;
    check->reply = reply_to(checker->view, &check->exchange, strict);
    check->queued &= check->reply.kind == REPLY_ADMITTED;
    meter(checker, check, customer);
}

/* These of its rules that still exist, by their numbers in the policy now in force. */
static uint64_t renumber(const struct xl_policy *policy, const struct check *check, uint64_t rules)
{
    uint64_t renumbered = 0;

    for (uint64_t left = rules; left; left &= left - 1) {
        const struct xl_rule *rule = rule_with_id(policy, check->rule_ids[__builtin_ctzll(left)]);

        if (rule)
            renumbered |= rule_bit(policy, rule) & policy->requests;
    }
    return renumbered;
}

/* Makes a provisional admission final, or takes it back if `verdict.rule` has refused. */
static void settle(struct checker *checker, struct check *check, struct strict_verdict verdict,
                   bool from_redis)
{
    struct xl_exchange *exchange = &check->exchange;
    const uint64_t matched = exchange->answer.verdict.rules;
    const uint64_t deciding = verdict.outcome == STRICT_UNKNOWN ? 0 : 1ULL << verdict.rule;
    struct customer customer;

    while (refresh(checker)) {
        const struct xl_policy *policy = checker->view->snapshot.compiled;
        const uint64_t decider = renumber(policy, check, deciding);

        exchange->ask.rules = renumber(policy, check, matched);
        exchange->ask.rule = verdict.rule = decider ? __builtin_ctzll(decider) : 0;
        exchange->ask.question =
            decider && verdict.outcome == STRICT_REFUSED ? XL_ASK_OVERRULE : XL_ASK_CONFIRM;
        if (!ask(checker, exchange))
            break;
        if (exchange->answer.stale)
            continue;
        identify(checker, &check->request, &customer);
        conclude(checker, check, &customer, from_redis && decider ? &verdict : NULL);
        return;
    }
    check->strict_rules = 0;
    check->queued = false;
}

void check_settle(struct checker *checker, struct check *check, struct strict_verdict verdict)
{
    settle(checker, check, verdict, true);
}

static bool judge(struct checker *checker, struct check *check, struct customer *customer)
{
    struct request *request = &check->request;
    struct xl_ask *question = &check->exchange.ask;

    do {
        if (!refresh(checker))
            return false;
        request->source = compiled_untranslate(checker->view->snapshot.compiled, request->source);
        identify(checker, request, customer);
        *question = (struct xl_ask){
            .question = XL_ASK_REQUEST,
            .source = request->source.address,
            .family = request->source.family,
            .rules = rules_for_route(checker, request),
            .provisional =
                checker->strict_rules | (request->cannot_wait ? checker->leaky_rules : 0),
        };
        for (size_t i = 0; i < customer->count; i++) {
            const struct tier_rules *naming = &checker->rules_by_key_list[customer->lists[i]];

            question->has_key = true;
            question->api_key = request->key;
            question->key_rules |= naming->from;
            question->rules &= ~naming->except;
        }
        if (!ask(checker, &check->exchange))
            return false;
    } while (check->exchange.answer.stale);
    return true;
}

void check_begin(struct checker *checker, struct check *check)
{
    const struct xl_answer *answer = &check->exchange.answer;
    struct customer customer;

    check->reply = (struct reply){.kind = REPLY_UNAVAILABLE};
    check->strict_rules = 0;
    check->queued = false;
    /* With no rule left to ask, it must not be counted a second time. */
    if (check->request.route_only && refresh(checker) &&
        !rules_for_route(checker, &check->request)) {
        check->reply.kind = REPLY_ADMITTED;
        return;
    }
    if (!judge(checker, check, &customer))
        return;

    const uint64_t charged = answer->verdict.reason == XL_PASSED ? answer->verdict.rules : 0;
    const struct departure departure =
        departure_of(checker->view, &check->exchange, charged & checker->leaky_rules);

    check->queued = charged & checker->leaky_rules;
    check->release_us = answer->now_ms * 1000 + departure.delay_us;
    if (!(charged & check->exchange.ask.provisional)) {
        conclude(checker, check, &customer, NULL);
        return;
    }
    for (size_t number = 0; number < XL_MAX_RULES; number++)
        check->rule_ids[number] = checker->view->snapshot.compiled->rules[number].id;
    check->strict_rules = charged & checker->strict_rules;
    if (check->request.cannot_wait && departure.delay_us)
        settle(checker, check,
               (struct strict_verdict){.outcome = STRICT_REFUSED, .rule = departure.rule}, false);
    else if (!check->strict_rules)
        settle(checker, check, (struct strict_verdict){.outcome = STRICT_UNKNOWN}, false);
}
