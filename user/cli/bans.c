/* The commands ban, unban and bans. */
#include <string.h>

#include "cli/command.h"
#include "cli/target.h"
#include "host/lifelines.h"
#include "kernel/change/find.h"
#include "kernel/load/snapshot.h"
#include "kernel/state/bans.h"
#include "kernel/state/cluster.h"
#include "kernel/state/events.h"
#include "kernel/state/hand_bans.h"
#include "kernel/state/ledger.h"
#include "policy/readers/list_file.h"
#include "policy/text/quantity.h"
#include "report/client.h"
#include "report/figures.h"
#include "report/json.h"
#include "report/table.h"
#include "store/checkpoint.h"
#include "util/memory.h"
#include "util/text.h"

enum {
    OPTION_REASON = OPTION_FIRST,
    OPTION_SHARED,
    OPTION_HOLDER,
    OPTION_CUSTOMER,
    OPTION_SUBJECT,
    OPTION_ALL,
};

enum {
    MOST_LOGGED = 100,
    MOST_SLACK_MS = 60000,
};

static bool is_typed(const struct call *call)
{
    return strcmp(call->arguments[0], "-") != 0;
}

/* From standard input, a lifeline is skipped as it is in any list. */
static enum result spare_lifelines(const struct call *call, struct targets *targets)
{
    CLEANUP(lifelines_free) struct statement_context context = lifelines_find(false);
    const bool typed = is_typed(call);
    char text[PREFIX_TEXT_SIZE], address[PREFIX_TEXT_SIZE];
    size_t kept = 0;

    for (size_t i = 0; i < targets->count; i++) {
        const struct lifeline *cut = lifeline_within(&context, prefix_range(targets->items[i]));

        if (!cut || option(call, OPTION_FORCE)) {
            targets->items[kept++] = targets->items[i];
            continue;
        }
        error_set("%s covers %s, %s", prefix_format(targets->items[i], text),
                  prefix_format(cut->address, address), cut->role);
        if (typed)
            return BAD_INPUT("%s; add --force if you mean to cut it off", error_message());
        warning("%s; skipped", error_message());
    }
    targets->count = kept;
    return RESULT_OK;
}

/* The same ban again at once is a repeat. Later, it starts the time anew. */
static bool is_repeat(const struct xl_hand_ban *old, const struct xl_hand_ban *new,
                      uint64_t duration_ms)
{
    return old->end_ms <= new->end_ms &&new->end_ms - old->end_ms <=
               xl_min(duration_ms / 10, MOST_SLACK_MS) &&
           !strcmp(old->reason, new->reason) && !((old->flags ^ new->flags) & XL_BAN_SHARED);
}

static void report(const struct limiter *limiter, const struct holds *bans, uint64_t duration_ms)
{
    const char *preposition = duration_ms == XL_FOREVER ? "" : "for ";
    char text[PREFIX_TEXT_SIZE];

    for (size_t i = 0; i < bans->count && i < MOST_LOGGED; i++) {
        const struct subject subject = subject_of_prefix(bans->items[i].prefix);

        event_log(limiter, XL_EVENT_BAN, &subject, duration_ms, bans->items[i].terms.reason);
    }
    if (bans->count > MOST_LOGGED) {
        AUTO_FREE char *rest = format_text("and %zu more", bans->count - MOST_LOGGED);

        event_log(limiter, XL_EVENT_BAN, NULL, duration_ms, rest);
    }
    if (!bans->count)
        puts(UNCHANGED);
    else if (bans->count == 1)
        printf("banned %s %s%s\n", prefix_format(bans->items[0].prefix, text), preposition,
               span_text(duration_ms).text);
    else
        printf("banned %s prefixes %s%s\n", count_text(bans->count).text, preposition,
               span_text(duration_ms).text);
}

static bool find_terms(const struct limiter *limiter, int holds, struct hold *hold)
{
    return *hold->holder ? hold_find(holds, hold)
                         : hand_ban_find(limiter, hold->prefix, &hold->terms);
}

static enum result run_ban(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(ranges_free) struct ranges listed = {0};
    CLEANUP(targets_free) struct targets targets = {0};
    CLEANUP(holds_free) struct holds bans = {0};
    CLEANUP(holds_free) struct holds named = {0}; /* with repeats, which the disk may lack */
    AUTO_CLOSE int holds = -1;
    struct xl_hand_ban terms = {.flags = option(call, OPTION_SHARED) ? XL_BAN_SHARED | XL_BAN_UNSENT
                                                                     : 0};
    struct target typed = {0};
    struct hold hold = {0};
    uint64_t duration_ms;

    if (option(call, OPTION_HOLDER) && option(call, OPTION_SHARED))
        return BAD_INPUT("a holder's ban is for this server alone; leave out --holder or --shared");
    if (option(call, OPTION_HOLDER))
        TRY(holder_parse(option(call, OPTION_HOLDER), hold.holder));
    TRY(duration_parse(call->arguments[1], &duration_ms));
    TRY(is_typed(call) ? target_parse(call->arguments[0], &typed)
                       : list_read_stream(stdin, "stdin", &(struct selection){0}, &listed));
    TRY(limiter_open(call->pin_dir, ACCESS_CHANGE, &limiter));
    TRY(targets_of_list(&listed, policy_in_force(limiter), XL_MAX_HAND_BANS, &targets));
    if (is_typed(call))
        APPEND(targets.items, targets.count, target_resolve(typed, policy_in_force(limiter)));
    TRY(spare_lifelines(call, &targets));
    TRY(holds_open(limiter, &holds));
    terms.end_ms = duration_ms == XL_FOREVER ? XL_FOREVER : limiter_now_ms(limiter) + duration_ms;
    terms.start_utc_ms = limiter_utc_ms(limiter);
    if (option(call, OPTION_REASON))
        text_copy_printable(terms.reason, sizeof(terms.reason), option(call, OPTION_REASON));
    for (size_t i = 0; i < targets.count; i++) {
        hold.prefix = hold.target = targets.items[i];
        if (*hold.holder && is_typed(call))
            hold.target = compiled_untranslate(policy_in_force(limiter), typed.prefix);
        if (!find_terms(limiter, holds, &hold) || !is_repeat(&hold.terms, &terms, duration_ms)) {
            hold.terms = terms;
            holds_append(&hold, &bans);
        }
        holds_append(&hold, &named);
    }

    const uint64_t serial = hand_bans_serial(limiter);

    TRY(hand_bans_change(limiter, &bans));
    checkpoint_bans(limiter, serial, &named);
    report(limiter, &bans, duration_ms);
    if (bans.count && policy_in_force(limiter)->observe)
        warning("the policy only observes, so a ban drops nothing until one is applied without "
                "'observe'");
    if (terms.flags && cluster_status(limiter).state != XL_CLUSTER_CONNECTED)
        warning("other servers get this ban once 'xdplimit serve' here is connected to Redis");
    return RESULT_OK;
}

const struct command ban_command = {
    .name = "ban",
    .summary = "Ban sources on all ports for a time",
    .usage = "PREFIX|- DURATION",
    .help =
        "Ban a source on all ports. The ban ends by itself. A bare IPv6 address means its /64, "
        "and '-' reads a list from standard input. A duration is seconds, a time like 3h59m58s, "
        "or 'forever' (also -1).\vExamples:\n"
        "  xdplimit ban 203.0.113.7 1h --reason 'bad logins'\n"
        "  xdplimit ban 2001:db8:bad::/48 forever\n"
        "  xdplimit ban 203.0.113.7 1day --holder honeypot\n"
        "  xdplimit ban - 10min < attackers.txt",
    .options =
        (const struct argp_option[]){
            {"reason", OPTION_REASON, "TEXT", 0, "Shown by 'bans' and 'events'; 79 bytes are kept",
             0},
            {"shared", OPTION_SHARED, NULL, 0, "Ban on every server that shares this Redis", 0},
            {"holder", OPTION_HOLDER, "NAME", 0,
             "Keep this ban apart from all others, for 'unban --holder'", 0},
            FORCE_OPTION,
            {NULL, '1', NULL, OPTION_HIDDEN, NULL, 0},
            {0},
        },
    .least_arguments = 2,
    .most_arguments = 2,
    .run = run_ban,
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

static enum result warn_if_denied(const struct limiter *limiter, struct prefix prefix)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    const struct range range = prefix_range(prefix);
    char text[RANGE_TEXT_SIZE];

    TRY(snapshot_take_part(limiter, (struct document_part){.addresses = true, .around = &range},
                           &snapshot));
    for (size_t i = 0; i < snapshot.written->list_count; i++) {
        const struct list *list = &snapshot.written->lists[i];
        const struct ranges *entries = list->path ? &list->entries : &list->typed;

        for (size_t j = 0; list->kind == LIST_DENY && j < entries->count; j++) {
            if (!range_contains(entries->items[j], range))
                continue;
            warning("a deny list has %1$s, which is no ban; see 'xdplimit remove deny %1$s'",
                    range_format(entries->items[j], text));
            return RESULT_OK;
        }
    }
    return RESULT_OK;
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
    return bans.count || !compiled->has_lists ? RESULT_OK : warn_if_denied(limiter, prefix);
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

static enum result run_unban(const struct call *call)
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
    .run = run_unban,
};

static uint64_t left_ms(const struct ban *ban, uint64_t now_ms)
{
    return ban->end_ms == XL_FOREVER ? XL_FOREVER : xl_excess(ban->end_ms, now_ms);
}

struct listing {
    const struct bans *bans;
    const struct policy *labels;
    uint64_t now_ms;
};

static void print_row_json(const void *state, size_t index)
{
    const struct listing *listing = state;
    const struct ban *ban = &listing->bans->items[index];
    const uint64_t left = left_ms(ban, listing->now_ms);
    char text[SUBJECT_TEXT_SIZE], target[PREFIX_TEXT_SIZE];

    json_print_part(json_pack(
        "{so ss? sb sb ss so so so so}", "source",
        json_text(subject_format(ban->subject, listing->labels, text)), "rule",
        ban->rule ? ban->rule->name : NULL, "all", ban->covers_all, "shared", ban->shared, "since",
        utc_text(ban->start_utc_ms).text, "seconds_left",
        left == XL_FOREVER ? json_null() : json_integer((json_int_t)(left + 999) / 1000), "reason",
        json_text(ban->reason), "holder", *ban->holder ? json_text(ban->holder) : json_null(),
        "held_for", *ban->holder ? json_string(prefix_format(ban->target, target)) : json_null()));
}

static void print_json(const struct bans *bans, const struct policy *labels, uint64_t now_ms)
{
    json_print_rows(json_object(), "bans", bans->count, print_row_json,
                    &(struct listing){bans, labels, now_ms});
}

static void add_author(struct table *table, const struct ban *ban)
{
    char target[PREFIX_TEXT_SIZE];

    if (!*ban->holder)
        table_cell(table, "%s%s%s", ban->rule ? "rule " : "hand", ban->rule ? ban->rule->name : "",
                   ban->shared ? ", shared" : "");
    else if (ban->target.length == ban->subject.length)
        table_cell(table, "%s", ban->holder);
    else
        table_cell(table, "%s, for %s", ban->holder, prefix_format(ban->target, target));
}

static void print_table(const struct bans *bans, const struct policy *labels, uint64_t now_ms)
{
    CLEANUP(table_free) struct table table = {.alignment = "lrllll"};
    char text[SUBJECT_TEXT_SIZE];

    table_row(&table, "SOURCE\tLEFT\tSINCE\tBY\tCOVERS\tREASON");
    for (size_t i = 0; i < bans->count; i++) {
        const struct ban *ban = &bans->items[i];

        table_cell(&table, "%s", subject_format(ban->subject, labels, text));
        table_cell(&table, "%s", span_text(left_ms(ban, now_ms)).text);
        table_cell(&table, "%s", utc_text(ban->start_utc_ms).text);
        add_author(&table, ban);
        table_cell(&table, ban->covers_all ? "all" : "the rule");
        table_cell(&table, "%s", ban->reason);
    }
    if (bans->count)
        table_print(&table, stdout);
    else
        puts("no bans");
}

static enum result run_bans(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    CLEANUP(bans_free) struct bans bans = {0};

    TRY(limiter_open(call->pin_dir, ACCESS_READ, &limiter));
    TRY(snapshot_take(limiter,
                      policy_in_force(limiter)->requests ? SNAPSHOT_KEYS : SNAPSHOT_COMPILED,
                      &snapshot));

    const uint64_t now_ms = limiter_now_ms(limiter);

    TRY(bans_read(limiter, snapshot.compiled, &bans));
    (option(call, OPTION_JSON) ? print_json : print_table)(&bans, snapshot.written, now_ms);
    return RESULT_OK;
}

const struct command bans_command = {
    .name = "bans",
    .summary = "List the bans in force",
    .help = "List the bans in force, by hand and by rule.\vExamples:\n"
            "  xdplimit bans\n"
            "  xdplimit bans --json | jq -r '.bans[].source'",
    .options = (const struct argp_option[]){JSON_OPTION, {0}},
    .run = run_bans,
};
