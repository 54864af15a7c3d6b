#include "serve/check.h"

#include <string.h>

#include "policy/keys.h"
#include "policy/names.h"
#include "util/text.h"

struct customer {
    const char *label;                /* or NULL */
    uint16_t lists[POLICY_MAX_TIERS]; /* one of each tier that holds the request's key */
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
    checker->selective_rules = checker->strict_rules = checker->leaky_rules = 0;
    for (size_t number = 0; number < snapshot->compiled->rule_count; number++) {
        const struct rule *rule = rule_as_written(snapshot, number);
        const uint64_t bit = 1ULL << number, enforcing = bit & snapshot->compiled->enforcing;

        if (rule->routes.count || rule->methods.count)
            checker->selective_rules |= bit;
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

static uint64_t rules_taking(const struct checker *checker, const char *route, const char *method)
{
    uint64_t rules = ~checker->selective_rules;

    for (uint64_t left = checker->selective_rules; left; left &= left - 1) {
        const struct rule *rule = rule_as_written(&checker->view->snapshot, __builtin_ctzll(left));

        if (names_take(&rule->routes, route) && names_take(&rule->methods, method))
            rules |= left & -left;
    }
    return rules;
}

static uint64_t rules_to_ask(const struct checker *checker, const struct request *request)
{
    uint64_t rules = rules_taking(checker, request->route, request->method);

    for (size_t i = 0; request->route_only && i < xl_max(request->earlier_count, 1); i++)
        rules &= ~rules_taking(checker, request->earlier_routes[i], request->method);
    return rules;
}

static void identify(const struct checker *checker, const struct request *request,
                     struct customer *customer)
{
    const struct policy *policy = checker->view->snapshot.written;
    const char *last_tier = "";

    customer->count = 0;
    customer->label = NULL;
    for (size_t i = 0; request->has_key && i < policy->key_list_count; i++) {
        const struct key_list *list = &policy->key_lists[i];
        const struct api_key *key = key_list_find(list, request->key);

        if (key && *key->label && !customer->label)
            customer->label = key->label;
        if (key && strcmp(list->tier, last_tier) != 0) {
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

/* The tier is the one by which the first of its rules took it, or else the key's first. */
static void name_customer(const struct checker *checker, const struct customer *customer,
                          uint64_t rules, struct check *check)
{
    struct reply *reply = &check->reply;
    uint64_t by_key = 0;
    const char *tier = "";

    if (customer->label)
        text_copy(reply->customer, sizeof(reply->customer), customer->label);
    else if (customer->count)
        key_name(checker->view->snapshot.written, check->request.key, reply->customer);
    for (size_t i = 0; i < customer->count; i++)
        by_key |= checker->rules_by_key_list[customer->lists[i]].from & rules;
    if (customer->count)
        tier = tier_under(checker, customer, by_key & -by_key);
    for (; rules && !*tier; rules &= rules - 1)
        tier = tier_under(checker, customer, rules & -rules);
    text_copy(reply->tier, sizeof(reply->tier), tier);
}

static void meter(const struct checker *checker, const struct check *check,
                  const struct customer *customer)
{
    const struct snapshot *snapshot = &checker->view->snapshot;
    const struct judgement *judgement = &check->judgement;
    const bool admitted = check->reply.kind == REPLY_ADMITTED;
    uint64_t rules = judgement->verdict.rules & snapshot->compiled->enforcing;
    struct metered metered = {
        .customer = customer->count ? check->reply.customer : NULL,
        .surcharge = check->request.surcharge,
    };

    if (!admitted)
        rules = judgement->verdict.refuser ? 1ULL << (judgement->verdict.refuser - 1) : 0;
    do {
        /* A ban on everything may come from a rule that the request does not match. */
        metered.tier = tier_under(checker, customer, rules & -rules & judgement->verdict.rules);
        metered.rule = rules ? snapshot->compiled->rules[__builtin_ctzll(rules)].name : "";
        checker->meter(checker->meter_argument, metered, admitted);
        rules &= rules - 1;
    } while (rules);
}

static bool judge(struct checker *checker, struct check *check, struct customer *customer)
{
    struct request *request = &check->request;
    struct ask *question = &check->judgement.ask;

    do {
        if (!refresh(checker))
            return false;
        request->source = compiled_untranslate(checker->view->snapshot.compiled, request->source);
        identify(checker, request, customer);
        *question = (struct ask){
            .source = request->source,
            .rules = rules_to_ask(checker, request),
            .provisional =
                checker->strict_rules | (request->cannot_wait ? checker->leaky_rules : 0),
            .cost = request_cost(request) ?: 1,
            .only_looks = request->only_asks,
        };
        for (size_t i = 0; i < customer->count; i++) {
            const struct tier_rules *naming = &checker->rules_by_key_list[customer->lists[i]];

            question->has_key = true;
            question->api_key = request->key;
            question->key_rules |= naming->from;
            question->rules &= ~naming->except;
        }
        if (question->has_key && question->rules & checker->view->snapshot.compiled->per_customer)
            question->customer = customer->label ? label_digest(customer->label) : request->key;
    } while (!judge_request(&checker->view->judge, &check->judgement));
    return true;
}

static void conclude(const struct checker *checker, struct check *check,
                     const struct customer *customer, const struct strict_budgets *strict)
{
    check->strict_rules = 0;
    reply_to(checker->view, &check->judgement, strict, &check->reply);
    name_customer(checker, customer, check->judgement.verdict.rules, check);
    check->queued &= check->reply.kind == REPLY_ADMITTED;
    if (!check->request.only_asks)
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

static void renumber_budgets(const struct xl_policy *policy, const struct check *check,
                             const struct strict_verdict *verdict, struct strict_budgets *strict)
{
    const struct strict_budget deciding = {verdict->remaining, verdict->wait_ms,
                                           verdict->whole_in_ms};

    strict->rules = 0;
    if (verdict->outcome == STRICT_UNKNOWN)
        return;
    for (uint64_t left = verdict->rules | 1ULL << verdict->rule; left; left &= left - 1) {
        const uint64_t bit = renumber(policy, check, left & -left);

        if (bit)
            strict->by_rule[__builtin_ctzll(bit)] =
                verdict->rules & left & -left ? verdict->budgets[__builtin_ctzll(left)] : deciding;
        strict->rules |= bit;
    }
}

/* Makes a provisional admission final, or takes it back if one of `refusers` still exists. */
static bool confirm(struct checker *checker, struct check *check, uint64_t refusers,
                    struct customer *customer)
{
    struct xl_verdict *verdict = &check->judgement.verdict;
    const uint64_t matched = verdict->rules;

    do {
        if (!refresh(checker))
            return false;

        const struct xl_policy *policy = checker->view->snapshot.compiled;
        const uint64_t refuser = renumber(policy, check, refusers);

        *verdict = (struct xl_verdict){.rules = renumber(policy, check, matched)};
        if (refuser)
            *verdict =
                (struct xl_verdict){verdict->rules, XL_REASON_LIMIT, __builtin_ctzll(refuser) + 1};
    } while (!judge_confirm(&checker->view->judge, &check->judgement));
    identify(checker, &check->request, customer);
    return true;
}

/* In place of that, for a request that only asks. */
static bool look_again(struct checker *checker, struct check *check, uint64_t refusers,
                       struct customer *customer)
{
    struct xl_verdict *verdict = &check->judgement.verdict;

    if (!judge(checker, check, customer))
        return false;

    const uint64_t refuser = renumber(checker->view->snapshot.compiled, check, refusers);

    if (refuser && verdict->reason == XL_PASSED)
        *verdict =
            (struct xl_verdict){verdict->rules, XL_REASON_LIMIT, __builtin_ctzll(refuser) + 1};
    return true;
}

static void settle(struct checker *checker, struct check *check, uint64_t refusers,
                   const struct strict_verdict *verdict)
{
    struct strict_budgets strict;
    struct customer customer;

    if (!(check->request.only_asks ? look_again : confirm)(checker, check, refusers, &customer)) {
        check->strict_rules = 0;
        check->queued = false;
        return;
    }
    if (verdict)
        renumber_budgets(checker->view->snapshot.compiled, check, verdict, &strict);
    conclude(checker, check, &customer, verdict ? &strict : NULL);
}

void check_settle(struct checker *checker, struct check *check, struct strict_verdict verdict)
{
    settle(checker, check, verdict.outcome == STRICT_REFUSED ? 1ULL << verdict.rule : 0, &verdict);
}

void check_begin(struct checker *checker, struct check *check)
{
    const struct judgement *judgement = &check->judgement;
    const struct request *request = &check->request;
    struct customer customer;

    reply_clear(&check->reply, REPLY_UNAVAILABLE);
    check->strict_rules = 0;
    check->queued = false;
    /* With no rule left to ask, it must not be counted a second time. */
    if (request->route_only && refresh(checker) && !rules_to_ask(checker, request)) {
        check->reply.kind = REPLY_ADMITTED;
        identify(checker, request, &customer);
        name_customer(checker, &customer, 0, check);
        return;
    }
    if (!judge(checker, check, &customer))
        return;

    const uint64_t charged = judgement->verdict.reason == XL_PASSED && !request->only_asks
                                 ? judgement->verdict.rules
                                 : 0;
    const uint64_t strict =
        (request->only_asks ? judgement->verdict.rules : charged) & checker->strict_rules;
    const struct departure departure =
        departure_of(checker->view, &check->judgement, charged & checker->leaky_rules);

    check->queued = charged & checker->leaky_rules;
    check->release_us = judgement->now_ms * 1000 + departure.delay_us;
    if (!strict && !(charged & check->judgement.ask.provisional)) {
        conclude(checker, check, &customer, NULL);
        return;
    }
    for (size_t number = 0; number < XL_MAX_RULES; number++)
        check->rule_ids[number] = checker->view->snapshot.compiled->rules[number].id;
    check->strict_rules = strict;
    if (request->cannot_wait && departure.delay_us)
        settle(checker, check, 1ULL << departure.rule, NULL);
    else if (!strict)
        settle(checker, check, 0, NULL);
}
