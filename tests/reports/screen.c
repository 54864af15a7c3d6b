/* The live `top`, in tmux. */
#include "e2e/harness.h"
#include "e2e/harness/await.h"

#define TMUX "LC_ALL=C.UTF-8 tmux -S /run/tmux "

LAB_SUITE(screen);

/* The server ends with the test, as every command does. */
static void open_terminal(const char *environment, const char *options)
{
    process_start("SHELL=/bin/sh " TMUX "-f /dev/null -D", false);
    /* A client that came before the server listens would start another. */
    await_success(TMUX "-N show-options -s exit-empty");
    run(TMUX "new-session -d -x 80 -y 24 "
             "'%s xdplimit top %s; echo \"ended with $?\"; stty -a | grep -o \" icanon\"; cat'",
        environment, options);
}

/* Calls `meanwhile`, if given, until the screen has a line that matches. Returns the screen. */
static const char *await_line(const char *pattern, void (*meanwhile)(void))
{
    for (int waited_ms = 0;; waited_ms += 50) {
        if (meanwhile)
            meanwhile();

        const struct outcome shown = attempt(
            TMUX "capture-pane -p | tee /run/screen; grep -qE -- '%s' /run/screen", pattern);

        if (shown.status == 0)
            return shown.out;
        cr_assert(waited_ms < patience_ms(), "no '%s' on:\n%s%s", pattern, shown.out, shown.err);
        usleep(50000);
    }
}

/* The source with the most drops in all is not the one with the most now. */
static void keep_sending(void)
{
    DATAGRAMS(1, .from = CLIENT4);
    DATAGRAMS(100, .from = OTHER4);
}

static void start_flooded(const char *environment)
{
    attach_with("auto", "limit svc 5/h udp port 9000\n");
    ASSERT_COUNT(DATAGRAMS(20000, .from = CLIENT4), 5);
    open_terminal(environment, "");
}

Test(screen, ranks_by_drop_rate_and_quits)
{
    start_flooded("");

    const char *screen = await_line("^" OTHER4 " +svc +[1-9][0-9]+ +0 ", keep_sending);

    ASSERT_CONTAINS(screen, "DROP/S  PASS/S DROPPED  PASSED");
    cr_assert(strstr(screen, OTHER4) < strstr(screen, CLIENT4), "%s", screen);
    await_line("█", keep_sending);
    run(TMUX "send-keys g");
    await_line("^203.0.113.0/24 +svc .* 10 +[0-9.k]+$", keep_sending);
    run(TMUX "send-keys Space");
    await_line("PAUSED", NULL);
    run(TMUX "send-keys q");
    screen = await_line("icanon", NULL);
    ASSERT_CONTAINS(screen, "ended with 0");
    ASSERT_LACKS(screen, "Sanitizer");
}

Test(screen, marks_the_drops_by_a_total_as_estimates)
{
    attach_with("auto", "limit all 5/h udp port 9000 per total\n");
    ASSERT_COUNT(DATAGRAMS(5, .from = OTHER4), 5);
    open_terminal("", "");
    await_line("^" OTHER4 " +all +~[1-9][0-9]+ +0 +~[1-9][0-9]+ +5 ", keep_sending);
    run("xdplimit sampling off");
    await_line("SAMPLING OFF", NULL);
}

Test(screen, quits_on_an_interrupt)
{
    run("xdplimit attach wan");
    open_terminal("trap : INT;", "");
    await_line("q quit", NULL);
    run(TMUX "send-keys C-c");
    ASSERT_CONTAINS(await_line("icanon", NULL), "ended with 0");
}

Test(screen, follows_the_terminal_s_size)
{
    start_flooded("LC_ALL=C");
    await_line("#", keep_sending);
    run(TMUX "resize-window -x 42 -y 8");
    await_line("^SOURCE +RULE +DROP/S +PASS/S$", keep_sending);
    run(TMUX "resize-window -x 2 -y 2");
    await_line("^x~$", keep_sending);
    run(TMUX "resize-window -x 600 -y 60");
    await_line("^" CLIENT4 " +svc +[0-9]+ +0 +[0-9]+ +5 +[-0-9.k]+$", keep_sending);
    run("xdplimit unload");
    ASSERT_CONTAINS(await_line("icanon", NULL), "the limiter was unloaded\nended with 1");
}

Test(screen, gives_way_to_a_table_on_a_dumb_terminal)
{
    start_flooded("TERM=dumb");
    ASSERT_CONTAINS(await_line("ended with 0", NULL), "TERM=xterm");
}

Test(screen, groups_by_fields)
{
    attach_with("auto", "limit svc 5/h udp port 9000\n");
    open_terminal("", "--by proto,port,length,source");
    ASSERT_CONTAINS(
        await_line("^udp +9000 +60  " OTHER4 " +[1-9][0-9]+ +0 +[0-9]+ +5$", keep_sending),
        "PROTO  PORT  LENGTH  SOURCE");
    run(TMUX "send-keys g");
    await_line("^udp +9000 +60  203.0.113.0/24 ", keep_sending);
}
