#include "limiter.h"

#include <unistd.h>

#include "assertions.h"
#include "command.h"
#include "json.h"
#include "lab.h"
#include "support/tcx.h"

void attach_with(const char *mode, const char *policy)
{
    write_file(POLICY_FILE, policy);
    run("xdplimit attach wan --mode %s --policy " POLICY_FILE, mode);
}

void apply(const char *policy)
{
    write_file(POLICY_FILE, policy);
    run("xdplimit apply %s", *policy ? POLICY_FILE : "/dev/null");
}

const char *hooks_on(const char *interface)
{
    const char *state = run("ip link show %1$s; tc filter show dev %1$s ingress", interface);
    const bool both = strstr(state, " xdpmulti ");
    const char *hooks = text("%s%s%s", both || strstr(state, " xdp ") ? " native" : "",
                             both || strstr(state, " xdpgeneric ") ? " generic" : "",
                             strstr(state, " bpf ") || first_tcx_program(interface) ? " tc" : "");

    return hooks + (hooks[0] == ' ');
}

bool has_egress_program(const char *interface)
{
    return first_tcx_program_at(interface, TCX_EGRESS) ||
           strstr(run("tc filter show dev %s egress", interface), " bpf ");
}

long long counter(const char *path)
{
    return json_integer_at(run("xdplimit stats --json"), path);
}

static const char *whole_state(void)
{
    return run("ip link; tc filter show dev wan ingress; find /sys/fs/bpf -path '" PIN_DIR "*';"
               "echo %u; xdplimit show 2>&1 || true",
               first_tcx_program("wan"));
}

void assert_refused(int status, const char *cause, const char *command)
{
    const char *before = whole_state();
    const struct outcome outcome = attempt("%s", command);

    cr_assert(outcome.status == status && strstr(outcome.err, cause),
              "`%s` should end with %d and mention '%s'; it ended with %d:\n%s", command, status,
              cause, outcome.status, outcome.err);
    ASSERT_TEXT(whole_state(), before);
}

void assert_no_trace(void)
{
    ASSERT_TEXT(hooks_on("wan"), "");
    cr_assert(!has_egress_program("wan"), "the egress program is left");
    cr_assert(access(PIN_DIR, F_OK) != 0, "%s is left", PIN_DIR);
}
