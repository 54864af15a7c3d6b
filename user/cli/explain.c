#include "cli/command.h"
#include "report/explanation.h"
#include "util/memory.h"
#include "kernel/change/find.h"

enum {
    OPTION_SUBJECT = OPTION_FIRST
};

/* No message quotes an argument, which may be an API key pasted by mistake. */
static enum result unknown_client(void)
{
    return BAD_INPUT("that is no address, and no customer in the policy; write an address or a "
                     "prefix, or a customer as 'top' and 'bans' show it: by label, or like "
                     "key:0123456789abcdef. Never give an API key itself");
}

static enum result run(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    CLEANUP(client_free) struct client client = {0};
    CLEANUP(explanation_free) struct explanation explanation = {0};
    struct prefix prefix = {0};

    if (call->count > 1)
        return BAD_INPUT("too many arguments; name one address, or one customer in quotes");

    const bool is_address =
        !option(call, OPTION_SUBJECT) && prefix_parse(call->arguments[0], &prefix) == RESULT_OK;

    TRY(limiter_find(call->pin_dir, ACCESS_READ, &limiter));
    if (!limiter_is_loaded(limiter))
        return is_address ? limiter_missing(limiter) : unknown_client();
    if (is_address) {
        client = client_of_prefix(compiled_untranslate(policy_in_force(limiter), prefix));
        TRY(snapshot_take_around(limiter, prefix_range(client.prefix), &snapshot));
    } else {
        TRY(snapshot_take(limiter, SNAPSHOT_KEYS, &snapshot));
        if ((option(call, OPTION_SUBJECT) ||
             !client_of_customer(snapshot.written, call->arguments[0], &client)) &&
            !client_of_subject(snapshot.written, call->arguments[0], &client))
            return unknown_client();
    }
    TRY(explanation_gather(limiter, &snapshot, &client, &explanation));
    if (option(call, OPTION_JSON))
        json_print(explanation_json(&explanation));
    else
        explanation_print(&explanation, stdout);
    return RESULT_OK;
}

const struct command explain_command = {
    .name = "explain",
    .summary = "Show why an address or a customer is held back, and until when",
    .usage = "ADDRESS\nCUSTOMER\n[--subject] SUBJECT",
    .help = "Show the lists, tiers, bans and rules that apply to an address, a customer or a "
            "subject, what is "
            "left of each budget, and when room returns. It charges nothing.\vExamples:\n"
            "  xdplimit explain 203.0.113.7\n"
            "  xdplimit explain 2001:db8:7::/64 --json\n"
            "  xdplimit explain 'Example Ltd'",
    .options =
        (const struct argp_option[]){
            {"subject", OPTION_SUBJECT, NULL, 0,
             "It is a subject, though it reads like an address or a customer", 0},
            JSON_OPTION,
            {0},
        },
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .run = run,
};
