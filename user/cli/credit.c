#include "cli/command.h"
#include "kernel/load/snapshot.h"
#include "kernel/state/credits.h"
#include "kernel/state/events.h"
#include "policy/quantity.h"
#include "report/client.h"
#include "report/figures.h"
#include "report/json.h"
#include "store/restore.h"
#include "usage/credits.h"
#include "util/memory.h"

enum {
    OPTION_STATE_DIR = OPTION_FIRST,
};

struct grant {
    char name[SUBJECT_TEXT_SIZE];
    const struct xl_rule *rule;
    struct subject subject;
    uint64_t amount;
    struct top_up total;
};

/* Refuses a credit that the customer could never spend. */
static enum result find_budget(const struct snapshot *snapshot, const char *customer,
                               const char *rule_name, struct grant *grant)
{
    CLEANUP(client_free) struct client client = {0};
    const struct policy *policy = snapshot->written;
    const struct xl_rule *rule = grant->rule = rule_named(snapshot->compiled, rule_name);

    if (!rule)
        return BAD_INPUT("the policy has no such rule; write 'xdplimit credit CUSTOMER RULE "
                         "AMOUNT', and see 'xdplimit show'");
    TRY(credit_subject(policy, rule, customer, &grant->subject));
    client_of_customer(policy, customer, &client);
    subject_format(grant->subject, policy, grant->name);
    if (!client_in_rule(&client, policy, &policy->rules[rule->position]))
        return BAD_INPUT(
            "rule '%s' does not apply to %s; 'xdplimit explain' shows the rules that do",
            rule->name, grant->name);
    if (!rule->limit.amount || rule->leaky)
        return BAD_INPUT("rule '%s' %s, which no credit can change", rule->name,
                         rule->leaky ? "is a queue" : "has a limit of 0");
    return RESULT_OK;
}

static enum result check_total(const struct grant *grant)
{
    const uint64_t most =
        grant->rule->sharing == XL_SHARED_STRICT ? STRICT_MAX_AMOUNT : XL_MAX_AMOUNT;

    if (grant->rule->limit.capacity + grant->total.amount > most)
        return BAD_INPUT("with its credits, the limit of rule '%s' would pass %s; give less",
                         grant->rule->name, count_text(most).text);
    return RESULT_OK;
}

/* The disk comes first: `serve` puts in force what a killed command has only stored. */
static enum result give(const struct limiter *limiter, const char *state_dir,
                        const struct grant *grant)
{
    const struct stored_credit stored = {
        .utc_ms = limiter_utc_ms(limiter),
        .customer = grant->name,
        .rule = grant->rule->name,
        .period_ms = grant->rule->limit.period_ms,
        .subject = grant->subject.address,
        .amount = grant->amount,
        .total = grant->total.amount,
        .end_utc_ms = grant->total.end_utc_ms,
    };

    TRY(credit_store(state_dir, &stored));
    credit_put(limiter, grant->rule, grant->subject, grant->total);
    credits_announce(limiter);
    event_log_credit(limiter, grant->rule, grant->subject, grant->amount,
                     xl_excess(stored.end_utc_ms, stored.utc_ms));
    return RESULT_OK;
}

static void report(const struct grant *grant, bool as_json)
{
    if (as_json)
        json_print(json_pack("{so ss sI sI ss}", "customer", json_text(grant->name), "rule",
                             grant->rule->name, "amount", (json_int_t)grant->amount, "total",
                             (json_int_t)grant->total.amount, "until",
                             utc_text(grant->total.end_utc_ms).text));
    else
        say("credited %s with %s under rule %s; that makes %s, until %s", grant->name,
            count_text(grant->amount).text, grant->rule->name, count_text(grant->total.amount).text,
            utc_text(grant->total.end_utc_ms).text);
}

static enum result run(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    struct grant grant = {0};

    TRY(count_parse(call->arguments[2], &grant.amount));
    if (!grant.amount)
        return BAD_INPUT("a credit of 0 is none; give at least 1");
    TRY(limiter_open(call->pin_dir, ACCESS_CHANGE, &limiter));
    TRY(snapshot_take(limiter, SNAPSHOT_KEYS, &snapshot));
    TRY(find_budget(&snapshot, call->arguments[0], call->arguments[1], &grant));

    AUTO_FREE char *served_dir = limiter_state_dir(limiter);
    const char *state_dir = option(call, OPTION_STATE_DIR) ?: served_dir ?: DEFAULT_STATE_DIR;

    if (!*state_dir)
        return BAD_INPUT("--state-dir is empty; name a folder, or leave it out");
    /* After a reboot, the earlier credits that this one adds to may be on the disk alone. */
    TRY(restore_credits(limiter, snapshot.compiled, rule_bit(snapshot.compiled, grant.rule),
                        state_dir));
    grant.total = credit_with(limiter, grant.rule, grant.subject, grant.amount);
    TRY(check_total(&grant));
    TRY(give(limiter, state_dir, &grant));
    if (served_dir && !is_same_file(state_dir, served_dir))
        warning("'serve' keeps its state in %s, so that folder's invoice and other servers will "
                "lack this credit; next time, leave out --state-dir",
                served_dir);
    report(&grant, option(call, OPTION_JSON));
    return RESULT_OK;
}

const struct command credit_command = {
    .name = "credit",
    .summary = "Top up a customer's quota for the current period",
    .usage = "CUSTOMER RULE AMOUNT",
    .help =
        "Raise one customer's limit under a rule that counts per customer or per key, until the "
        "period ends. Credits add up, outlast a reboot, and hold on all servers if the rule is "
        "shared.\vExample:\n"
        "  xdplimit credit 'Example Ltd' pro 50k",
    .options =
        (const struct argp_option[]){
            {"state-dir", OPTION_STATE_DIR, "DIR", 0,
             "That of 'serve' (default: the one that it last used with this limiter, "
             "or " DEFAULT_STATE_DIR ")",
             0},
            JSON_OPTION,
            {0},
        },
    .least_arguments = 3,
    .most_arguments = 3,
    .run = run,
};
