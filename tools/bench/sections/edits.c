/* What a typed change of policy costs under a short and a long deny list. */
#include <math.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "lab/clock.h"
#include "lab/command.h"
#include "lab/fail.h"
#include "lists.h"
#include "markdown.h"
#include "rig/relay.h"
#include "section.h"
#include "util/memory.h"

#define LIST_FILE SCRATCH "/edits.txt"

static const struct size {
    struct label label;
    unsigned entries;
} sizes[] = {
    {{"edits/short", "1,000"}, 1000},
    {{"edits/long", "1,999,000"}, 1999000},
};

/* Each round ends with the policy that it began with. */
static const struct label edits[] = {
    {"add_rule", "limit flood 10/s udp from 198.51.100.0/24 for 1h"},
    {"remove_rule", "remove limit flood"},
    {"add_entry", "deny 203.0.113.7"},
    {"remove_entry", "remove deny 203.0.113.7"},
};

static void time_edit(const struct label *edit, json_t *sample)
{
    const double start = clock_seconds();
    const struct process process = process_start(text("exec xdplimit %s", edit->title), false);
    struct rusage usage;
    int status;

    MUST(wait4(process.pid, &status, 0, &usage) == process.pid);
    sample_set(sample, text("%s_seconds", edit->name), clock_seconds() - start);
    sample_set(sample, text("%s_mib", edit->name), (double)usage.ru_maxrss / 1024);
    REQUIRE(!process_outcome(process, status).status, "'xdplimit %s' failed", edit->title);
}

static void measure(const struct trial *trial)
{
    /* No two are neighbours, so that none merge. */
    run("awk 'BEGIN { for (i = 0; i < %u; i++) printf \"%%d.%%d.%%d.9\\n\", 11 + i / 65536, "
        "i / 256 %% 256, i %% 256 }' >" LIST_FILE "; xdplimit deny file " LIST_FILE
        "; rm " LIST_FILE,
        sizes[trial->index].entries);
    for (unsigned round = 0; round < trial->options->rounds; round++) {
        json_t *sample = trial_add_round(trial);

        for (size_t i = 0; i < ARRAY_SIZE(edits); i++)
            time_edit(&edits[i], sample);
    }
}

static double figure(const json_t *samples, const struct size *size, enum contender contender,
                     const struct label *edit, const char *unit)
{
    return summarize(samples, size->label.name, contenders[contender].name,
                     text("%s_%s", edit->name, unit))
        .median;
}

static void report(const json_t *samples)
{
    puts("\n## Changing the policy\n\nA typed command under a deny list from a file, from its "
         "start to its end.");
    table_begin("Command | Limiter | Entries | Seconds | Peak memory", 2);
    for (const struct label *edit = edits; edit < edits + ARRAY_SIZE(edits); edit++) {
        for (size_t i = 0; i < ARRAY_SIZE(sizes) * CONTENDERS; i++) {
            const struct size *size = &sizes[i / CONTENDERS];
            const double seconds = figure(samples, size, i % CONTENDERS, edit, "seconds");

            if (isnan(seconds))
                continue;
            cell("`%s`", edit->title);
            cell("%s", contenders[i % CONTENDERS].title);
            cell("%s", size->label.title);
            cell_number(seconds, 2, "");
            cell_number(figure(samples, size, i % CONTENDERS, edit, "mib"), 0, " MiB");
            row_end();
        }
    }
    targets_begin();
    target_row("A typed `limit` under the long list", (struct target){AT_MOST, 0.2, 2, " s"},
               figure(samples, &sizes[1], XDPLIMIT_XDP, edits, "seconds"), true);
}

static struct scene describe(size_t index)
{
    return (struct scene){sizes[index].label.name, WITH(XDPLIMIT_XDP), .takes_peers = true,
                          .setup = {.policy = POLICY_WEB, .family = XL_IPV4}};
}

static void prepare(size_t index __attribute__((unused)))
{
    relay_open();
}

const struct section edits_section = {"edits", ARRAY_SIZE(sizes), describe,
                                      prepare, measure,           report};
