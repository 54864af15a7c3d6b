/* An upgrade or a resize that is killed at any step leaves one whole limiter. */
#include "release.h"

LAB_SUITE(interrupted);

#define BANNED  "203.0.113.67"
#define TRAPPED "203.0.113.68"
#define POLICY                                                                                     \
    "sources 1k\nlimit svc 5/h udp port 9000\nlimit trap 0/h udp port 1 ban 1h all\n"              \
    "limit api 1/h requests\n"

/* A test takes every so many steps, which lets several share the work. */
struct turn {
    const char *mode;
    unsigned first_step;
};

enum {
    TURNS = 4
};

static void load(const char *program, const char *mode)
{
    run("%1$s attach wan --mode %2$s --policy " POLICY_FILE "; %1$s ban " BANNED " 1h", program,
        mode);
    ASSERT_COUNT(DATAGRAMS(8) + DATAGRAMS(1, .from = TRAPPED, .port = 1), 5);
}

static void assert_whole(unsigned step, unsigned admitted)
{
    ASSERT_TEXT(text("step %u: %u %u %u %u", step, DATAGRAMS(1), DATAGRAMS(1, .from = BANNED),
                     DATAGRAMS(1, .from = TRAPPED), DATAGRAMS(3, .from = CLIENT6)),
                text("step %u: 0 0 0 %u", step, admitted));
}

static void interrupt(const char *program, const char *command, struct turn turn)
{
    write_file(POLICY_FILE, POLICY);
    load(program, turn.mode);

    const unsigned steps = count_steps(command);
    const char *pins = run("ls " PIN_DIR);

    for (unsigned step = turn.first_step; step < steps; step += TURNS) {
        run("xdplimit unload");
        assert_no_trace();
        load(program, turn.mode);
        kill_at_step(command, step);
        assert_whole(step, 3);

        const bool had_begun = run("find " PIN_DIR " -name 'next_*'")[0];
        const struct outcome status = attempt("xdplimit status");

        if (status.status)
            ASSERT_CONTAINS(status.err, "xdplimit upgrade");
        run("%s limit other 1/h udp port 2", status.status ? program : "xdplimit");
        assert_whole(step, 2);
        if (!had_begun)
            continue;
        /* A resize that got through is not made again, and costs nothing. */
        if (status.status || !strcmp(program, "xdplimit"))
            run("%s", command);
        assert_whole(step, 0);
        ASSERT_TEXT(hooks_on("wan"), turn.mode);
        ASSERT_TEXT(run("ls " PIN_DIR), pins);
        ASSERT_LACKS(run("xdplimit status"), "attach it again");
    }
}

#define INTERRUPT(name, program, command, mode, first_step)                                        \
    Test(interrupted, name##_##mode##_##first_step)                                                \
    {                                                                                              \
        interrupt(program, command, (struct turn){#mode, first_step});                             \
    }

INTERRUPT(upgrade, release("0.1.0"), "xdplimit upgrade", native, 0)
INTERRUPT(upgrade, release("0.1.0"), "xdplimit upgrade", tc, 1)
INTERRUPT(upgrade, release("0.1.1"), "xdplimit upgrade", native, 2)
INTERRUPT(upgrade, release("0.1.1"), "xdplimit upgrade", tc, 3)
INTERRUPT(upgrade_of_format_2, release("0.2.0"), "xdplimit upgrade", tc, 0)
INTERRUPT(upgrade_of_format_2, release("0.2.0"), "xdplimit upgrade", native, 2)
INTERRUPT(resize, "xdplimit", "xdplimit resize 2k", tc, 0)
INTERRUPT(resize, "xdplimit", "xdplimit resize 2k", native, 1)
INTERRUPT(resize, "xdplimit", "xdplimit resize 2k", tc, 2)
INTERRUPT(resize, "xdplimit", "xdplimit resize 2k", native, 3)
