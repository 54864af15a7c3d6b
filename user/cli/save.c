#include "cli/command.h"
#include "host/saved.h"
#include "kernel/attach/description.h"
#include "kernel/load/notes.h"
#include "util/memory.h"
#include "kernel/change/find.h"

static enum result run(const struct call *call)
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
    .run = run,
};
