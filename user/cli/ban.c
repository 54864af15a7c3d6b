#include <string.h>

#include "cli/command.h"
#include "cli/target.h"
#include "host/lifelines.h"
#include "kernel/load/snapshot.h"
#include "kernel/state/cluster.h"
#include "kernel/state/events.h"
#include "kernel/state/hand_bans.h"
#include "policy/readers/list_file.h"
#include "policy/text/quantity.h"
#include "report/figures.h"
#include "store/checkpoint.h"
#include "util/memory.h"
#include "util/text.h"
#include "kernel/change/find.h"

enum {
    OPTION_REASON = OPTION_FIRST,
    OPTION_SHARED,
    OPTION_HOLDER,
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

static enum result run(const struct call *call)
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
    .run = run,
};
