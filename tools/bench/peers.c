#include "peers.h"

#include <string.h>

#include "contender.h"
#include "lab/command.h"
#include "markdown.h"
#include "util/memory.h"

static const struct pair {
    enum contender own;
    enum contender peer;
} pairs[] = {{XDPLIMIT_XDP, PEER_XDP}, {XDPLIMIT_TC, PEER_TC}, {XDPLIMIT_XDP, PEER_OBJECT}};

unsigned peers_beside(unsigned set, const struct options *options)
{
    unsigned peers = 0;

    for (const struct pair *pair = pairs; pair < pairs + ARRAY_SIZE(pairs); pair++)
        if (set & WITH(pair->own) &&
            (pair->peer == PEER_OBJECT ? options->peer_object : options->peer_program))
            peers |= WITH(pair->peer);
    return peers;
}

static double figure(const json_t *samples, const char *scene, enum contender contender,
                     const char *field)
{
    return summarize(samples, scene, contenders[contender].name, field).median;
}

/* POLICY/TRAFFIC/FAMILY, with a star for the traffic. */
static const char *group_of(const char *scene)
{
    return text("%.*s/*%s", (int)strcspn(scene, "/"), scene, strrchr(scene, '/'));
}

static void print_mean(const char *section, const char *group, struct mean mean)
{
    cell("%s", section);
    cell("**Mean** of %zu, `%s`", mean.count, group);
    cell(" ");
    cell(" ");
    cell_number(mean_value(mean), 2, "×");
    row_end();
}

static void print_section(const char *section, const json_t *samples, struct pair pair,
                          struct mean *all)
{
    const char *group = NULL;
    struct mean mean = {0};
    const json_t *sample;
    size_t index;

    json_array_foreach(samples, index, sample) {
        const char *scene = json_string_value(json_object_get(sample, "scene"));

        /* One sample of each trial has its frames. */
        if (!json_object_get(sample, "frames") ||
            strcmp(json_string_value(json_object_get(sample, "contender")),
                   contenders[pair.peer].name) != 0)
            continue;

        const double own = figure(samples, scene, pair.own, "ns");
        const double peer = figure(samples, scene, pair.peer, "ns");

        if (!all->count) {
            printf("\n## %s ÷ %s\n\nReceive-side nanoseconds a frame, and the share that got in. "
                   "Means are geometric.\n",
                   contenders[pair.own].title, contenders[pair.peer].title);
            table_begin("Section | Scene | xdplimit | Peer | Ratio", 2);
        }
        if (group && strcmp(group, group_of(scene)) != 0) {
            print_mean(section, group, mean);
            mean = (struct mean){0};
        }
        group = group_of(scene);
        cell("%s", section);
        cell("%s", scene);
        cell("%.0f (%.0f%%)", own, figure(samples, scene, pair.own, "percent_in"));
        cell("%.0f (%.0f%%)", peer, figure(samples, scene, pair.peer, "percent_in"));
        cell_number(own / peer, 2, "×");
        row_end();
        mean_add(&mean, own / peer);
        mean_add(all, own / peer);
    }
    if (group)
        print_mean(section, group, mean);
}

void peers_report(const json_t *results)
{
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        struct mean all = {0};
        const char *section;
        const json_t *samples;

        json_object_foreach((json_t *)results, section, samples)
            print_section(section, samples, pairs[i], &all);
        if (all.count)
            print_mean("All", "*", all);
    }
}
