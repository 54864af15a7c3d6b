#include <string.h>

#include "cli/enact.h"
#include "kernel/change/find.h"
#include "kernel/load/snapshot.h"
#include "kernel/state/events.h"
#include "policy/grammar/print.h"
#include "policy/text/quantity.h"
#include "report/json.h"
#include "serve/defence.h"
#include "suggest/advice.h"
#include "util/memory.h"

enum {
    OPTION_FLOOD = OPTION_FIRST,
    OPTION_CALM,
    OPTION_APPLY,
    OPTION_POLICY,
    OPTION_DEFEND,
};

struct session {
    struct limiter *limiter;
    struct sandbox sandbox;
    struct evidence *evidence;
    struct advice advice;
    uint64_t duration_ms;
};

static void session_close(struct session *session)
{
    advice_free(&session->advice);
    evidence_free(&session->evidence);
    sandbox_close(&session->sandbox);
    limiter_close(&session->limiter);
}

static enum result check_options(const struct call *call)
{
    const char *flood = option(call, OPTION_FLOOD), *calm = option(call, OPTION_CALM);

    if (option(call, OPTION_POLICY) && (flood || calm || option(call, OPTION_APPLY)))
        return BAD_INPUT("--policy goes alone; write it to a file, read that, and 'apply' it");
    if (!flood != !calm)
        return BAD_INPUT("--flood and --calm go together; give a capture for each, or neither to "
                         "use the samples");
    if (flood && !strcmp(flood, "-") && !strcmp(calm, "-"))
        return BAD_INPUT(
            "only one capture can come from standard input; name a file for the other");
    return RESULT_OK;
}

static enum result print_policy(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    AUTO_FREE char *text = NULL;
    size_t size = 0;

    TRY(limiter_find(call->pin_dir, ACCESS_READ, &limiter));

    FILE *out = memory_stream(&text, &size);
    const enum result result = first_policy_print(limiter, out);

    fclose(out);
    TRY(result);
    if (option(call, OPTION_JSON))
        json_print(json_pack("{so}", "policy", json_text(text)));
    else
        fputs(text, stdout);
    return RESULT_OK;
}

static enum result gather(const struct call *call, struct session *session)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};

    if (!option(call, OPTION_FLOOD) || session->duration_ms)
        TRY(limiter_open(call->pin_dir, ACCESS_READ, &session->limiter));
    if (option(call, OPTION_FLOOD))
        return evidence_from_captures(&session->sandbox, option(call, OPTION_FLOOD),
                                      option(call, OPTION_CALM), &session->evidence);
    if (!option(call, OPTION_DEFEND))
        return evidence_from_samples(session->limiter, NULL, &session->evidence);
    TRY(snapshot_take(session->limiter, SNAPSHOT_OUTLINE, &snapshot));
    if (!snapshot.written->defence.rate.amount)
        return FAIL("'defend' is off");
    return evidence_from_samples(session->limiter, &snapshot.written->defence, &session->evidence);
}

static enum result add_rules(struct policy *policy, void *state)
{
    const struct session *session = state;

    return automatic_rules_add(policy, &session->advice, session->duration_ms);
}

static enum result put_in_force(const struct call *call, struct session *session)
{
    CLEANUP(change_request_free)
    struct change_request request = {.edit = add_rules, .edit_state = session, .is_quiet = true};

    automatic_add_regulars(session->limiter, session->evidence);
    for (size_t i = 0; i < session->advice.count; i++) {
        const struct statement *statement = &session->advice.statements[i];
        AUTO_FREE char *text = format_text(
            "%s answers: %s", option(call, OPTION_DEFEND) ? "defend" : "suggest", statement->title);

        if (!statement->is_unsafe)
            event_log(session->limiter, XL_EVENT_POLICY, NULL, 0, text);
    }
    TRY(enact(call, &request));
    return automatic_evict_culprits(session->limiter, &session->advice);
}

static enum result run(const struct call *call)
{
    CLEANUP(session_close) struct session session = {0};
    char duration[QUANTITY_TEXT_SIZE];

    TRY(check_options(call));
    if (option(call, OPTION_POLICY))
        return print_policy(call);
    if (option(call, OPTION_APPLY))
        TRY(term_parse(option(call, OPTION_APPLY), &session.duration_ms));
    if (option(call, OPTION_DEFEND))
        session.duration_ms = DEFENCE_TERM_MS;
    TRY(gather(call, &session));
    TRY(advice_make(session.evidence, &session.sandbox, &session.advice));
    /* Reading the host's connections takes time, so `defend` answers a flood first. */
    if (session.evidence->is_live &&
        !(option(call, OPTION_DEFEND) && advice_safe_statements(&session.advice)))
        TRY(hoarding_answer(session.limiter, session.evidence, &session.advice));

    const bool applies = session.duration_ms && advice_safe_statements(&session.advice);
    const bool is_flood = advice_finds_attack(&session.advice);

    if (applies)
        TRY(put_in_force(call, &session));
    else if (is_flood && option(call, OPTION_DEFEND))
        event_log(session.limiter, XL_EVENT_POLICY, NULL, 0,
                  "defend finds no safe rule for a flood");
    if (option(call, OPTION_JSON))
        advice_print_json(&session.advice, session.evidence, applies);
    else if (is_flood || !option(call, OPTION_DEFEND))
        advice_print(&session.advice, session.evidence, stdout);
    if (applies && !option(call, OPTION_JSON))
        printf("\n# In force for %s.\n", duration_format(session.duration_ms, duration));
    return RESULT_OK;
}

const struct command suggest_command = {
    .name = "suggest",
    .summary = "Write the rules that stop a flood, or a first policy",
    .help =
        "Print the statements that stop the flood under way, or a recorded one. Each is checked "
        "against calm traffic in the real program, and a comment gives its share of both. The "
        "output is a valid policy, with no rule if there is no flood or no safe one."
        "\vExamples:\n"
        "  xdplimit suggest\n"
        "  xdplimit suggest --apply 10min\n"
        "  xdplimit suggest --flood attack.pcap --calm monday.pcap\n"
        "  xdplimit suggest --policy > policy.conf",
    .options =
        (const struct argp_option[]){
            {"apply", OPTION_APPLY, "DURATION", 0, "Also put them in force, for this long", 0},
            {"flood", OPTION_FLOOD, "CAPTURE", 0, "A capture of the flood, instead of the samples",
             0},
            {"calm", OPTION_CALM, "CAPTURE", 0, "And one of calm traffic", 0},
            {"policy", OPTION_POLICY, NULL, 0, "Print a first policy for this host instead", 0},
            /* One round of `defend`, which `serve` starts. */
            {DEFENCE_OPTION, OPTION_DEFEND, NULL, OPTION_HIDDEN, NULL, 0},
            JSON_OPTION,
            {0},
        },
    .run = run,
};
