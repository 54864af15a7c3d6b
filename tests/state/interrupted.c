/* An upgrade or a resize that is killed at any step, under a flood, leaves one whole limiter. */
#include <pthread.h>
#include <stdatomic.h>

#include "lab/flooder.h"
#include "release.h"

LAB_SUITE(interrupted);

#define BANNED   "203.0.113.67"
#define TRAPPED  "203.0.113.68"
#define FLOODING "203.0.113.69"
#define POLICY                                                                                     \
    "sources 1k\nlimit svc 5/h udp port 9000\nlimit trap 0/h udp port 1 ban 1h all\n"              \
    "limit api 1/h requests\nlimit flood 50/day udp port 3\n"

/* A test takes every so many steps, which lets several share the work. */
struct turn {
    const char *mode;
    unsigned first_step;
    unsigned stride;
};

enum {
    FLOOD_PORT = 3,
    FLOOD_LIMIT = 50,
    FLOOD_BATCH = 16,
    FLOOD_PACE = 16000, /* leaves the commands most of the CPU */
};

/* It runs beside the test's own datagrams on the one link, which harness/flood.h cannot. */
struct flood {
    pthread_t thread;
    struct sender sender;
    struct frame frame;
    int receiver;
    atomic_ullong sent;
    atomic_bool is_stopping;
};

static struct frame next_frame(void *context)
{
    return ((const struct flood *)context)->frame;
}

static bool after_batch(void *context, uint64_t built)
{
    struct flood *flood = context;

    flood->sent = built;
    return !flood->is_stopping;
}

static void *send_flood(void *context)
{
    struct flood *flood = context;

    flooder_run(&(struct flooder){.sender = &flood->sender,
                                  .batch = FLOOD_BATCH,
                                  .pace = FLOOD_PACE,
                                  .next_frame = next_frame,
                                  .after_batch = after_batch,
                                  .context = flood});
    return NULL;
}

static void await_more_than_the_limit(const struct flood *flood)
{
    const uint64_t enough = flood->sent + 2ULL * FLOOD_LIMIT;

    while (flood->sent < enough)
        usleep(1000);
}

static void start_flood(struct flood *flood)
{
    *flood = (struct flood){
        .sender = sender_open(HOST_PEER, "wire", lab_server_end(LINK_FIRST)),
        .frame = UDP(ip(FLOODING), FLOOD_PORT),
        .receiver = udp_open(ON_SERVER(SERVER4, FLOOD_PORT)),
    };
    cr_assert(pthread_create(&flood->thread, NULL, send_flood, flood) == 0);
    await_more_than_the_limit(flood);
}

/* Returns how many of its packets got in. */
static unsigned stop_flood(struct flood *flood)
{
    await_more_than_the_limit(flood);
    flood->is_stopping = true;
    cr_assert(pthread_join(flood->thread, NULL) == 0);
    lab_settle(LINK_FIRST);

    const unsigned admitted = udp_drain(flood->receiver);

    close(flood->sender.fd);
    close(flood->receiver);
    return admitted;
}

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

/* `pins` is what the folder holds after a command that was not killed. */
static void kill_and_recover(const char *program, const char *command, const char *mode,
                             unsigned step, const char *pins)
{
    kill_at_step(command, step);
    assert_whole(step, 3);

    const bool had_begun = run("find " PIN_DIR " -name 'next_*'")[0];
    const struct outcome status = attempt("xdplimit status");

    if (status.status)
        ASSERT_CONTAINS(status.err, "xdplimit upgrade");
    run("%s limit other 1/h udp port 2", status.status ? program : "xdplimit");
    assert_whole(step, 2);
    if (!had_begun)
        return;
    /* A resize that got through is not made again, and costs nothing. */
    if (status.status || !strcmp(program, "xdplimit"))
        run("%s", command);
    assert_whole(step, 0);
    ASSERT_TEXT(hooks_on("wan"), mode);
    ASSERT_TEXT(run("ls " PIN_DIR), pins);
    ASSERT_LACKS(run("xdplimit status"), "attach it again");
}

static void interrupt(const char *program, const char *command, struct turn turn)
{
    struct flood flood;

    write_file(POLICY_FILE, POLICY);
    load(program, turn.mode);
    /* What the flood leaves in the tables may add steps. */
    start_flood(&flood);

    const unsigned steps = count_steps(command);
    const char *pins = run("ls " PIN_DIR);

    ASSERT_COUNT(stop_flood(&flood), FLOOD_LIMIT);
    for (unsigned step = turn.first_step; step < steps; step += turn.stride) {
        run("xdplimit unload");
        assert_no_trace();
        load(program, turn.mode);
        start_flood(&flood);
        kill_and_recover(program, command, turn.mode, step, pins);
        ASSERT_TEXT(text("step %u: %u got in", step, stop_flood(&flood)),
                    text("step %u: %u got in", step, FLOOD_LIMIT));
    }
}

#define INTERRUPT(name, program, command, mode, first_step, stride)                                \
    Test(interrupted, name##_##mode##_##first_step)                                                \
    {                                                                                              \
        interrupt(program, command, (struct turn){#mode, first_step, stride});                     \
    }

/* Each format is killed at every step at one hook. Most steps are the same at the other. */
INTERRUPT(upgrade_of_format_1, release("0.1.1"), "xdplimit upgrade", tc, 0, 4)
INTERRUPT(upgrade_of_format_1, release("0.1.1"), "xdplimit upgrade", tc, 1, 4)
INTERRUPT(upgrade_of_format_1, release("0.1.1"), "xdplimit upgrade", tc, 2, 4)
INTERRUPT(upgrade_of_format_1, release("0.1.1"), "xdplimit upgrade", tc, 3, 4)
INTERRUPT(upgrade_of_format_1, release("0.1.1"), "xdplimit upgrade", native, 4, 8)
INTERRUPT(upgrade_of_format_2, release("0.2.0"), "xdplimit upgrade", native, 0, 4)
INTERRUPT(upgrade_of_format_2, release("0.2.0"), "xdplimit upgrade", native, 1, 4)
INTERRUPT(upgrade_of_format_2, release("0.2.0"), "xdplimit upgrade", native, 2, 4)
INTERRUPT(upgrade_of_format_2, release("0.2.0"), "xdplimit upgrade", native, 3, 4)
INTERRUPT(upgrade_of_format_2, release("0.2.0"), "xdplimit upgrade", tc, 4, 8)
INTERRUPT(resize, "xdplimit", "xdplimit resize 2k", tc, 0, 4)
INTERRUPT(resize, "xdplimit", "xdplimit resize 2k", native, 1, 4)
INTERRUPT(resize, "xdplimit", "xdplimit resize 2k", tc, 2, 4)
INTERRUPT(resize, "xdplimit", "xdplimit resize 2k", native, 3, 4)
