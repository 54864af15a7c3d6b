/* A command killed at any step leaves the old policy or the new, and a state that the next command
 * can use. */
#include "harness.h"

LAB_SUITE(kills);

#define OLD_POLICY "deny 203.0.113.1\nlimit old 0/s udp port 1\nlimit kept 5/h udp port 9000\n"
#define NEW_POLICY "deny 203.0.113.2\nlimit kept 5/h udp port 9000\nlimit new 0/s udp port 2\n"

/* Which of four probes get through. */
#define SEEN_NONE "1111"
#define SEEN_OLD  "0101"
#define SEEN_NEW  "1010"

static const char *probe(void)
{
    return text("%u%u%u%u", DATAGRAMS(1, .port = 1), DATAGRAMS(1, .port = 2),
                DATAGRAMS(1, .port = 3, .from = "203.0.113.1"),
                DATAGRAMS(1, .port = 3, .from = "203.0.113.2"));
}

static void assert_either(const char *seen, const char *one, const char *other, unsigned step)
{
    cr_assert(strcmp(seen, one) == 0 || strcmp(seen, other) == 0,
              "killed at step %u, probes gave %s, not %s or %s", step, seen, one, other);
}

/* Every step on a real machine, and a few of them under emulation. */
static unsigned stride(unsigned steps)
{
    cr_assert(steps > 0);
    return scaled(1, steps / 3 + 1);
}

static void assert_charged_once(unsigned step)
{
    const unsigned delivered = DATAGRAMS(8, .from = text("2001:db8:c100:%x::1", step));

    cr_assert(delivered == 5, "killed at step %u, %u packets passed a limit of 5", step, delivered);
}

Test(kills, apply)
{
    static const char command[] = "xdplimit apply /run/new.conf";

    write_file("/run/new.conf", NEW_POLICY);
    attach_with("auto", OLD_POLICY);
    run("xdplimit ban " OTHER4 " 1h");
    ASSERT_COUNT(DATAGRAMS(8), 5);

    const char *old_text = run("xdplimit show");
    const unsigned steps = count_steps(command);
    const char *new_text = run("xdplimit show");

    for (unsigned step = 0; step < steps; step += stride(steps)) {
        apply(OLD_POLICY);
        ASSERT_TEXT(probe(), SEEN_OLD);
        kill_at_step(command, step);

        const char *seen = probe();

        assert_either(seen, SEEN_OLD, SEEN_NEW, step);
        ASSERT_TEXT(run("xdplimit show"), strcmp(seen, SEEN_OLD) == 0 ? old_text : new_text);
        ASSERT_COUNT(DATAGRAMS(1, .from = CLIENT4) + DATAGRAMS(1, .from = OTHER4), 0);
    }
}

/* Repeating the command and unloading are both ways out. They take turns, and the two hooks take
 * opposite turns. */
TEST_ON_BOTH_HOOKS(kills, first_attach)
{
    const char *command = text("xdplimit attach wan --mode %s --policy " POLICY_FILE, mode);
    bool repeat = strcmp(mode, "tc") == 0;

    write_file(POLICY_FILE, NEW_POLICY);

    const unsigned steps = count_steps(command);

    run("xdplimit unload");
    for (unsigned step = 0; step < steps; step += stride(steps), repeat = !repeat) {
        kill_at_step(command, step);
        assert_either(probe(), SEEN_NONE, SEEN_NEW, step);
        if (repeat) {
            run("%s", command);
            ASSERT_TEXT(probe(), SEEN_NEW);
            assert_charged_once(step);
        }
        run("xdplimit unload");
        assert_no_trace();
    }
}

static void kill_while_enforcing(const char *command, const char *mode)
{
    const char *restore = text("xdplimit attach wan --mode %s", mode);

    attach_with(mode, NEW_POLICY);

    const unsigned steps = count_steps(command);

    for (unsigned step = 0; step < steps; step += stride(steps)) {
        run("%s", restore);
        ASSERT_TEXT(hooks_on("wan"), mode);
        kill_at_step(command, step);
        assert_either(probe(), SEEN_NEW, SEEN_NEW, step);
        assert_charged_once(step);
    }
    run("%s; xdplimit unload", command);
    assert_no_trace();
}

TEST_ON_BOTH_HOOKS(kills, upgrade)
{
    kill_while_enforcing("xdplimit upgrade", mode);
}

Test(kills, switching_mode)
{
    kill_while_enforcing("xdplimit attach wan --mode tc", "native");
}

Test(kills, a_holder_never_costs_the_owner_a_ban)
{
    static const char *const commands[] = {"xdplimit ban " CLIENT4 " forever --holder jail",
                                           "xdplimit unban " CLIENT4 " --holder jail"};

    run("xdplimit attach wan; xdplimit ban " CLIENT4 " 1h; %s; %s", commands[0], commands[1]);
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        run("%s", commands[!i]);

        const unsigned steps = count_steps(commands[i]);

        for (unsigned step = 0; step < steps; step += stride(steps)) {
            run("%s", commands[!i]);
            kill_at_step(commands[i], step);
            ASSERT_COUNT(DATAGRAMS(1), 0);
            run("%s", commands[1]);
            ASSERT_BETWEEN(json_integer_at(run("xdplimit bans --json"), "bans.0.seconds_left"), 1,
                           3600);
        }
    }
}

/* Both banks then share one map, and the command writes into it while packets read it. */
Test(kills, a_typed_rule_under_a_long_list)
{
    static const char command[] = "xdplimit limit new 0/s udp port 2 from " CLIENT4;

    run("cd /run; echo 203.0.113.1 > list; mawk 'BEGIN { for (i = 0; i < 5e4; i++)"
        " printf \"11.%%d.%%d.1\\n\", i / 256, i %% 256 }' >> list");
    attach_with("auto", "deny file /run/list\nlimit old 0/s udp port 1 per total from " CLIENT4);

    const unsigned steps = count_steps(command);

    for (unsigned step = 0; step < steps; step += stride(steps)) {
        run("xdplimit remove limit new");
        ASSERT_TEXT(probe(), "0101");
        kill_at_step(command, step);
        ASSERT_TEXT(probe(), strstr(run("xdplimit show"), "limit new") ? "0001" : "0101");
    }
}
