/* The entry point for requests, and for what was spent or banned elsewhere. */
#define HOOK HOOK_REQUESTS

#include "judge.h"
#include "xdplimit/ask.h"

/* For rules that another question has charged. */
SUBPROGRAM int find_again(struct packet *request, const struct xl_policy *policy, __u64 rules)
{
    if (!request || !policy)
        return 0;
    FOR_EACH_BIT(number, rules) {
        struct key *key = make_rule_key(request, policy, number);

        key->slot = policy->rules[number].slot;
        if (!policy->rules[number].per_total)
            locate(key);
    }
    return 0;
}

/* Returns whether nothing is left to charge. */
SUBPROGRAM bool restore(struct packet *request, const struct xl_rule *rule, __u32 flags,
                        const struct xl_exchange *exchange)
{
    if (!request || !rule || !exchange)
        return false;

    const struct xl_usage *usage = &exchange->restored;
    struct key *key = &request->other_key;

    make_key(key, request, rule, rule->ledger_id, flags);
    key->slot = rule->slot;
    if (!rule->per_total && !claim(key, rule->slot, request->now_ms))
        return false;

    struct xl_entry *entry = entry_at(key->slot);
    struct group_lock *group = lock_at(key->slot);

    if (!entry || !group)
        return false;
    bpf_spin_lock(&group->lock);
    if (rule->per_total && !holds(entry, key))
        reset_entry(entry, 0, 0, key->owner & ~XL_KEY_KIND_MASK);

    const bool is_as_known = holds(entry, key) && entry->usage.spent == exchange->known_spent;

    if (is_as_known)
        entry->usage = *usage;
    bpf_spin_unlock(&group->lock);
    if (!is_as_known || rule->per_total)
        return is_as_known;
    clock_utc(request);
    renew(request, limit_of(rule, key), key, entry,
          worth_after(limit_of(rule, key), usage->spent, 0), true);
    return true;
}

/* Raises a credit, or replaces one that has ended. It is the last entry that a full table forgets.
 */
SUBPROGRAM int put_credit(struct packet *request, const struct xl_rule *rule,
                          const struct xl_exchange *exchange)
{
    struct xl_control *control = element(&xdplimit_ctl, 0);

    if (!request || !rule || !exchange || !control)
        return 0;

    const __u64 end_ms = exchange->restored.at_ms, utc_ms = clock_utc(request);

    make_key(&request->other_key, request, rule, rule->ledger_id, 0);

    struct key *key = make_credit_key(request, &request->other_key);

    if (end_ms <= utc_ms || !takes_credit(&request->other_key) ||
        !claim(key, rule->slot, request->now_ms))
        return 0;

    struct xl_entry *entry = entry_at(key->slot);
    struct group_lock *group = lock_at(key->slot);

    if (!entry || !group)
        return 0;
    extend(&control->credits_end_utc_ms, end_ms);
    bpf_spin_lock(&group->lock);
    if (holds(entry, key) &&
        (entry->usage.at_ms <= utc_ms || entry->usage.spent < exchange->ask.amount)) {
        entry->usage.spent = exchange->ask.amount;
        XL_REREAD();
        entry->usage.at_ms = end_ms;
    }
    bpf_spin_unlock(&group->lock);
    set_priority(key->slot, XL_WORTH_REFUSED, request->now_ms + entry->usage.at_ms - utc_ms);
    return 0;
}

SUBPROGRAM int take_in(struct packet *request, const struct xl_policy *policy,
                       struct xl_exchange *exchange)
{
    if (!request || !policy || !exchange)
        return 0;

    const struct xl_ask *ask = &exchange->ask;
    const struct xl_rule *rule = rule_at(policy, ask->rule);
    const __u32 flags = ask->strikes ? XL_KEY_STRIKES : 0;

    /* For the event of a ban. */
    find_again(request, policy, (__u64)(ask->question == XL_ASK_BAN) << ask->rule % XL_MAX_RULES);
    if (ask->question == XL_ASK_COUNT) {
        __u64 *stats = element(&xdplimit_stats, 0);

        if (stats)
            stats[bounded(ask->rule, XL_STATS_WORDS)] += ask->amount;
    } else if (ask->question == XL_ASK_CREDIT) {
        put_credit(request, rule, exchange);
    } else if (ask->question == XL_ASK_RESTORE_BAN) {
        impose_ban(request, rule, ask->amount, exchange->restored.at_ms);
    } else if (ask->question == XL_ASK_BAN) {
        if (impose_ban(request, rule, ask->amount, clock_utc(request)))
            log_event(request, policy, ask->rule, XL_EVENT_BAN, ask->amount);
    } else if (!ask->amount) {
        note_admitted_source(request, true);
    } else if (ask->question == XL_ASK_RESTORE && restore(request, rule, flags, exchange)) {
        exchange->answer.is_restored = true;
    } else {
        impose(request, rule, xl_debt_of(ask->amount), flags);
    }
    return 0;
}

/* Apart, as inline it takes more of the first frame than the deepest chain of calls can spare. */
SUBPROGRAM int settle_refused_request(struct packet *request, const struct xl_policy *policy)
{
    if (request && policy)
        settle_refusal(request, policy);
    return 0;
}

XL_INLINE void answer(struct xdp_md *context, struct packet *request,
                      const struct xl_policy *policy, const struct xl_control *control,
                      const struct xl_ask *ask)
{
    struct xl_stats *stats = element(&xdplimit_stats, 0);
    struct xl_verdict *verdict = &request->verdict;

    if (ask->question <= XL_ASK_LOOK) {
        if (ask->has_key && (policy->banning_all & policy->requests))
            note_customer(request);
        judge(context, request, policy, control);
        if (request->only_looks ||
            (verdict->reason == XL_PASSED && (verdict->rules & ask->provisional)))
            return;
    } else {
        verdict->rules = ask->rules;
        find_again(request, policy, ask->rules & policy->enforcing);
    }
    FORGET_FIELDS(request);
    if (ask->question == XL_ASK_OVERRULE) {
        refund_rules(request, policy, 0, ask->rules & policy->enforcing);
        refuse(request, XL_REASON_LIMIT, ask->rule + 1);
    }
    if (verdict->reason == XL_PASSED)
        settle_admission(request, policy);
    else
        settle_refused_request(request, policy);
    if (stats && (verdict->reason == XL_PASSED || policy->observe))
        stats->requests_admitted++;
    else if (stats)
        stats->requests_refused++;
}

/* Far more entries than the questions that run at one time can take. */
#define SPARE_ENTRIES 1024

/* A program cannot make a map, so it has the next chunk made in good time. The first always exists.
 */
XL_INLINE __u32 wanted_chunk(const struct xl_control *control)
{
    const __u64 ahead = control->request_entries + SPARE_ENTRIES;
    const __u32 chunk = ahead / XL_CHUNK_ENTRIES;

    /* No entry is given out past the start of a chunk that is missing. */
    return ahead % XL_CHUNK_ENTRIES >= 2ULL * SPARE_ENTRIES || element(&xdplimit_rq_ledger, chunk)
               ? 0
               : chunk;
}

/* A copy, because 6.1 lets no subprogram have a pointer into the packet. */
MAP(xdplimit_asked, PERCPU_ARRAY, 0, __u32, struct xl_exchange, 1);

/* Never attached: user space runs it once for each question. */
SEC("xdp")
int xdplimit_ask(struct xdp_md *context)
{
    const struct xl_control *control = element(&xdplimit_ctl, 0);
    struct packet *request = element(&xdplimit_packet, 0);
    struct xl_exchange *exchange = element(&xdplimit_asked, 0);

    if (!control || !request || !exchange || !load_bytes(context, 0, exchange, sizeof(*exchange)))
        return XDP_ABORTED;

    const struct xl_ask *ask = &exchange->ask;
    const __u64 generation = READ_ONCE(control->generation);
    const struct xl_policy *policy = begin(request, control, generation);

    if (!policy)
        return XDP_ABORTED;
    set_source(request, &ask->source, ask->family);
    request->ip.traits = ask->has_key ? HAS_API_KEY : 0;
    request->api_key = ask->api_key;
    request->customer = ask->customer;
    request->cost = xl_max(xl_min(ask->amount, XL_MAX_COST), 1);
    request->only_looks = ask->question == XL_ASK_LOOK;
    request->route_rules = ask->rules;
    request->key_rules = ask->key_rules;
    request->segments = 1;
    exchange->answer.wanted_chunk = ask->makes_do ? 0 : wanted_chunk(control);

    const bool goes_ahead = generation == ask->generation && !exchange->answer.wanted_chunk;

    if (goes_ahead && ask->question >= XL_ASK_SPEND)
        take_in(request, policy, exchange);
    else if (goes_ahead)
        answer(context, request, policy, control, ask);
    exchange->answer.verdict = request->verdict;
    exchange->answer.now_ms = request->now_ms;
    exchange->answer.stale = generation != ask->generation;
    return bpf_xdp_store_bytes(context, offsetof(struct xl_exchange, answer), &exchange->answer,
                               sizeof(exchange->answer))
               ? XDP_ABORTED
               : XDP_PASS;
}
