#include "replay/replay.h"

#include <string.h>

#include "cli/enact.h"
#include "policy/grammar/file.h"
#include "report/figures.h"
#include "util/interrupt.h"
#include "util/memory.h"

enum {
    OPTION_POLICY = OPTION_FIRST,
    OPTION_INTERFACE,
    OPTION_FILTER,
    OPTION_PER,
    OPTION_ROWS,
    OPTION_SOURCES,
};

enum {
    TABLE_ROWS = 20
};

/* The one interface that the policy speaks of, if any rule depends on it. */
static enum result guess_interface(const struct policy *policy, const char **name)
{
    const char *other = NULL;

    *name = "";
    for (size_t i = 0; policy_matcher(policy, i); i++) {
        const struct rule *rule = policy_matcher(policy, i);

        if (!**name)
            *name = rule->interface;
        else if (*rule->interface && strcmp(rule->interface, *name) != 0)
            other = rule->interface;
    }
    for (size_t i = 0; **name && i < policy->interface_count; i++)
        if (strcmp(policy->interfaces[i].name, *name) != 0)
            other = policy->interfaces[i].name;
    if (other)
        return BAD_INPUT(
            "the policy treats %s and %s differently; say where the capture was taken, "
            "like '--interface %s'",
            *name, other, *name);
    return RESULT_OK;
}

/* With no interface named anywhere, the limiter may be meant for any. */
static bool is_off_loopback(const struct policy *policy, const char *interface)
{
    static const char loopback[] = "lo";

    if (*interface)
        return strcmp(interface, loopback) != 0;
    for (size_t i = 0; i < policy->interface_count; i++)
        if (strcmp(policy->interfaces[i].name, loopback) == 0)
            return false;
    return policy->interface_count;
}

static enum result read_options(const struct call *call, struct change_request *request,
                                struct replay_options *options)
{
    /* No lifelines: this machine need not be the one that the capture and the policy are from. */
    const struct statement_context context = {0};
    char name[IF_NAMESIZE];

    if (!option(call, OPTION_POLICY))
        return BAD_INPUT("no policy to try; add '--policy FILE'. 'xdplimit show' prints the one in "
                         "force as such a file");
    if (!strcmp(option(call, OPTION_POLICY), "-") && !strcmp(call->arguments[0], "-"))
        return BAD_INPUT("the capture and the policy cannot both come from standard input; name a "
                         "file for one");
    TRY(grouping_parse(option(call, OPTION_PER), &options->grouping));
    TRY(change_request_set_sources(request, option(call, OPTION_SOURCES)));
    TRY(policy_read(option(call, OPTION_POLICY), &context, &request->policy));
    options->sources = change_request_sources(request);
    options->policy = request->policy;
    options->interface = option(call, OPTION_INTERFACE);
    TRY(options->interface ? interface_name_parse(options->interface, name)
                           : guess_interface(request->policy, &options->interface));
    options->skips_loopback = is_off_loopback(request->policy, options->interface);
    return RESULT_OK;
}

static enum result run(const struct call *call)
{
    CLEANUP(change_request_free) struct change_request request = {0};
    CLEANUP(capture_close) struct capture *capture = NULL;
    CLEANUP(replay_close) struct replay replay = {0};
    struct replay_options options = {0};
    size_t rows = option(call, OPTION_JSON) ? SIZE_MAX : TABLE_ROWS;

    TRY(rows_parse(option(call, OPTION_ROWS), &rows));
    TRY(read_options(call, &request, &options));
    TRY(capture_open(call->arguments[0], option(call, OPTION_FILTER), &capture));
    TRY(replay_run(options, capture, &replay));
    (option(call, OPTION_JSON) ? outcome_print_json : outcome_print)(&replay, rows);
    fflush(stdout);
    outcome_warn(&replay);
    if (replay.complete)
        return RESULT_OK;
    if (is_interrupted())
        return FAIL("interrupted; the report covers the first %s packet%s",
                    count_text(replay.counts.read).text, plural(replay.counts.read));
    return RESULT_BAD_INPUT;
}

const struct command replay_command = {
    .name = "replay",
    .summary = "Show what a policy would have done to a capture",
    .usage = "CAPTURE|- --policy FILE",
    .help = "Run a pcap or pcapng capture, gzip or not, through the real program, on the capture's "
            "own clock, and "
            "report by rule and by source. It needs root, and touches no live limiter.\vExamples:\n"
            "  tcpdump -i any -s 128 -w day.pcap\n"
            "  xdplimit replay day.pcap --policy policy.conf\n"
            "  xdplimit replay day.pcap --policy /dev/null --filter 'udp dst port 53'\n"
            "  xzcat day.pcap.xz | xdplimit replay - --policy policy.conf --json",
    .options =
        (const struct argp_option[]){
            {"policy", OPTION_POLICY, "FILE", 0, "The policy to try", 0},
            {"interface", OPTION_INTERFACE, "IFACE", 0,
             "Where the capture was taken, for rules with 'on'", 0},
            {"filter", OPTION_FILTER, "EXPRESSION", 0,
             "Only packets that this tcpdump filter takes", 0},
            PER_OPTION(OPTION_PER),
            {"rows", OPTION_ROWS, "N|all", 0, "How many sources to list (default: 20; all in JSON)",
             0},
            SOURCES_OPTION(OPTION_SOURCES),
            JSON_OPTION,
            {0},
        },
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run,
};
