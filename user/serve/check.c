#include "serve/check.h"

#include <stdlib.h>
#include <string.h>

#include "kernel/state/ledger.h"
#include "policy/grammar/match.h"
#include "policy/model/keys.h"
#include "util/text.h"

struct customer {
    const struct api_key *labelled;   /* the first of its entries that has a label, or NULL */
    uint16_t lists[POLICY_MAX_LISTS]; /* those that hold the request's key */
    const struct api_key *keys[POLICY_MAX_LISTS]; /* its entry in each */
    size_t count;
};

static const struct rule *rule_as_written(const struct snapshot *snapshot, size_t number)
{
    return &snapshot->written->rules[snapshot->compiled->rules[number].position];
}

/* A budget is asked once, and `otherwise` must know which rules have taken a request. */
static void find_late_rules(struct checker *checker)
{
    const struct view *view = checker->view;
    const struct xl_policy *policy = view->snapshot.compiled;
    uint64_t by_tier = 0;

    for (size_t i = 0; i < view->snapshot.written->key_list_count; i++)
        by_tier |= checker->rules_by_key_list[i].from | checker->rules_by_key_list[i].except;
    by_tier |= by_tier & policy->claiming & policy->requests ? policy->otherwise : 0;

    uint64_t by_key = by_tier | (policy->per_key & ~view->judge.per_subject);

    for (uint64_t left = by_key & view->judge.sharers; left; left &= left - 1)
        by_key |= view->judge.kin[__builtin_ctzll(left)];
    checker->late_rules[LATE_KEY] = by_key & policy->requests;
    checker->late_rules[LATE_SUBJECT] = view->judge.per_subject;
    checker->late_rules[LATE_PARTS] = checker->late_rules[LATE_KEY] | view->judge.per_subject;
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
    find_late_rules(checker);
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

/* Sets the ask's rules. Returns those that are left to ask now. */
static uint64_t choose_rules(const struct checker *checker, const struct request *request,
                             struct ask *ask)
{
    const uint64_t late = checker->late_rules[request->late_parts];

    ask->earlier = 0;
    for (size_t i = 0; request->route_only && i < xl_max(request->earlier_count, 1); i++)
        ask->earlier |= rules_taking(checker, request->earlier_routes[i], request->method);
    ask->rules = rules_taking(checker, request->route, request->method) & ~ask->earlier;
    ask->elsewhere = request->is_second_half ? ~late : late;
    ask->is_first_half = !request->is_second_half && ask->rules & late;
    return ask->rules & ~ask->elsewhere;
}

static void identify(const struct checker *checker, const struct request *request,
                     struct customer *customer)
{
    const struct policy *policy = checker->view->snapshot.written;

    customer->count = 0;
    customer->labelled = NULL;
    for (size_t i = 0; request->has_key && i < policy->key_list_count; i++) {
        const struct api_key *key = key_list_find(&policy->key_lists[i], request->key);

        if (key && *key->label && !customer->labelled)
            customer->labelled = key;
        if (key) {
            customer->keys[customer->count] = key;
            customer->lists[customer->count++] = i;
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

    if (customer->labelled)
        text_copy(reply->customer, sizeof(reply->customer), customer->labelled->label);
    else if (customer->count)
        digest_name(checker->view->snapshot.written, check->request.key, reply->customer);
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
    const struct request *request = &check->request;
    const bool admitted = check->reply.kind == REPLY_ADMITTED;
    uint64_t rules = judgement->verdict.rules & snapshot->compiled->enforcing;
    struct metered metered = {
        .customer = customer->count ? check->reply.customer : NULL,
        .surcharge = request->settles ? request->correction : (int64_t)request->surcharge,
        .is_settlement = request->settles,
        .age_ms = request->age_ms,
    };

    if (!admitted)
        rules = judgement->verdict.refuser ? 1ULL << (judgement->verdict.refuser - 1) : 0;
    /* Of two halves, only the second says that no rule has judged a request. */
    else if (!rules &&
             (judgement->ask.is_first_half ||
              (request->is_second_half && judgement->other_half & snapshot->compiled->enforcing)))
        return;
    do {
        /* A ban on everything may come from a rule that the request does not match. */
        metered.tier = tier_under(checker, customer, rules & -rules & judgement->verdict.rules);
        metered.rule = rules ? snapshot->compiled->rules[__builtin_ctzll(rules)].name : "";
        metered.subject = rules & -rules & checker->view->judge.per_subject && *request->subject
                              ? request->subject
                              : NULL;
        checker->meter(checker->meter_argument, metered, admitted);
        rules &= rules - 1;
    } while (rules);
}

static void raise_amount(struct ask *ask, struct own_amount own)
{
    size_t at = 0;

    while (at < ask->amount_count && ask->amounts[at].rule_id != own.rule_id)
        at++;
    if (at < ask->amount_count)
        ask->amounts[at].amount = xl_max(ask->amounts[at].amount, own.amount);
    else if (at < KEY_MAX_AMOUNTS)
        ask->amounts[ask->amount_count++] = own;
}

static void take_amounts(const struct checker *checker, const struct key_list *list,
                         const struct api_key *key, struct ask *ask)
{
    const struct snapshot *snapshot = &checker->view->snapshot;

    for (size_t column = 0; column < list->amount_count; column++) {
        const struct xl_rule *rule = rule_named(snapshot->compiled, list->amount_rules[column]);
        const uint64_t amount =
            rule ? key_amount_under(list, key, &snapshot->written->rules[rule->position])
                 : NO_AMOUNT;

        if (amount != NO_AMOUNT)
            raise_amount(ask, (struct own_amount){rule->id, amount});
    }
}

static void compose(const struct checker *checker, struct request *request,
                    const struct customer *customer, struct ask *ask)
{
    const struct snapshot *snapshot = &checker->view->snapshot;

    request->source = compiled_untranslate(snapshot->compiled, request->source);
    *ask = (struct ask){
        .source = request->source,
        .api_key = request->key,
        .subject = request->subject_digest,
        .subject_name = *request->subject ? request->subject : NULL,
        .provisional = checker->strict_rules | (request->cannot_wait ? checker->leaky_rules : 0),
        .cost = request->settles ? (uint32_t)abs(request->correction) : request_cost(request) ?: 1,
        .has_key = customer->count,
        .only_looks = request->only_asks,
    };
    choose_rules(checker, request, ask);
    for (size_t i = 0; i < customer->count; i++) {
        const struct tier_rules *naming = &checker->rules_by_key_list[customer->lists[i]];

        ask->key_rules |= naming->from;
        ask->rules &= ~naming->except;
        ask->earlier &= ~naming->except;
        take_amounts(checker, &snapshot->written->key_lists[customer->lists[i]], customer->keys[i],
                     ask);
    }
    if (ask->has_key && snapshot->compiled->per_customer)
        ask->customer = customer->labelled ? key_customer(customer->labelled) : request->key;
}

static bool is_same_client(const struct request *a, const struct request *b)
{
    return !address_compare(a->source.address, b->source.address) && a->key.high == b->key.high &&
           a->subject_digest.high == b->subject_digest.high;
}

void checks_foresee(struct checker *checker, struct request *const requests[], size_t count)
{
    struct foresight foresights[MOST_FORESEEN];

    if (count < 2 || !refresh(checker))
        return;

    const struct policy *policy = checker->view->snapshot.written;

    for (int step = 0; step < 2; step++)
        for (size_t i = 0; i < count; i++)
            for (size_t list = 0; requests[i]->has_key && list < policy->key_list_count; list++)
                (step ? key_list_prefetch_keys : key_list_prefetch_start)(&policy->key_lists[list],
                                                                          requests[i]->key);
    for (size_t i = 0; i < count; i++) {
        struct customer customer;
        struct ask ask;

        foresights[i].count = 0;
        if (i && is_same_client(requests[i], requests[i - 1]))
            continue;
        identify(checker, requests[i], &customer);
        compose(checker, requests[i], &customer, &ask);
        foresights[i] = judge_foresee(&checker->view->judge, &ask);
    }
    for (size_t i = 0; i < count; i++)
        for (size_t place = 0; place < foresights[i].count; place++)
            ledger_prefetch_holder(checker->view->limiter, foresights[i].places[place]);
}

static bool judge(struct checker *checker, struct check *check, struct customer *customer)
{
    const struct judge *judge = &checker->view->judge;

    do {
        if (!refresh(checker))
            return false;
        identify(checker, &check->request, customer);
        compose(checker, &check->request, customer, &check->judgement.ask);
    } while (!(check->request.settles ? judge_settle(judge, &check->judgement, &check->settlement)
                                      : judge_request(judge, &check->judgement)));
    return true;
}

static void conclude(const struct checker *checker, struct check *check,
                     const struct customer *customer, const struct strict_budgets *strict)
{
    check->strict_rules = 0;
    reply_to(checker->view, &check->judgement, strict,
             check->request.is_second_half ? check->judgement.other_half & ~checker->strict_rules
                                           : 0,
             &check->reply);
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
    const uint64_t matched = verdict->rules, other_half = check->judgement.other_half;

    /* The check may have moved. */
    if (check->judgement.ask.subject_name)
        check->judgement.ask.subject_name = check->request.subject;
    do {
        if (!refresh(checker))
            return false;

        const struct xl_policy *policy = checker->view->snapshot.compiled;
        const uint64_t refuser = renumber(policy, check, refusers);

        check->judgement.other_half = renumber(policy, check, other_half);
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

static void finish(struct checker *checker, struct check *check, uint64_t refusers,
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

void check_resume(struct checker *checker, struct check *check, struct strict_verdict verdict)
{
    if (check->request.settles)
        check->strict_rules = 0;
    else
        finish(checker, check, verdict.outcome == STRICT_REFUSED ? 1ULL << verdict.rule : 0,
               &verdict);
}

static void settle(struct checker *checker, struct check *check)
{
    struct customer customer;

    check->settlement =
        (struct settlement){check->request.correction < 0, .age_ms = check->request.age_ms};
    if (!check->request.correction && refresh(checker))
        check->reply.kind = REPLY_ADMITTED;
    if (!check->request.correction || !judge(checker, check, &customer))
        return;
    check->reply.kind = REPLY_ADMITTED;
    check->strict_rules = check->settlement.changed & checker->strict_rules;
    name_customer(checker, &customer, check->judgement.verdict.rules, check);
    meter(checker, check, &customer);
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
    if ((request->route_only || request->is_second_half) && refresh(checker) &&
        !choose_rules(checker, request, &check->judgement.ask)) {
        check->reply.kind = REPLY_ADMITTED;
        identify(checker, request, &customer);
        name_customer(checker, &customer, 0, check);
        return;
    }
    if (request->settles) {
        settle(checker, check);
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
        finish(checker, check, 1ULL << departure.rule, NULL);
    else if (!strict)
        finish(checker, check, 0, NULL);
}
