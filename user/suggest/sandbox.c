#include "suggest/sandbox.h"

#include <string.h>

#include "kernel/change/commit.h"
#include "policy/grammar/file.h"
#include "util/memory.h"

enum {
    SOURCES = 32768,
    DAY_MS = 24 * 3600 * 1000,
};

enum result sandbox_apply(struct sandbox *sandbox, const char *statements)
{
    AUTO_FREE char *text = format_text("sampling off\n%s", statements);
    AUTO_FCLOSE FILE *in = fmemopen(text, strlen(text), "r");
    CLEANUP(policy_free) struct policy *policy = NULL;

    if (!in)
        return FAIL("%m");
    TRY(policy_read_stream((struct policy_source){.in = in, .name = "suggestion"},
                           &(struct statement_context){0}, &policy));
    if (!sandbox->limiter) {
        TRY(limiter_create_private(SOURCES, &sandbox->limiter));
        TRY(probe_open(sandbox->limiter, (struct probe_options){.program = PROGRAM_XDP},
                       &sandbox->probe));
    }
    sandbox->elapsed_ms += DAY_MS;
    probe_set_time(sandbox->limiter, (uint64_t)sandbox->elapsed_ms);
    return policy_commit(sandbox->limiter, policy);
}

enum result sandbox_run(struct sandbox *sandbox, struct probe_frame frame,
                        struct probe_result *result)
{
    if (!sandbox->limiter)
        TRY(sandbox_apply(sandbox, ""));
    frame.now_ms = (uint64_t)sandbox->elapsed_ms;
    return probe_run(&sandbox->probe, &frame, result);
}

void sandbox_close(struct sandbox *sandbox)
{
    probe_close(&sandbox->probe);
    limiter_close(&sandbox->limiter);
}
