#include <string.h>

#include "cli/command.h"
#include "cli/target.h"
#include "kernel/load/snapshot.h"
#include "kernel/state/bans.h"
#include "kernel/state/cluster.h"
#include "kernel/state/events.h"
#include "kernel/state/hand_bans.h"
#include "kernel/state/ledger.h"
#include "report/client.h"
#include "report/figures.h"
#include "store/checkpoint.h"
#include "util/memory.h"
#include "kernel/change/find.h"

enum {
    OPTION_CUSTOMER = OPTION_FIRST,
    OPTION_SUBJECT,
    OPTION_HOLDER,
    OPTION_ALL,
    OPTION_SHARED, /* taken as for `ban`, though a shared ban is always lifted everywhere */
};

/* Of the bans that overlap it, keeps those that lie within the prefix, and warns of those around
 * it. */
static void keep_within(struct bans *bans, struct prefix prefix)
{
    const struct range range = prefix_range(prefix);
    char text[SUBJECT_TEXT_SIZE];
    size_t kept = 0;

    for (size_t i = 0; i < bans->count; i++) {
        const struct subject subject = bans->items[i].subject;

        if (range_contains(range, prefix_range(subject_prefix(subject))))
            bans->items[kept++] = bans->items[i];
        else if (i + 1 == bans->count || subject_compare(&subject, &bans->items[i + 1].subject))
            warning("a wider ban stays; lift it with 'xdplimit unban %s'",
                    subject_format(subject, NULL, text));
    }
    bans->count = kept;
}

/* With no daemon to send it, word for other servers would only pile up. */
static bool shares_budgets(const struct limiter *limiter, const struct xl_policy *compiled)
{
    for (size_t number = 0; number < compiled->rule_count; number++)
        if (compiled->rules[number].sharing != XL_LOCAL)
            return cluster_status(limiter).state != XL_CLUSTER_NONE;
    return false;
}

struct customer {
    const char *name;
    const struct policy *policy;
    struct client client;
};

/* A key that is in no list any more may still be banned, under the name that `bans` shows. */
static bool is_of_customer(struct subject subject, const void *state)
{
    const struct customer *customer = state;
    char text[SUBJECT_TEXT_SIZE];

    /* A subject may have the name of a customer. */
    if (subject.kind != XL_KEY_API ||
        (customer->client.customers.count &&
         is_subject_digest(subject.address) == !!customer->client.keys.count))
        return false;
    return (client_in_subject(&customer->client, subject) ||
            !strcmp(subject_format(subject, customer->policy, text), customer->name));
}

static bool is_on_customer(const struct ban *ban, void *customer)
{
    return is_of_customer(ban->subject, customer);
}

static enum result forget_digests(const struct limiter *limiter, const struct xl_policy *compiled,
                                  const struct digests *digests, size_t *forgotten)
{
    for (size_t i = 0; i < digests->count; i++) {
        const struct subject subject = subject_of_digest(digests->items[i]);

        *forgotten += ledger_forget_key(limiter, compiled, subject);
        if (shares_budgets(limiter, compiled))
            TRY(bans_announce_lift(limiter, subject_prefix(subject)));
    }
    return RESULT_OK;
}

static enum result unban_customer(const struct limiter *limiter, const char *name, bool is_subject)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    CLEANUP(client_free) struct client client = {0};
    CLEANUP(bans_free) struct bans bans = {0};
    size_t forgotten = 0;

    TRY(snapshot_take(limiter, SNAPSHOT_KEYS, &snapshot));

    const bool is_listed = (!is_subject && client_of_customer(snapshot.written, name, &client)) ||
                           client_of_subject(snapshot.written, name, &client);
    const uint64_t serial = hand_bans_serial(limiter);
    struct customer customer = {name, snapshot.written, client};

    TRY(bans_select(limiter, snapshot.compiled, is_on_customer, &customer, &bans));
    TRY(forget_digests(limiter, snapshot.compiled, &client.keys, &forgotten));
    TRY(forget_digests(limiter, snapshot.compiled, &client.customers, &forgotten));
    for (size_t i = 0; i < bans.count; i++)
        ledger_forget_key(limiter, snapshot.compiled, bans.items[i].subject);
    TRY(bans_lift(limiter, &bans));
    forgotten +=
        checkpoint_pardon(limiter, serial, (struct pardon){NULL, is_of_customer, &customer});
    for (size_t i = 0; i < bans.count; i++)
        event_log(limiter, XL_EVENT_UNBAN, &bans.items[i].subject, 0, "");
    if (bans.count) {
        puts("unbanned");
    } else if (is_listed && (forgotten || shares_budgets(limiter, snapshot.compiled))) {
        const struct subject subject = subject_of_digest(*client.customers.items);

        event_log(limiter, XL_EVENT_UNBAN, &subject, 0, "cleared what it had spent");
        say("%s was not banned; cleared what it had spent", client.name);
    } else {
        /* The name may be an API key pasted by mistake. */
        if (!is_listed)
            warning("that is no customer in the policy; name one as 'xdplimit top' does");
        puts(UNCHANGED);
    }
    return RESULT_OK;
}

static bool is_within(struct subject subject, const void *prefix)
{
    const struct prefix *outer = prefix;

    return (int)subject.kind == (int)outer->family &&
           range_contains(prefix_range(*outer), prefix_range(subject_prefix(subject)));
}

static enum result unban_prefix(const struct limiter *limiter, struct prefix prefix)
{
    CLEANUP(bans_free) struct bans bans = {0};
    const struct xl_policy *compiled = policy_in_force(limiter);
    const struct subject subject = subject_of_prefix(prefix);
    const uint64_t serial = hand_bans_serial(limiter);
    char text[PREFIX_TEXT_SIZE];

    TRY(bans_overlapping(limiter, prefix, &bans));
    keep_within(&bans, prefix);

    /* Budgets first: a source that is let back in with none left would be banned again at once. */
    size_t forgotten = ledger_forget_within(limiter, compiled, prefix);

    TRY(bans_lift(limiter, &bans));
    if (shares_budgets(limiter, compiled))
        TRY(bans_announce_lift(limiter, prefix));
    forgotten += checkpoint_pardon(limiter, serial, (struct pardon){&prefix, is_within, &prefix});
    if (bans.count)
        event_log(limiter, XL_EVENT_UNBAN, &subject, 0, "");
    if (bans.count || forgotten)
        printf(bans.count ? "unbanned %s\n" : "%s was not banned; cleared what it had spent\n",
               prefix_format(prefix, text));
    else
        puts(UNCHANGED);
    return RESULT_OK;
}

struct release {
    const char *holder;
    const struct prefix *target; /* NULL for all */
    struct holds *ended;
};

static void end_if_released(const struct hold *hold, void *state)
{
    const struct release *release = state;
    struct hold ended = *hold;

    ended.terms.end_ms = 0;
    if (!strcmp(hold->holder, release->holder) &&
        (!release->target || !prefix_order(hold->target, *release->target)))
        holds_append(&ended, release->ended);
}

/* An address was banned either as it is or with its /64. */
static enum result find_released(const struct limiter *limiter, struct release release)
{
    if (!release.target)
        return hand_bans_visit(limiter, end_if_released, &release);

    const struct prefix wider = prefix_key(*release.target, SOURCE_LENGTH_IPV6);

    if (wider.length < release.target->length)
        TRY(hand_bans_visit_on(limiter, wider, end_if_released, &release));
    return hand_bans_visit_on(limiter, *release.target, end_if_released, &release);
}

/* What the sources have spent is no holder's to clear. */
static enum result let_go(const struct limiter *limiter, const char *holder,
                          const struct prefix *target)
{
    CLEANUP(holds_free) struct holds ended = {0};
    const uint64_t serial = hand_bans_serial(limiter);
    char text[PREFIX_TEXT_SIZE];

    TRY(find_released(limiter, (struct release){holder, target, &ended}));
    TRY(hand_bans_lift(limiter, &ended));
    checkpoint_release(limiter, serial, holder, target);
    if (!ended.count) {
        puts(UNCHANGED);
        return RESULT_OK;
    }

    const struct prefix first = ended.items[0].prefix;
    const struct subject subject = subject_of_prefix(first);
    const bool stays = hand_ban_end(limiter, first, limiter_now_ms(limiter));
    AUTO_FREE char *report =
        ended.count > 1 ? format_text("%s let go of %s bans", holder, count_text(ended.count).text)
                        : format_text("%s let go of %s%s", holder, prefix_format(first, text),
                                      stays ? ", which stays banned" : "");

    puts(report);
    event_log(limiter, XL_EVENT_UNBAN, ended.count > 1 || stays ? NULL : &subject, 0, report);
    return RESULT_OK;
}

static bool takes_name(const struct call *call)
{
    return option(call, OPTION_CUSTOMER) || option(call, OPTION_SUBJECT);
}

static enum result check_form(const struct call *call)
{
    const bool all = option(call, OPTION_ALL), held = option(call, OPTION_HOLDER);

    if ((call->count > 0) == all || (all && !held) || (held && takes_name(call)))
        return BAD_INPUT("write 'xdplimit unban PREFIX [--holder NAME]', 'xdplimit unban --holder "
                         "NAME --all' or 'xdplimit unban --customer NAME'");
    return RESULT_OK;
}

static enum result run(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    struct target target = {0};
    char holder[HOLDER_SIZE] = "";

    TRY(check_form(call));
    if (option(call, OPTION_HOLDER))
        TRY(holder_parse(option(call, OPTION_HOLDER), holder));
    if (call->count && !takes_name(call))
        TRY(target_parse(call->arguments[0], &target));
    TRY(limiter_find(call->pin_dir, ACCESS_CHANGE, &limiter));
    if (!limiter_is_loaded(limiter)) {
        if (!strcmp(limiter->pins.path, DEFAULT_PIN_DIR) &&
            !access(DEFAULT_STATE_DIR "/state.db", F_OK))
            warning("no limiter is loaded, so a stored ban comes back with the next start; lift it "
                    "then");
        puts(UNCHANGED);
        return RESULT_OK;
    }

    /* A holder lets go of just what it named. */
    target.is_address &= !*holder;

    const struct prefix prefix = target_resolve(target, policy_in_force(limiter));

    if (*holder)
        return let_go(limiter, holder, call->count ? &prefix : NULL);
    return takes_name(call)
               ? unban_customer(limiter, call->arguments[0], option(call, OPTION_SUBJECT))
               : unban_prefix(limiter, prefix);
}

const struct command unban_command = {
    .name = "unban",
    .summary = "Lift bans, and clear what a source has spent",
    .usage = "PREFIX\n--holder NAME PREFIX|--all\n--customer|--subject NAME",
    .help = "Lift every ban within a prefix, by hand or by rule, and clear what its sources have "
            "spent. A shared ban is lifted on every server.\vExamples:\n"
            "  xdplimit unban 203.0.113.7\n"
            "  xdplimit unban 0.0.0.0/0\n"
            "  xdplimit unban 203.0.113.7 --holder honeypot\n"
            "  xdplimit unban --customer 'Example Ltd'",
    .options =
        (const struct argp_option[]){
            {"customer", OPTION_CUSTOMER, NULL, 0,
             "Do so for a customer and all its keys, named as in 'top'", 0},
            {"subject", OPTION_SUBJECT, NULL, 0, "Do so for a subject, such as a login name", 0},
            {"holder", OPTION_HOLDER, "NAME", 0,
             "Lift only this holder's ban, named as it was banned", 0},
            {"all", OPTION_ALL, NULL, 0, "Lift all of the holder's bans", 0},
            {"shared", OPTION_SHARED, NULL, OPTION_HIDDEN, NULL, 0},
            {0},
        },
    .most_arguments = 1,
    .run = run,
};
