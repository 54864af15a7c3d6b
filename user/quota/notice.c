#include "quota/notice.h"

#include "kernel/change/retirement.h"
#include "kernel/compile/compile.h"
#include "kernel/state/credits.h"
#include "policy/grammar/print.h"
#include "policy/model/keys.h"
#include "report/figures.h"
#include "util/memory.h"

struct census {
    const struct policy *policy;
    const struct xl_rule *rule;
    uint64_t now_ms;
    uint64_t utc_ms;
    struct digests customers; /* one for each budget and each credit */
    size_t others;            /* addresses, or the total */
};

static void count_record(const struct record *record, void *state)
{
    struct census *census = state;
    struct record present = *record;

    if (record->kind == RECORD_STRIKES || is_credit_mark(record->address) ||
        !record_shift(&present, census->rule, census->now_ms, census->now_ms, census->utc_ms))
        return;
    if (record->key_kind != XL_KEY_API)
        census->others++;
    else
        APPEND(census->customers.items, census->customers.count,
               census->rule->per_key == XL_BY_CUSTOMER
                   ? record->address
                   : customer_digest(census->policy, record->address));
}

static int compare_digests(const void *a, const void *b)
{
    return address_compare(*(const struct xl_address *)a, *(const struct xl_address *)b);
}

static size_t count_distinct(struct digests *digests)
{
    size_t count = 0;

    if (digests->count)
        qsort(digests->items, digests->count, sizeof(*digests->items), compare_digests);
    for (size_t i = 0; i < digests->count; i++)
        count += !i || address_compare(digests->items[i - 1], digests->items[i]);
    return count;
}

static void print_spenders(const struct xl_rule *rule, size_t customers, size_t others, FILE *out)
{
    if (customers)
        fprintf(out, "%s %s%s%s", count_text(customers).text,
                rule->per_key == XL_BY_SUBJECT ? "subject" : "customer", plural(customers),
                others ? " and " : "");
    if (rule->per_total)
        fputs("all clients together", out);
    else if (others)
        fprintf(out, "%s address%s", count_text(others).text, others == 1 ? "" : "es");
}

static void print_rule(const struct retirement *retirement, const struct policy *before,
                       const struct xl_rule *rule, bool is_redefined, FILE *out)
{
    const struct limiter *limiter = retirement->limiter;
    struct census census = {before, rule, limiter_now_ms(limiter), limiter_utc_ms(limiter),
                            .others = 0};
    AUTO_FREE char *state_dir = limiter_state_dir(limiter);

    retirement_visit(retirement, rule, count_record, &census);

    const size_t customers = count_distinct(&census.customers);

    digests_free(&census.customers);
    if (!customers && !census.others)
        return;
    fprintf(out, "rule '%s' %s: the spending of ", rule->name,
            is_redefined ? "counts afresh" : "goes");
    print_spenders(rule, customers, census.others, out);
    fputs(state_dir ? " waits until its period ends, and comes back with the rule as it was\n"
                    : " comes back only from a backup or a state folder, as no daemon has run\n",
          out);
}

/* Only the rules, and with ids from a copy of the control block, so that the limiter is as it was.
 */
static struct xl_policy *compile_aside(const struct limiter *limiter,
                                       const struct xl_policy *previous,
                                       const struct policy *policy)
{
    AUTO_FREE struct xl_control *control = allocate(1, sizeof(*control));
    struct compilation compilation = {policy, previous, control, limiter_now_ms(limiter),
                                      .compiled = allocate(1, sizeof(struct xl_policy))};

    *control = *limiter->control;
    compile_rules(&compilation);
    return compilation.compiled;
}

enum result retirement_notice(const struct limiter *limiter, const struct policy *before,
                              const struct policy *after, char **text)
{
    size_t size = 0;
    AUTO_FCLOSE FILE *out = memory_stream(text, &size);
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    struct retirement retirement;

    if (!limiter_is_loaded(limiter))
        return RESULT_OK;
    TRY(snapshot_take(limiter, SNAPSHOT_COMPILED, &snapshot));

    AUTO_FREE struct xl_policy *next = compile_aside(limiter, snapshot.compiled, after);

    retirement_begin(limiter, snapshot.compiled, next, &retirement);
    for (uint64_t left = retirement.rules; left; left &= left - 1) {
        const struct xl_rule *rule = &snapshot.compiled->rules[__builtin_ctzll(left)];

        print_rule(&retirement, before, rule, rule_with_budget(next, rule->budget), out);
    }
    return RESULT_OK;
}
