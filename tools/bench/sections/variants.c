/* Floods outside the product of policies and everyday floods: more rules, memory and peers. */
#include "markdown.h"
#include "sections/speed.h"
#include "util/memory.h"

#define MIB (1024.0 * 1024.0)

enum {
    ALONE = WITH(XDPLIMIT_XDP),
    PAIR = ALONE | WITH(NFTABLES),
    PEERS = PAIR | WITH(HASHLIMIT),
};

static const struct speed_scene scenes[] = {
    {POLICY_ONE, UDP_MANY, XL_IPV4, PEERS},
    {POLICY_ONE, UDP_NEW, XL_IPV4, PEERS | WITH(BARE_LOOKUP)},
    {POLICY_MANY, UDP_NEW, XL_IPV4, ALONE},
    {POLICY_LARGE, UDP_NEW, XL_IPV4, ALONE},
    {POLICY_WEB, SSH_BANNED, XL_IPV4, PAIR},
    {POLICY_DNS, UDP_NEW, XL_IPV4, PAIR},
    {POLICY_GAME, UDP_NEW, XL_IPV4, PAIR},
};

static double memory_mib(const json_t *samples, struct speed_scene scene)
{
    return summarize(samples, speed_describe(scene).name, contenders[XDPLIMIT_XDP].name,
                     "memory_bytes")
               .high /
           MIB;
}

static void report(const json_t *samples)
{
    static const enum contender columns[] = {BARE_LOOKUP, NFTABLES, HASHLIMIT, XDPLIMIT_XDP};

    puts("\n## Other floods, and memory\n\n"
         "Receive-side nanoseconds a frame over IPv4, and the share that got in.");
    table_begin("Policy | Flood | One lookup | nftables | hashlimit | XDP | "
                "nftables ÷ XDP | xdplimit's memory",
                2);
    for (const struct speed_scene *scene = scenes; scene < scenes + ARRAY_SIZE(scenes); scene++) {
        if (!speed_was_measured(samples, *scene))
            continue;
        cell("%s", policies[scene->policy].label.title);
        cell("%s", traffic_title(scene->traffic));
        for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
            speed_cell(samples, *scene, columns[i]);
        cell_number(speed_gain(samples, *scene, XDPLIMIT_XDP), 1, "×");
        cell_number(memory_mib(samples, *scene), 0, " MiB");
        row_end();
    }
    targets_begin();
    target_row("Default memory, 8 MiB of samples included (the bound is for 2 CPUs)",
               (struct target){AT_MOST, 140, 0, " MiB"}, memory_mib(samples, scenes[0]), true);
}

static struct scene describe(size_t index)
{
    return speed_describe(scenes[index]);
}

static void prepare(size_t index)
{
    speed_prepare(scenes[index]);
}

static void measure(const struct trial *trial)
{
    speed_measure(scenes[trial->index], trial);
    if (trial->contender == XDPLIMIT_XDP)
        contender_note_memory(&trial->scene->setup, trial->sample);
}

const struct section variants_section = {"variants", ARRAY_SIZE(scenes), describe, prepare, measure,
                                         report};
