/* Runs the chosen scenes, keeps their raw results, and reports on them. */
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "lab/clock.h"
#include "lab/command.h"
#include "lab/fail.h"
#include "lists.h"
#include "machine.h"
#include "peers.h"
#include "rig/relay.h"
#include "section.h"
#include "sections/floods.h"
#include "sections/passing.h"
#include "turns.h"
#include "util/memory.h"

static const struct section *const sections[] = {
    &floods_section,   &untuned_section,  &passing_section, &cpus_section,      &stages_section,
    &variants_section, &sampling_section, &bulk_section,    &behaviour_section, &churn_section,
    &survival_section, &answers_section,  &edits_section,
};

/* The scene's contenders that the options ask for: none if they leave the scene out. */
static unsigned chosen(const struct section *section, const struct scene *scene,
                       const struct options *options)
{
    unsigned set = 0;

    if (!list_matches(options->scenes, scene->name) &&
        !list_matches(options->scenes, section->name))
        return 0;
    for (enum contender contender = 0; contender < CONTENDERS; contender++)
        if (list_matches(options->contenders, contenders[contender].name))
            set |= WITH(contender);
    set &= scene->contenders;
    return scene->takes_peers ? set | peers_beside(set, options) : set;
}

/* Returns how many there are. */
static size_t list_scenes(const struct options *options, FILE *output)
{
    size_t count = 0;

    for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
        for (size_t index = 0; index < sections[i]->scene_count; index++) {
            const struct scene scene = sections[i]->scene(index);
            const unsigned set = chosen(sections[i], &scene, options);

            count += set != 0;
            if (!set || !output)
                continue;
            fprintf(output, "%-10s %-26s", sections[i]->name, scene.name);
            for (enum contender contender = 0; contender < CONTENDERS; contender++)
                if (set & WITH(contender))
                    fprintf(output, " %s", contenders[contender].name);
            fputc('\n', output);
        }
    return count;
}

/* A misspelt name must not quietly leave its scenes out. */
static void check_names(const char *list, bool of_scenes)
{
    AUTO_FREE char *copy = list ? format_text("%s", list) : NULL;

    for (char *rest = copy; rest;) {
        const char *name = strsep(&rest, ",");
        const struct options alone = {.scenes = of_scenes ? name : NULL,
                                      .contenders = of_scenes ? NULL : name};

        REQUIRE(list_scenes(&alone, NULL), "nothing is named '%s'; --list shows the names", name);
    }
}

/* In a process of its own, as a lab lasts as long as its process. */
static _Noreturn void run_trial(const struct section *section, struct trial trial)
{
    lab_build_named(contender_program(trial.contender, trial.options), rig_interface(), rig_wire());
    trial.samples = json_array();
    if (!contender_is_available(trial.contender)) {
        turns_finish();
        turns_leave(trial.samples);
    }
    trial.sample = trial_add_round(&trial);
    section->prepare(trial.index);
    contender_install(trial.contender, &trial.scene->setup, trial.options, trial.sample);
    turns_yield();
    section->measure(&trial);
    turns_finish();
    contender_remove(trial.contender, &trial.scene->setup);
    turns_leave(trial.samples);
}

/* Returns whether the options ask for it. */
static bool run_scene(const struct section *section, size_t index, const struct options *options,
                      json_t *samples)
{
    const struct scene scene = section->scene(index);
    const unsigned set = chosen(section, &scene, options);
    const double start = clock_seconds();
    struct player players[CONTENDERS];
    size_t count = 0;

    if (!set)
        return false;
    if (scene.setup.policy == POLICY_LISTS)
        lists_write();
    for (enum contender contender = 0; contender < CONTENDERS; contender++) {
        if (!(set & WITH(contender)))
            continue;
        players[count] = turns_fork(text("%s in %s", contenders[contender].name, scene.name));
        if (!players[count++].pid)
            run_trial(section, (struct trial){index, &scene, contender, .options = options});
    }

    AUTO_JSON json_t *results = turns_run(players, count);

    for (size_t i = 0; i < count; i++)
        json_array_extend(samples, json_array_get(results, i));
    fprintf(stderr, "%s: %.1f s\n", scene.name, clock_seconds() - start);
    return true;
}

static json_t *describe_machine(const struct options *options)
{
    const struct player player = turns_fork("describing the machine");

    if (!player.pid) {
        lab_build(options->program, rig_interface());
        turns_finish();
        turns_leave(json_string(machine_describe(options)));
    }

    AUTO_JSON json_t *results = turns_run(&player, 1);

    return json_incref(json_array_get(results, 0));
}

static void mount_scratch(void)
{
    REQUIRE(unshare(CLONE_NEWNS) == 0, "cannot make namespaces: %m; run as root");
    MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    MUST(mount("scratch", SCRATCH, "tmpfs", 0, NULL) == 0);
}

static void measure(const struct options *options, json_t *results)
{
    const char *path = text("%s/results.json", options->output);

    REQUIRE(list_scenes(options, NULL), "no such trial; --list shows each scene's contenders");
    REQUIRE(access("docs/examples", R_OK) == 0, "run it from the top of the source tree");
    mount_scratch();
    json_object_set_new(results, "machine", describe_machine(options));
    for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
        json_t *samples = json_array();

        json_object_set_new(results, sections[i]->name, samples);
        for (size_t index = 0; index < sections[i]->scene_count; index++) {
            /* After each scene, so that a failure loses none of those before it. */
            if (run_scene(sections[i], index, options, samples))
                REQUIRE(json_dump_file(results, path, JSON_INDENT(1) | JSON_REAL_PRECISION(10)) ==
                            0,
                        "cannot write %s: %m", path);
        }
    }
    fprintf(stderr, "Raw results: %s\n", path);
}

static void report(const struct options *options, const json_t *results)
{
    const char *machine = json_string_value(json_object_get(results, "machine"));

    REQUIRE(machine, "%s holds no results", options->from);
    puts(machine);
    for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
        const json_t *samples = json_object_get(results, sections[i]->name);

        if (json_array_size(samples))
            sections[i]->report(samples);
    }
    puts("\n## For the README");
    floods_headline(json_object_get(results, floods_section.name));
    passing_headline(json_object_get(results, passing_section.name));
    peers_report(results);
    REQUIRE(fflush(stdout) == 0, "cannot write the report: %m");
    floods_chart(json_object_get(results, floods_section.name),
                 text("%s/speed.svg", options->output));
}

int main(int argc, char **argv)
{
    const struct options options = options_parse(argc, argv);
    json_error_t error;

    check_names(options.scenes, true);
    check_names(options.contenders, false);
    if (options.list) {
        list_scenes(&options, stdout);
        return 0;
    }

    AUTO_JSON json_t *results =
        options.from ? json_load_file(options.from, 0, &error) : json_object();

    REQUIRE(results, "%s: %s", options.from, error.text);
    REQUIRE(mkdir(options.output, 0777) == 0 || errno == EEXIST, "cannot make %s: %m",
            options.output);
    if (!options.from)
        measure(&options, results);
    report(&options, results);
    return 0;
}
