/* The commands on a whole policy: apply, check, show and save. */
#include <string.h>

#include "cli/command.h"
#include "cli/enact.h"
#include "host/lifelines.h"
#include "host/saved.h"
#include "kernel/attach/description.h"
#include "kernel/change/find.h"
#include "kernel/load/notes.h"
#include "policy/grammar/file.h"
#include "policy/grammar/print.h"
#include "policy/model/lists.h"
#include "report/figures.h"
#include "report/json.h"
#include "util/memory.h"

enum {
    OPTION_DRY_RUN = OPTION_FIRST,
    OPTION_OBSERVE,
    OPTION_SOURCES,
    OPTION_BOOT,
};

/* The lines that it would print, so that the two forms cannot disagree. */
static enum result enact_in_json(const struct call *call, struct change_request *request)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *out = stdout;

    request->prints_plan = request->is_quiet = true;
    stdout = memory_stream(&text, &size);

    const enum result result = enact(call, request);

    fclose(stdout);
    stdout = out;
    TRY(result);

    json_t *differences = json_array(), *notes = json_array();

    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && rest;)
        if (strcmp(line, UNCHANGED) != 0)
            json_array_append_new(strspn(line, "+-~") ? differences : notes, json_text(line));
    json_print(json_pack("{sb so so}", "changed", json_array_size(differences) > 0, "differences",
                         differences, "notes", notes));
    return RESULT_OK;
}

static enum result run_apply(const struct call *call)
{
    CLEANUP(change_request_free)
    struct change_request request = {
        .loads = true,
        .dry_run = option(call, OPTION_DRY_RUN),
        .at_boot = option(call, OPTION_BOOT),
    };

    TRY(change_request_set_sources(&request, option(call, OPTION_SOURCES)));
    TRY(change_request_read_policy(&request, call, call->arguments[0]));
    request.policy->observe |= option(call, OPTION_OBSERVE) != NULL;
    return (option(call, OPTION_JSON) ? enact_in_json : enact)(call, &request);
}

const struct command apply_command = {
    .name = "apply",
    .summary = "Replace the whole policy with a file's",
    .usage = "FILE|-",
    .help = "Replace the whole policy in one step, loading the limiter if need be, and attach the "
            "interfaces that the file names or matches, if they exist. Bans, spent budgets, "
            "counters and automatic rules "
            "stay.\vExamples:\n"
            "  xdplimit apply policy.conf --dry-run\n"
            "  xdplimit apply policy.conf --observe\n"
            "  generate-policy | xdplimit apply - --json\n"
            "  xdplimit apply policy.conf",
    .options =
        (const struct argp_option[]){
            {"dry-run", OPTION_DRY_RUN, NULL, 0, "Only print what would change", 0},
            {"observe", OPTION_OBSERVE, NULL, 0, "Count what would be dropped, and drop nothing",
             0},
            SOURCES_OPTION(OPTION_SOURCES),
            {"boot", OPTION_BOOT, NULL, 0,
             "Warn and go on: without a list, key file or interface that fails, and with the last "
             "policy that was applied from the file if that is bad",
             0},
            {"force", OPTION_FORCE, NULL, 0,
             "Even if the file is empty, a key file revokes most of its keys, or a deny covers "
             "this host, its gateway or your SSH address",
             0},
            JSON_OPTION,
            {0},
        },
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run_apply,
};

static enum result run_check(const struct call *call)
{
    CLEANUP(lifelines_free) struct statement_context context = lifelines_find(false);
    CLEANUP(policy_free) struct policy *policy = NULL;

    TRY(policy_read(call->arguments[0], &context, &policy));
    if (policy->is_blank)
        warning("%s has no statement, so it limits nothing", policy_file_name(call->arguments[0]));

    const size_t entries = policy_entry_count(policy);

    printf("ok: %zu rule%s, %s list %s, %zu interface%s\n", policy->rule_count,
           plural(policy->rule_count), count_text(entries).text, entries == 1 ? "entry" : "entries",
           policy->interface_count, plural(policy->interface_count));
    return RESULT_OK;
}

const struct command check_command = {
    .name = "check",
    .summary = "Validate a policy file, without root",
    .usage = "FILE|-",
    .help = "Read a policy file and the files that it names, and change nothing. "
            "The file '-' is standard input.\vExample:\n"
            "  xdplimit check /etc/xdplimit/policy.conf",
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run_check,
};

static enum result run_show(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(policy_free) struct policy *policy = NULL;

    TRY(limiter_open(call->pin_dir, ACCESS_READ, &limiter));
    TRY(limiter_describe(limiter, &policy));
    lines_print(policy->inclusion[INCLUSION_LINES], "# with the statements of: ", stdout);
    policy_print(policy, stdout);
    return RESULT_OK;
}

const struct command show_command = {
    .name = "show",
    .summary = "Print the policy in force",
    .help = "Print the policy in force, as a file that 'apply' takes. The statements of "
            "included files are written out.\vExample:\n"
            "  xdplimit show > policy.conf",
    .run = run_show,
};

static enum result run_save(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(policy_free) struct policy *policy = NULL;
    bool changed;

    TRY(limiter_open(call->pin_dir, ACCESS_CHANGE, &limiter));
    if (!limiter_may_save(limiter))
        return FAIL(SAVED_POLICY
                    " is for the limiter in " DEFAULT_PIN_DIR
                    "; keep this one's policy with 'xdplimit show --pin-dir %s > FILE'",
                    limiter->pins.path);
    TRY(limiter_describe(limiter, &policy));
    policy_drop_rules(policy, rule_is_temporary);
    TRY(policy_save(policy, DEFAULT_SOURCES, &changed));
    puts(changed ? "saved to " SAVED_POLICY : UNCHANGED);

    AUTO_FREE char *text = fallback_text(policy);

    fallback_keep(SAVED_POLICY, text);
    return note_write(limiter, FALLBACK_NOTE, NULL, 0);
}

const struct command save_command = {
    .name = "save",
    .summary = "Keep the policy in force for the next boot",
    .help =
        "Write what 'show' prints, less any temporary rule, to " SAVED_POLICY
        ", which xdplimit.service applies at boot. "
        "Statements of included files stay there, and only the 'include' is written. "
        "The file's comments stay, and the file that was there becomes policy.conf.bak.\vExample:\n"
        "  xdplimit limit web 50/s connections tcp port 443 && xdplimit save",
    .run = run_save,
};
