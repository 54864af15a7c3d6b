#include "kernel/state/credits.h"

#include <string.h>

#include "kernel/load/snapshot.h"
#include "kernel/state/accounts.h"
#include "policy/model/keys.h"
#include "util/memory.h"
#include "xdplimit/window.h"

/* No message quotes the name, which may be an API key pasted by mistake. */
enum result credit_subject(const struct policy *policy, const struct xl_rule *rule,
                           const char *name, struct subject *subject)
{
    if (!rule->per_key)
        return BAD_INPUT("rule '%s' keeps no budget for a customer; name one that says 'per "
                         "customer', 'per key' or 'per subject'",
                         rule->name);
    if (rule->per_key == XL_BY_SUBJECT) {
        char mended[KEY_LABEL_SIZE];

        *subject = subject_of_digest(subject_identify(name, mended));
        return RESULT_OK;
    }
    *subject = subject_of_digest(label_digest(name));
    if (rule->per_key == XL_BY_CUSTOMER && strlen(name) < KEY_LABEL_SIZE &&
        digest_is_listed(policy, subject->address))
        return RESULT_OK;

    CLEANUP(digests_free) struct digests keys = keys_named(policy, name);

    if (!keys.count)
        return BAD_INPUT("that is no customer in the policy; write a label, or a name like "
                         "key:0123456789abcdef. Never give an API key itself");
    if (keys.count > 1)
        return BAD_INPUT("that customer has %zu keys, and rule '%s' counts each apart; name one as "
                         "'explain' shows it, like key:0123456789abcdef",
                         keys.count, rule->name);
    *subject = subject_of_digest(
        rule->per_key == XL_BY_CUSTOMER ? customer_digest(policy, *keys.items) : *keys.items);
    return RESULT_OK;
}

struct top_up credit_with(const struct limiter *limiter, const struct xl_rule *rule,
                          struct subject subject, uint64_t amount)
{
    const struct top_up before = credit_of(limiter, rule, subject);
    const uint64_t utc_ms = limiter_utc_ms(limiter);
    const uint64_t open_ms =
        rule->limit.algorithm == XL_ANCHORED
            ? ledger_budget(limiter, rule, subject, limiter_now_ms(limiter)).whole_in_ms
            : 0;

    if (before.amount)
        return (struct top_up){before.amount + amount, before.end_utc_ms};
    return (struct top_up){amount,
                           open_ms ? utc_ms + open_ms : xl_window_end(&rule->limit, utc_ms)};
}

void credit_put(const struct limiter *limiter, const struct xl_rule *rule, struct subject subject,
                struct top_up total)
{
    CLEANUP(request_lock_release) struct request_lock lock = request_lock_take(limiter);
    __u64 *latest_end_ms = &limiter->control->credits_end_utc_ms;

    /* `rule` may be a snapshot's, and the policy may have changed. */
    if (!rule_with_ledger_id(policy_in_force(limiter), rule->ledger_id) || !rule->per_key ||
        subject.kind != XL_KEY_API || total.end_utc_ms <= lock.utc_ms ||
        total.amount <= credit_of(limiter, rule, subject).amount)
        return;

    const struct account credit = account_of(&lock, rule, subject, ACCOUNT_CREDIT);

    *latest_end_ms = xl_max(*latest_end_ms, total.end_utc_ms);
    account_store(&credit, &(struct xl_usage){.at_ms = total.end_utc_ms,
                                              .spent = xl_min(total.amount, XL_MAX_AMOUNT)});
}

#define MARK 0x6b72616d206469ULL /* in the place of a digest's second half */

uint64_t credit_terms(struct subject subject, uint64_t amount)
{
    return 1 + xl_scale((subject.address.high + amount) * XL_GOLDEN_RATIO, STRICT_MAX_AMOUNT);
}

void credit_mark(const struct limiter *limiter, const struct xl_rule *rule, uint64_t id,
                 struct top_up terms)
{
    credit_put(limiter, rule, subject_of_digest((struct xl_address){id, MARK}), terms);
}

uint64_t credit_marked_terms(const struct limiter *limiter, const struct xl_rule *rule, uint64_t id)
{
    return credit_of(limiter, rule, subject_of_digest((struct xl_address){id, MARK})).amount;
}

bool is_credit_mark(struct xl_address digest)
{
    return digest.low == MARK;
}

void credits_announce(const struct limiter *limiter)
{
    __atomic_fetch_add(&limiter->control->credits_serial, 1, __ATOMIC_RELEASE);
}

uint64_t credits_serial(const struct limiter *limiter)
{
    return __atomic_load_n(&limiter->control->credits_serial, __ATOMIC_ACQUIRE);
}
