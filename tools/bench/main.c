/* Runs the chosen scenes, keeps their raw results, and reports on them. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lab/clock.h"
#include "lab/command.h"
#include "lab/fail.h"
#include "lists.h"
#include "machine.h"
#include "rig/relay.h"
#include "section.h"
#include "sections/floods.h"
#include "util/memory.h"

#define HANDOVER SCRATCH "/results.json"

static const struct section *const sections[] = {
    &floods_section,    &passing_section, &variants_section, &sampling_section, &bulk_section,
    &behaviour_section, &churn_section,   &survival_section, &answers_section,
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
    return set & scene->contenders;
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

/*
 * A lab lasts as long as its process. This forks one, and returns NULL in it; there, leave_lab()
 * ends it. In the caller it returns what was given to leave_lab().
 */
static json_t *fork_lab(const struct options *options, const char *purpose)
{
    const pid_t child = fork();
    int status;

    MUST(child >= 0);
    if (child == 0) {
        MUST(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
        lab_build_named(options->program, rig_interface(), rig_wire());
        return NULL;
    }
    MUST(waitpid(child, &status, 0) == child);
    REQUIRE(status == 0, "%s failed", purpose);

    json_t *result = json_load_file(HANDOVER, JSON_DECODE_ANY, NULL);

    MUST(result);
    return result;
}

static _Noreturn void leave_lab(const json_t *result)
{
    MUST(json_dump_file(result, HANDOVER, JSON_ENCODE_ANY) == 0);
    _exit(0);
}

static json_t *run_scene(const struct section *section, size_t index, const struct options *options)
{
    const struct scene scene = section->scene(index);
    const unsigned set = chosen(section, &scene, options);
    json_t *samples = set ? fork_lab(options, scene.name) : json_array();

    if (samples)
        return samples;

    struct trial trial = {
        .index = index, .scene = &scene, .options = options, .samples = json_array()};
    const double start = clock_seconds();

    section->prepare(index);
    for (trial.contender = 0; trial.contender < CONTENDERS; trial.contender++) {
        if (!(set & WITH(trial.contender)) || !contender_is_available(trial.contender))
            continue;
        trial.sample = trial_add_round(&trial);
        trial.is_warm = contender_install(trial.contender, &scene.setup, trial.sample);
        section->measure(&trial);
    }
    contender_remove(&scene.setup);
    fprintf(stderr, "%s: %.1f s\n", scene.name, clock_seconds() - start);
    leave_lab(trial.samples);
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

    json_t *machine = fork_lab(options, "describing the machine");

    if (!machine)
        leave_lab(json_string(machine_describe(options)));
    json_object_set_new(results, "machine", machine);
    for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
        json_t *samples = json_array();

        json_object_set_new(results, sections[i]->name, samples);
        for (size_t index = 0; index < sections[i]->scene_count; index++) {
            AUTO_JSON json_t *more = run_scene(sections[i], index, options);

            json_array_extend(samples, more);
            /* After each scene, so that a failure loses none of those before it. */
            if (json_array_size(more))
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
    floods_headline(json_object_get(results, floods_section.name));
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
