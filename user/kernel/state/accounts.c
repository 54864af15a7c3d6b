#include "kernel/state/accounts.h"

#include "kernel/state/ledger.h"
#include "kernel/state/request_slots.h"
#include "xdplimit/algorithm.h"

struct account account_of(const struct request_lock *lock, const struct xl_rule *rule,
                          struct subject subject, enum account_kind kind)
{
    struct account account = {lock, rule, subject.address, rule->ledger_id << XL_KEY_ID_SHIFT,
                              .limit = kind == ACCOUNT_STRIKES ? rule->strikes : rule->limit};

    if (!rule->per_total)
        account.owner |= kind == ACCOUNT_CREDIT ? XL_KEY_CREDIT : subject.kind;
    if (kind == ACCOUNT_STRIKES)
        account.owner |= XL_KEY_STRIKES;
    if (kind == ACCOUNT_BUDGET && account.limit.amount)
        xl_limit_add_credit(&account.limit, credit_of(lock->limiter, rule, subject).amount);
    account.time_ms = account.limit.algorithm == XL_FIXED ? lock->utc_ms : lock->now_ms;
    return account;
}

/* Looked for each time, as a new account of the same request may have taken its slot. */
static uint32_t find_slot(const struct account *account)
{
    const struct limiter *limiter = account->lock->limiter;
    const struct xl_rule *rule = account->rule;

    if (rule->per_total)
        return ledger_entry(limiter, rule->slot)->owner == account->owner ? rule->slot : XL_NO_SLOT;
    return ledger_find_owned(limiter, xl_table_of(XL_REQUESTS, account->owner & XL_KEY_KIND_MASK),
                             account->owner, account->address);
}

static uint32_t claim_slot(const struct account *account)
{
    const struct xl_rule *rule = account->rule;
    const uint32_t slot = find_slot(account);

    if (slot != XL_NO_SLOT)
        return slot;
    if (!rule->per_total)
        return request_slot_claim(account->lock, rule, account->owner, account->address);
    *ledger_entry(account->lock->limiter, rule->slot) = (struct xl_entry){.owner = account->owner};
    return rule->slot;
}

static struct xl_usage usage_at(const struct account *account, uint32_t slot)
{
    return slot == XL_NO_SLOT ? (struct xl_usage){0}
                              : ledger_entry(account->lock->limiter, slot)->usage;
}

struct xl_usage account_stored(const struct account *account)
{
    return usage_at(account, find_slot(account));
}

struct xl_usage account_usage(const struct account *account)
{
    struct xl_usage usage = account_stored(account);

    xl_advance(&usage, &account->limit, account->time_ms);
    return usage;
}

/* A credit, and a quota that is used up, are the last that a full table forgets. */
static void set_priority(const struct account *account, uint32_t slot, const struct xl_usage *usage)
{
    const struct request_lock *lock = account->lock;
    const struct xl_limit *limit = &account->limit;
    const bool is_credit = (account->owner & XL_KEY_KIND_MASK) == XL_KEY_CREDIT;
    uint32_t worth = usage->spent == 1 ? XL_WORTH_NEW : xl_worth_of(usage->spent);

    if (is_credit || usage->spent >= limit->capacity)
        worth = XL_WORTH_REFUSED;
    /* A quota that ended at midnight must not keep its place against today's. */
    ledger_set_priority(lock->limiter, slot, worth,
                        is_credit || (limit->algorithm == XL_FIXED && !usage->debt)
                            ? lock->now_ms + xl_excess(usage->at_ms, lock->utc_ms) + XL_RENEWAL_MS
                            : xl_lapse_of(usage, limit, lock->now_ms));
}

static void store_at(const struct account *account, uint32_t slot, const struct xl_usage *usage)
{
    if (slot == XL_NO_SLOT)
        return;
    ledger_write(account->lock->limiter, slot, usage);
    if (!account->rule->per_total)
        set_priority(account, slot, usage);
}

void account_store(const struct account *account, const struct xl_usage *usage)
{
    store_at(account, claim_slot(account), usage);
}

/* Returns the account's slot. */
static uint32_t spend(const struct account *account, uint64_t amount)
{
    const uint32_t slot = claim_slot(account);
    struct xl_usage usage = usage_at(account, slot);

    xl_spend(&usage, &account->limit, account->time_ms, amount, 0, true);
    store_at(account, slot, &usage);
    return slot;
}

void account_impose(const struct account *account, uint64_t amount)
{
    spend(account, xl_debt_of(amount));
}

static void add_unsent(const struct account *account, uint32_t slot, int32_t amount)
{
    if (slot != XL_NO_SLOT && account->rule->sharing == XL_SHARED)
        __atomic_fetch_add(ledger_unsent(account->lock->limiter, slot), amount, __ATOMIC_RELAXED);
}

void account_charge(const struct account *account, uint32_t cost)
{
    add_unsent(account, spend(account, cost), (int32_t)cost);
}

void account_refund(const struct account *account, uint32_t cost)
{
    const uint32_t slot = find_slot(account);
    struct xl_usage usage = usage_at(account, slot);

    xl_refund(&usage, &account->limit, cost);
    store_at(account, slot, &usage);
    add_unsent(account, slot, -(int32_t)cost);
}

bool account_mark_refusal(const struct account *account, uint64_t until_ms)
{
    const uint32_t slot = find_slot(account);

    return slot != XL_NO_SLOT &&
           xl_mark_refusal(ledger_entry(account->lock->limiter, slot), account->limit.period_ms,
                           until_ms, account->lock->now_ms);
}
