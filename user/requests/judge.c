#include "requests/judge.h"

#include <errno.h>

#include "kernel/state/accounts.h"
#include "kernel/state/bans.h"
#include "kernel/state/counters.h"
#include "kernel/state/droppers.h"
#include "kernel/state/events.h"
#include "kernel/state/imports.h"
#include "kernel/state/known.h"
#include "kernel/state/ledger.h"
#include "requests/regulars.h"
#include "util/memory.h"
#include "xdplimit/algorithm.h"
#include "xdplimit/lists.h"

/* Events name a subject that was refused, so its name outlasts those of a crowd by this much. */
enum {
    REFUSED_NAME_MS = 24 * 3600 * 1000
};

/* One request before the judge, who holds the lock throughout. */
struct hearing {
    const struct judge *judge;
    const struct request_lock *lock;
    const struct xl_policy *policy;
    struct judgement *judgement;
    const struct ask *ask;
    bool is_in_tier;
};

enum result judge_follow(struct judge *judge, const struct limiter *limiter,
                         const struct snapshot *snapshot)
{
    if (!judge->limiter)
        TRY(importer_load(limiter, &judge->importer));
    judge->limiter = limiter;
    /* Now, as a busy daemon may have no descriptor left to map them with. */
    chunks_provide(limiter);

    AUTO_CLOSE const int lists = bank_open(limiter, MAP_LISTS, snapshot->generation);

    mapping_close(&judge->lists);
    /* The lists of a policy go only once it is out of force, and then nothing is judged by it. */
    if (lists >= 0)
        TRY(mapping_open(lists, &judge->lists));
    else if (errno != ENOENT)
        return FAIL("cannot open the policy's lists: %m");
    judge->policy = snapshot->compiled;
    judge->generation = snapshot->generation;
    judge->per_subject = judge->sharers = 0;
    for (size_t number = 0; number < judge->policy->rule_count; number++) {
        const struct xl_rule *rule = &judge->policy->rules[number];

        judge->kin[number] = rules_sharing_budget(judge->policy, rule) & ~(1ULL << number);
        judge->sharers |= judge->kin[number];
        judge->per_subject |= (uint64_t)(rule->per_key == XL_BY_SUBJECT) << number;
    }
    return RESULT_OK;
}

void judge_close(struct judge *judge)
{
    if (judge->limiter)
        close_descriptor(&judge->importer);
    mapping_close(&judge->lists);
    *judge = (struct judge){0};
}

static const struct xl_address *digest_under(const struct ask *ask, const struct xl_rule *rule)
{
    if (rule->per_key == XL_BY_SUBJECT)
        return ask->subject_name && !(ask->crowded >> rule->budget_slot & 1) ? &ask->subject : NULL;
    if (!ask->has_key)
        return NULL;
    return rule->per_key == XL_BY_CUSTOMER ? &ask->customer : &ask->api_key;
}

static uint64_t amount_under(const struct ask *ask, const struct xl_rule *rule)
{
    for (size_t i = 0; i < ask->amount_count; i++)
        if (ask->amounts[i].rule_id == rule->id)
            return ask->amounts[i].amount;
    return rule->limit.amount;
}

struct subject ask_subject(const struct ask *ask, const struct xl_rule *rule)
{
    struct subject subject = subject_under(rule, ask->source, digest_under(ask, rule));

    subject.has_amount = rule->varies;
    subject.amount = rule->varies ? amount_under(ask, rule) : 0;
    return subject;
}

static const struct xl_rule *first_of(const struct hearing *hearing, uint64_t rules)
{
    return &hearing->policy->rules[__builtin_ctzll(rules)];
}

/* From the live bank, where `defend` raises it. */
static uint64_t end_of(const struct hearing *hearing, const struct xl_rule *rule)
{
    const struct judge *judge = hearing->judge;

    return bank_of(judge->limiter, judge->generation)->rules[rule - judge->policy->rules].end_ms;
}

static struct account account_under(const struct hearing *hearing, const struct xl_rule *rule)
{
    return account_of(hearing->lock, rule, ask_subject(hearing->ask, rule), ACCOUNT_BUDGET);
}

/* A stage returns whether the request goes on to the next. `rule` may be NULL. */
static bool refuse(const struct hearing *hearing, enum xl_reason reason, const struct xl_rule *rule)
{
    hearing->judgement->verdict.reason = reason;
    hearing->judgement->verdict.refuser = rule ? rule - hearing->policy->rules + 1 : 0;
    return false;
}

XL_INLINE const union xl_cell *xl_cell_at(void *cells, __u32 index)
{
    const struct mapping *lists = cells;

    return index < lists->size / sizeof(union xl_cell) ? (union xl_cell *)lists->bytes + index
                                                       : NULL;
}

static struct xl_span look_up(const struct hearing *hearing,
                              const struct xl_address_table tables[XL_FAMILIES])
{
    const struct prefix *source = &hearing->ask->source;
    const struct xl_address_table *table = &tables[source->family];
    struct mapping lists = hearing->judge->lists;
    const struct xl_span *span = xl_may_be_listed(table, &source->address)
                                     ? xl_find_span(table, &lists, &source->address)
                                     : NULL;

    return span ? *span : (struct xl_span){0};
}

/* A request pays once for each budget, by the rule with the lowest N. */
static uint64_t one_for_each_budget(const struct hearing *hearing, uint64_t rules, uint64_t paid)
{
    const struct judge *judge = hearing->judge;

    for (uint64_t left = rules & judge->sharers; left; left &= left - 1) {
        const uint64_t kin = judge->kin[__builtin_ctzll(left)];
        bool yields = kin & paid;

        for (uint64_t others = kin & rules; others; others &= others - 1)
            yields |= amount_under(hearing->ask, first_of(hearing, others)) <=
                      amount_under(hearing->ask, first_of(hearing, left));
        rules &= yields ? ~(left & -left) : ~0ULL;
    }
    return rules;
}

/* A subject for which a budget has no room counts by its address. */
static void place_subject(const struct hearing *hearing, uint64_t rules)
{
    struct ask *ask = &hearing->judgement->ask;

    for (uint64_t left = ask->subject_name ? rules : 0; left; left &= left - 1) {
        const struct account account = account_under(hearing, first_of(hearing, left));

        ask->crowded |= (__uint128_t)!account_has_place(&account) << account.rule->budget_slot;
    }
}

/* Finds the rules that apply. Allowed and denied sources end here. */
static bool classify(struct hearing *hearing)
{
    const struct xl_policy *policy = hearing->policy;
    const struct ask *ask = hearing->ask;
    const struct xl_span from = look_up(hearing, policy->sources);
    uint64_t matched = (ask->rules | ask->earlier) & policy->requests;

    if (from.listed & XL_LISTED_ALLOW)
        return false;
    if (from.listed & XL_LISTED_DENY)
        return refuse(hearing, XL_REASON_DENY, NULL);
    hearing->is_in_tier = from.listed & XL_LISTED_TIER;
    matched &= ((from.rules | ask->key_rules) ^ policy->not_from) | ~policy->with_from;
    if (matched & policy->details.with_exceptions)
        matched &= ~look_up(hearing, policy->details.exceptions).rules;
    for (uint64_t left = matched & policy->temporary; left; left &= left - 1)
        if (end_of(hearing, first_of(hearing, left)) <= hearing->lock->now_ms)
            matched &= ~(left & -left);

    uint64_t rules = matched & ~ask->earlier;

    rules &= rules & policy->claiming ? ~policy->otherwise : ~0ULL;
    rules = one_for_each_budget(hearing, rules, matched & ask->earlier);
    hearing->judgement->verdict.rules = rules & ~ask->elsewhere;
    hearing->judgement->other_half = rules & ask->elsewhere;
    return true;
}

static bool check_bans(const struct hearing *hearing)
{
    const struct limiter *limiter = hearing->lock->limiter;
    const struct ask *ask = hearing->ask;
    const uint64_t rules = hearing->judgement->verdict.rules, now_ms = hearing->lock->now_ms;

    if (hand_ban_end(limiter, ask->source, now_ms))
        return refuse(hearing, XL_REASON_BAN, NULL);
    for (uint64_t left = xl_banning_rules(hearing->policy, rules, ask->has_key); left;
         left &= left - 1) {
        const struct xl_rule *rule = first_of(hearing, left);

        if (rule_ban_knock(limiter, rule, ask_subject(ask, rule), now_ms))
            return refuse(hearing, XL_REASON_BAN, rule);
    }
    return true;
}

/* Less room than the cost is a refusal of this request alone, and so ends at once. */
static void note_refusal(const struct hearing *hearing, const struct account *account,
                         const struct xl_usage *usage)
{
    const struct xl_rule *rule = account->rule;
    const bool observes = hearing->policy->observe || rule->action == XL_OBSERVE;
    const uint64_t until_ms =
        hearing->lock->now_ms + (xl_wait(usage, &account->limit, account->time_ms) ?: 1);

    if (rule->per_total)
        regulars_note_shortage(account, until_ms);
    if (account_mark_refusal(account, until_ms))
        event_log_paced(hearing->lock, hearing->policy,
                        observes ? XL_EVENT_OBSERVED : XL_EVENT_REFUSAL, rule,
                        ask_subject(hearing->ask, rule), 0);
}

/* Returns whether the whole cost fits, and notes it if not. */
static bool try_rule(const struct hearing *hearing, const struct xl_rule *rule)
{
    const struct account account = account_under(hearing, rule);

    if (!account.limit.amount)
        return false;

    const struct xl_usage usage = account_usage(&account);

    if (xl_room(&usage, &account.limit) >= hearing->ask->cost)
        return true;
    if (!hearing->ask->only_looks && (usage.spent || usage.spent_part))
        note_refusal(hearing, &account, &usage);
    return false;
}

static bool check_room(const struct hearing *hearing, uint64_t rules)
{
    for (uint64_t left = rules; left; left &= left - 1)
        if (!try_rule(hearing, first_of(hearing, left)))
            return refuse(hearing, XL_REASON_LIMIT, first_of(hearing, left));
    return true;
}

/* For a request that is no regular's, under totals that have room for it. */
static bool check_reserves(const struct hearing *hearing, uint64_t totals)
{
    for (uint64_t left = totals; left; left &= left - 1) {
        const struct account total = account_under(hearing, first_of(hearing, left));

        hearing->judgement->meets_shortage |= regulars_meet_shortage(&total);
        if (regulars_leave(&total) >= hearing->ask->cost)
            continue;
        regulars_note_shortage(&total, hearing->lock->now_ms);
        return refuse(hearing, XL_REASON_LIMIT, total.rule);
    }
    return true;
}

static void charge(const struct hearing *hearing, const struct xl_rule *rule)
{
    const struct account account = account_under(hearing, rule);

    account_charge(&account, hearing->ask->cost);
}

/* Charges every enforcing rule, or none. */
static void apply_rules(const struct hearing *hearing)
{
    const struct ask *ask = hearing->ask;
    const uint64_t rules = hearing->judgement->verdict.rules & hearing->policy->enforcing;
    const uint64_t totals = ask->only_looks ? 0 : rules & hearing->policy->pooled;
    const bool is_regular =
        totals && (ask->has_key || hearing->is_in_tier || is_senior(hearing->lock, ask->source));

    for (uint64_t left = is_regular ? totals : 0; left; left &= left - 1)
        regulars_add_demand(hearing->lock, first_of(hearing, left), ask->cost);
    if (!check_room(hearing, rules) || !check_reserves(hearing, is_regular ? 0 : totals) ||
        ask->only_looks)
        return;
    for (uint64_t left = rules; left; left &= left - 1)
        charge(hearing, first_of(hearing, left));
}

static void name_subject(const struct hearing *hearing, struct subject subject, uint64_t until_ms)
{
    if (subject.kind == XL_KEY_API && is_subject_digest(subject.address))
        subject_names_put(&hearing->lock->state->subjects, subject.address,
                          hearing->ask->subject_name, until_ms);
}

static void count(const struct hearing *hearing, const struct xl_rule *rule, enum xl_tally tally)
{
    const struct subject subject = ask_subject(hearing->ask, rule);

    request_count(hearing->lock, rule, subject, tally);
    name_subject(hearing, subject,
                 hearing->lock->now_ms + (tally == XL_TALLY_PASSED ? 0 : REFUSED_NAME_MS));
}

/* An observing rule judges alone what the enforcing rules have admitted. */
static void record_admission(const struct hearing *hearing)
{
    const struct judgement *judgement = hearing->judgement;

    if (judgement->verdict.rules & hearing->policy->pooled)
        regulars_note_sender(hearing->lock, hearing->ask->source, judgement->meets_shortage);
    for (uint64_t left = judgement->verdict.rules; left; left &= left - 1) {
        const struct xl_rule *rule = first_of(hearing, left);
        const bool observes = left & -left & ~hearing->policy->enforcing;
        const bool fits = !observes || try_rule(hearing, rule);

        if (observes && fits)
            charge(hearing, rule);
        count(hearing, rule, fits ? XL_TALLY_PASSED : XL_TALLY_OBSERVED);
    }
}

/* Counts a refusal toward the rule's ban. Returns whether it was the last that the rule allows. */
static bool strike(const struct hearing *hearing, const struct xl_rule *rule)
{
    if (rule->strikes.amount <= 1)
        return true;

    const struct account strikes =
        account_of(hearing->lock, rule, ask_subject(hearing->ask, rule), ACCOUNT_STRIKES);
    const struct xl_usage usage = account_usage(&strikes);
    const bool is_last = xl_room(&usage, &strikes.limit) <= 1;

    if (is_last)
        account_store(&strikes, &(struct xl_usage){0});
    else
        account_impose(&strikes, 1);
    return is_last;
}

/* The bans of a temporary rule end with it. */
static void ban(const struct hearing *hearing, const struct xl_rule *rule)
{
    const struct request_lock *lock = hearing->lock;
    const struct subject subject = ask_subject(hearing->ask, rule);
    struct xl_import import = import_of(XL_IMPORT_BAN, hearing->judge->generation,
                                        rule - hearing->policy->rules, subject);

    import.ban_end_ms = xl_min(end_shifted(rule->ban_ms, 0, lock->now_ms), end_of(hearing, rule));
    import.ban_start_utc_ms = lock->utc_ms;
    if (import_run(lock->limiter, hearing->judge->importer, &import) != RESULT_OK ||
        !import.is_taken)
        return;
    name_subject(hearing, subject, import.ban_end_ms);
    if (rule->sharing != XL_LOCAL)
        rule_ban_announce(lock->limiter, rule, subject);
    event_log_paced(lock, hearing->policy, XL_EVENT_BAN, rule, subject,
                    end_shifted(import.ban_end_ms, lock->now_ms, 0));
}

static void record_refusal(const struct hearing *hearing)
{
    const struct xl_policy *policy = hearing->policy;
    const struct xl_verdict *verdict = &hearing->judgement->verdict;
    const size_t builtin = verdict->reason == XL_REASON_DENY ? XL_RULE_DENY : XL_RULE_HAND_BAN;
    const struct xl_rule *rule = &policy->rules[verdict->refuser ? verdict->refuser - 1 : builtin];

    count(hearing, rule, policy->observe ? XL_TALLY_OBSERVED : XL_TALLY_DROPPED);
    if (policy->observe)
        return;
    dropper_note(hearing->lock->limiter, policy, rule, hearing->lock->now_ms);
    if (verdict->reason == XL_REASON_LIMIT && rule->ban_ms && strike(hearing, rule))
        ban(hearing, rule);
}

static void record_verdict(const struct hearing *hearing)
{
    struct request_state *state = hearing->lock->state;
    const bool has_passed = hearing->judgement->verdict.reason == XL_PASSED;

    if (has_passed)
        record_admission(hearing);
    else
        record_refusal(hearing);
    if (has_passed || hearing->policy->observe)
        state->admitted += !hearing->ask->is_first_half;
    else
        state->refused++;
}

/* It goes by the key's tiers alone, as a wrong guess costs only time. */
struct foresight judge_foresee(const struct judge *judge, const struct ask *ask)
{
    const struct xl_policy *policy = judge->policy;
    struct foresight foresight = {.count = 0};
    uint64_t left = ask->rules & policy->requests & ~policy->pooled &
                    ((ask->key_rules ^ policy->not_from) | ~policy->with_from);

    for (; left && foresight.count < ARRAY_SIZE(foresight.places); left &= left - 1) {
        const struct xl_rule *rule = &policy->rules[__builtin_ctzll(left)];
        const struct subject subject = ask_subject(ask, rule);

        foresight.places[foresight.count] = ledger_budget_place(judge->limiter, rule, subject);
        ledger_prefetch_place(judge->limiter, foresight.places[foresight.count++]);
        request_count_prefetch(judge->limiter, rule, subject);
    }
    return foresight;
}

/* Asked under the lock, for which a change of policy waits. */
static bool is_stale(const struct judge *judge)
{
    return generation_in_force(judge->limiter) != judge->generation;
}

static void open_hearing(const struct hearing *hearing)
{
    struct judgement *judgement = hearing->judgement;

    judgement->verdict = (struct xl_verdict){0};
    judgement->now_ms = hearing->lock->now_ms;
    judgement->ask.crowded = judgement->other_half = 0;
    judgement->meets_shortage = false;
}

bool judge_request(const struct judge *judge, struct judgement *judgement)
{
    CLEANUP(request_lock_release) struct request_lock lock = request_lock_take(judge->limiter);
    struct hearing hearing = {judge, &lock, judge->policy, judgement, .ask = &judgement->ask};
    const struct ask *ask = &judgement->ask;
    const struct xl_verdict *verdict = &judgement->verdict;

    if (is_stale(judge))
        return false;
    open_hearing(&hearing);
    if (ask->has_key && (hearing.policy->banning_all & hearing.policy->requests))
        customer_note(judge->limiter, ask->source, lock.now_ms);
    if (classify(&hearing) && check_bans(&hearing)) {
        place_subject(&hearing, verdict->rules & judge->per_subject);
        apply_rules(&hearing);
    }
    if (!ask->only_looks && (verdict->reason != XL_PASSED || !(verdict->rules & ask->provisional)))
        record_verdict(&hearing);
    return true;
}

bool judge_confirm(const struct judge *judge, struct judgement *judgement)
{
    CLEANUP(request_lock_release) struct request_lock lock = request_lock_take(judge->limiter);
    const struct hearing hearing = {judge, &lock, judge->policy, judgement, .ask = &judgement->ask};
    const uint64_t refunded = judgement->verdict.reason == XL_PASSED ? 0 : judgement->verdict.rules;

    if (is_stale(judge))
        return false;
    judgement->now_ms = lock.now_ms;
    for (uint64_t left = refunded & hearing.policy->enforcing; left; left &= left - 1) {
        const struct account account = account_under(&hearing, first_of(&hearing, left));

        if (account.limit.amount)
            account_refund(&account, judgement->ask.cost);
    }
    record_verdict(&hearing);
    return true;
}

/* What no longer counts is not given back, as it would come out of what was spent since. */
static bool correct(const struct hearing *hearing, const struct xl_rule *rule,
                    struct settlement *settlement)
{
    const struct account account = account_under(hearing, rule);
    const uint32_t amount = hearing->ask->cost;

    if (!account.limit.amount ||
        (settlement->gives_back && !account_recalls(&account, settlement->age_ms)))
        return false;
    if (!settlement->gives_back) {
        account_charge(&account, amount);
        return true;
    }

    const uint64_t rest = amount - account_refund(&account, amount);

    if (hearing->ask->provisional & rule_bit(hearing->policy, rule))
        settlement->unreturned = xl_max(settlement->unreturned, rest);
    return true;
}

bool judge_settle(const struct judge *judge, struct judgement *judgement,
                  struct settlement *settlement)
{
    CLEANUP(request_lock_release) struct request_lock lock = request_lock_take(judge->limiter);
    struct hearing hearing = {judge, &lock, judge->policy, judgement, .ask = &judgement->ask};

    if (is_stale(judge))
        return false;
    open_hearing(&hearing);
    settlement->changed = settlement->unreturned = 0;
    classify(&hearing);
    place_subject(&hearing, judgement->verdict.rules & judge->per_subject);
    for (uint64_t left = judgement->verdict.rules; left; left &= left - 1)
        settlement->changed |=
            correct(&hearing, first_of(&hearing, left), settlement) ? left & -left : 0;
    return true;
}
