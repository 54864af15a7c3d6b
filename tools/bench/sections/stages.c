/* What each stage of the packet path costs, from traffic whose way ends there. */
#include "markdown.h"
#include "sections/speed.h"
#include "util/memory.h"

enum {
    DROPPED = WITH(BARE_DROP) | WITH(XDPLIMIT_XDP),
    PASSED = WITH(BARE_PASS) | WITH(XDPLIMIT_XDP),
};

static const struct {
    const char *way;
    struct speed_scene scene;
} stages[] = {
    {"A spent total refuses a stranger", {POLICY_TOTAL, UDP_FEW, XL_IPV4, DROPPED}},
    {"The cache repeats a key's refusal", {POLICY_ONE, UDP_ONE, XL_IPV4, DROPPED}},
    {"The strays guard finds no connection", {POLICY_GUARD, ACK_FEW, XL_IPV4, DROPPED}},
    {"A rule's ban is found", {POLICY_WEB, SSH_BANNED, XL_IPV4, DROPPED}},
    {"The newcomers guard remembers a first packet", {POLICY_ONE, UDP_NEW, XL_IPV4, DROPPED}},
    {"A SYN is remembered and challenged", {POLICY_WEB, SYN_NEW, XL_IPV4, DROPPED}},
    {"No rule matches", {POLICY_BYTES, PASS_ONE, XL_IPV4, PASSED}},
    {"One rule is paid from a lease", {POLICY_ONE, PASS_ONE, XL_IPV4, PASSED}},
    {"One rule is charged under its lock", {POLICY_ONE, PASS_FEW, XL_IPV4, PASSED}},
    {"The same, with tables out of cache", {POLICY_ONE, PASS_MANY, XL_IPV4, PASSED}},
};

static struct speed_scene nth(size_t index)
{
    return stages[index].scene;
}

static void report(const json_t *samples)
{
    puts("\n## Stages\n\nNanoseconds a frame that XDP adds to a bare drop or pass, for IPv4 "
         "traffic whose way ends at each stage.");
    table_begin("The way ends when | Traffic | Verdict | Adds", 3);
    for (size_t index = 0; index < ARRAY_SIZE(stages); index++) {
        const struct speed_scene scene = nth(index);
        const bool passes = scene.contenders == PASSED;

        if (!speed_was_measured(samples, scene))
            continue;
        cell("%s", stages[index].way);
        cell("%s", traffic_title(scene.traffic));
        cell("%s", passes ? "Pass" : "Drop");
        cell_number(speed_cost(samples, scene, XDPLIMIT_XDP) -
                        speed_cost(samples, scene, passes ? BARE_PASS : BARE_DROP),
                    0, "");
        row_end();
    }
}

SPEED_SECTION(stages_section, "stages", ARRAY_SIZE(stages), nth, report);
