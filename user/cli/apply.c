#include <string.h>

#include "cli/enact.h"
#include "policy/grammar/print.h"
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

static enum result run(const struct call *call)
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
    .run = run,
};
