#include "kernel/state/accounts.h"

#include <sys/param.h>

#include "kernel/state/ledger.h"
#include "kernel/state/request_slots.h"
#include "xdplimit/algorithm.h"

struct account account_of(const struct request_lock *lock, const struct xl_rule *rule,
                          struct subject subject, enum account_kind kind)
{
    struct account account = {lock,
                              rule,
                              subject.address,
                              rule->ledger_id << XL_KEY_ID_SHIFT,
                              .own_amount = kind == ACCOUNT_BUDGET ? subject.amount : 0,
                              .limit = kind == ACCOUNT_STRIKES ? rule->strikes
                                                               : subject_limit(rule, subject)};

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
        return ledger_find_budget(limiter, rule, (struct subject){0}, false);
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
    *ledger_entry(account->lock->limiter, ledger_total_slot(rule)) =
        (struct xl_entry){.owner = account->owner};
    *ledger_unsent(account->lock->limiter, ledger_total_slot(rule)) = 0;
    return ledger_total_slot(rule);
}

bool account_has_place(const struct account *account)
{
    return find_slot(account) != XL_NO_SLOT ||
           request_slots_admit(account->lock, account->rule, account->owner);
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
    ledger_write(account->lock->limiter, slot, usage, account->own_amount);
    if (!account->rule->per_total)
        set_priority(account, slot, usage);
}

void account_store(const struct account *account, const struct xl_usage *usage)
{
    store_at(account, claim_slot(account), usage);
}

void account_impose(const struct account *account, uint64_t amount)
{
    const uint32_t slot = claim_slot(account);
    struct xl_usage usage = usage_at(account, slot);

    xl_spend(&usage, &account->limit, account->time_ms, xl_debt_of(amount), 0, true);
    store_at(account, slot, &usage);
}

uint64_t account_give_back(const struct account *account, uint64_t amount)
{
    struct xl_usage usage = account_usage(account);
    const uint64_t before = usage.spent + (account->limit.algorithm == XL_BUCKET ? 0 : usage.debt);

    xl_refund(&usage, &account->limit, amount);
    store_at(account, find_slot(account), &usage);
    return xl_min(before, amount);
}

/* Only the holder of the lock adds, so the bound holds. */
static void add_unsent(const struct account *account, uint32_t slot, int64_t amount)
{
    if (slot == XL_NO_SLOT || account->rule->sharing != XL_SHARED)
        return;

    __s32 *unsent = ledger_unsent(account->lock->limiter, slot);
    const int64_t before = __atomic_load_n(unsent, __ATOMIC_RELAXED);

    __atomic_fetch_add(unsent, (__s32)(MAX(MIN(before + amount, INT32_MAX), -INT32_MAX) - before),
                       __ATOMIC_RELAXED);
}

void account_charge(const struct account *account, uint32_t cost)
{
    const uint32_t slot = claim_slot(account);
    struct xl_usage usage = usage_at(account, slot);
    struct xl_limit unbounded = account->limit;

    xl_advance(&usage, &account->limit, account->time_ms);
    unbounded.amount = 2 * XL_MAX_AMOUNT;
    xl_add(&usage, &unbounded, account->time_ms, cost);
    store_at(account, slot, &usage);
    add_unsent(account, slot, cost);
}

uint64_t account_refund(const struct account *account, uint32_t cost)
{
    add_unsent(account, find_slot(account), -(int64_t)cost);
    return account_give_back(account, cost);
}

bool account_recalls(const struct account *account, uint64_t age_ms)
{
    const struct xl_limit *limit = &account->limit;

    if (limit->algorithm == XL_FIXED)
        return account->time_ms - age_ms >= xl_window_start(limit, account->time_ms);
    if (limit->algorithm == XL_ANCHORED && age_ms > XL_RENEWAL_MS)
        return account_usage(account).at_ms + age_ms <=
               account->time_ms + limit->period_ms + XL_RENEWAL_MS;
    return age_ms < limit->period_ms;
}

bool account_mark_refusal(const struct account *account, uint64_t until_ms)
{
    const uint32_t slot = find_slot(account);

    return slot != XL_NO_SLOT &&
           xl_mark_refusal(ledger_entry(account->lock->limiter, slot), account->limit.period_ms,
                           until_ms, account->lock->now_ms);
}
