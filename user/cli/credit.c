#include <string.h>

#include "cli/command.h"
#include "kernel/change/find.h"
#include "kernel/load/snapshot.h"
#include "kernel/state/credits.h"
#include "kernel/state/events.h"
#include "policy/text/quantity.h"
#include "report/client.h"
#include "report/figures.h"
#include "report/json.h"
#include "store/restore.h"
#include "usage/credits.h"
#include "util/memory.h"
#include "util/text.h"

enum {
    OPTION_STATE_DIR = OPTION_FIRST,
    OPTION_ID,
    MAX_ID_LENGTH = 255,
};

struct grant {
    char name[SUBJECT_TEXT_SIZE];
    const struct xl_rule *rule;
    struct subject subject;
    uint64_t amount;
    struct top_up total;
    const char *reference; /* or NULL */
    bool was_given;
    bool differs; /* from the one that was */
};

/* A rule's name, or a budget's. Of the rules with that budget, it takes one that applies. */
static enum result find_rule(const struct snapshot *snapshot, const struct client *client,
                             const char *name, struct grant *grant)
{
    const struct xl_rule *named = grant->rule;
    uint64_t left = strcmp(named->budget, name) ? rule_bit(snapshot->compiled, named)
                                                : rules_sharing_budget(snapshot->compiled, named);

    for (; left; left &= left - 1) {
        grant->rule = &snapshot->compiled->rules[__builtin_ctzll(left)];
        if (client_in_rule(client, snapshot->written,
                           &snapshot->written->rules[grant->rule->position]))
            return RESULT_OK;
    }
    return BAD_INPUT("rule '%s' does not apply to %s; 'xdplimit explain' shows the rules that do",
                     named->name, grant->name);
}

/* Refuses a credit that the customer could never spend. */
static enum result find_budget(const struct snapshot *snapshot, const char *customer,
                               const char *rule_name, struct grant *grant)
{
    CLEANUP(client_free) struct client client = {0};
    const struct policy *policy = snapshot->written;

    grant->rule = rule_named(snapshot->compiled, rule_name)
                      ?: rule_with_budget(snapshot->compiled, rule_name);
    if (!grant->rule)
        return BAD_INPUT("the policy has no such rule; write 'xdplimit credit CUSTOMER RULE "
                         "AMOUNT', and see 'xdplimit show'");
    TRY(credit_subject(policy, grant->rule, customer, &grant->subject));
    subject_format(grant->subject, policy, grant->name);
    if (grant->rule->per_key != XL_BY_SUBJECT)
        client_of_customer(policy, customer, &client);
    else if (client_of_subject(policy, customer, &client))
        memcpy(grant->name, client.name, sizeof(grant->name));
    else
        return BAD_INPUT("name a subject as it comes in X-Subject; never give an API key");
    TRY(find_rule(snapshot, &client, rule_name, grant));
    grant->subject = client_budget(&client, policy, grant->rule, grant->subject.address);
    if (!subject_limit(grant->rule, grant->subject).amount || grant->rule->leaky)
        return BAD_INPUT("rule '%s' %s, which no credit can change", grant->rule->name,
                         grant->rule->leaky ? "is a queue" : "has a limit of 0");
    return RESULT_OK;
}

static enum result check_total(const struct grant *grant)
{
    const uint64_t most =
        grant->rule->sharing == XL_SHARED_STRICT ? STRICT_MAX_AMOUNT : XL_MAX_AMOUNT;

    if (subject_limit(grant->rule, grant->subject).capacity + grant->total.amount > most)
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
        .budget = grant->rule->budget,
        .reference = grant->reference,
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
        json_print(json_pack("{so ss sI sI ss? sb}", "customer", json_text(grant->name), "rule",
                             grant->rule->name, "amount", (json_int_t)grant->amount, "total",
                             (json_int_t)grant->total.amount, "until",
                             grant->total.amount ? utc_text(grant->total.end_utc_ms).text : NULL,
                             "changed", !grant->was_given));
    else if (grant->was_given)
        say(UNCHANGED ": a credit with this id was given before");
    else
        say("credited %s with %s under rule %s; that makes %s, until %s", grant->name,
            count_text(grant->amount).text, grant->rule->name, count_text(grant->total.amount).text,
            utc_text(grant->total.end_utc_ms).text);
}

static enum result check_reference(const char *reference)
{
    char printable[MAX_ID_LENGTH + 1];

    text_copy_printable(printable, sizeof(printable), reference);
    if (!*reference || strcmp(printable, reference) != 0)
        return BAD_INPUT("--id takes 1 to %d bytes of printable text, such as the payment's id",
                         MAX_ID_LENGTH);
    return RESULT_OK;
}

static void note_earlier(const struct stored_credit *earlier, void *state)
{
    struct grant *grant = state;

    grant->was_given = true;
    grant->differs = earlier->amount != grant->amount ||
                     strcmp(earlier->budget, grant->rule->budget) != 0 ||
                     address_compare(earlier->subject, grant->subject.address);
}

static enum result find_earlier(const struct limiter *limiter, const char *state_dir,
                                struct grant *grant)
{
    const uint64_t terms =
        credit_marked_terms(limiter, grant->rule, reference_id(grant->reference));

    /* This server's own record, if it has one, has the last word. */
    grant->was_given = terms;
    grant->differs = terms && terms != credit_terms(grant->subject, grant->amount);
    TRY(credit_find(state_dir, grant->reference, note_earlier, grant));
    return grant->differs ? BAD_INPUT("another credit was given with this id, so this one was not; "
                                      "give each its own")
                          : RESULT_OK;
}

static enum result run(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    struct grant grant = {.reference = option(call, OPTION_ID)};

    if (grant.reference)
        TRY(check_reference(grant.reference));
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
    if (grant.reference)
        TRY(find_earlier(limiter, state_dir, &grant));
    if (grant.was_given) {
        grant.total = credit_of(limiter, grant.rule, grant.subject);
        /* The command that stored it may have been killed before it said so. */
        credits_announce(limiter);
        report(&grant, option(call, OPTION_JSON));
        return RESULT_OK;
    }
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
    .help = "Raise one customer's or subject's limit under a rule, or under a budget that rules "
            "share, until the "
            "period ends. Credits add up, outlast a reboot, and hold on all servers if the rule is "
            "shared.\vExamples:\n"
            "  xdplimit credit 'Example Ltd' pro 50k\n"
            "  xdplimit credit 'Example Ltd' pro 50k --id payment-1042",
    .options =
        (const struct argp_option[]){
            {"id", OPTION_ID, "TEXT", 0, "Give it only if no credit was given with this id", 0},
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
