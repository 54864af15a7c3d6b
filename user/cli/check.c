#include "cli/command.h"
#include "host/lifelines.h"
#include "policy/grammar/file.h"
#include "policy/model/lists.h"
#include "report/figures.h"
#include "util/memory.h"

static enum result run(const struct call *call)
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
    .run = run,
};
