/* Runs the chosen trials, keeps their raw results, and reports on them. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "lab/sandbox.h"
#include "machine.h"
#include "section.h"
#include "sections/speed.h"

static const struct section *const sections[] = {
    &speed_section,
    &bulk_section,
    &behaviour_section,
    &churn_section,
};

static void list_names(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
        const struct section *section = sections[i];

        printf("%s\n", section->name);
        for (size_t scene = 0; scene < section->scene_count; scene++) {
            printf("  %-16s", section->scene(scene)->name);
            for (size_t contender = 0; contender < section->contender_count; contender++)
                if (!section->takes_part || section->takes_part(scene, contender))
                    printf(" %s", section->contenders[contender].name);
            putchar('\n');
        }
    }
}

static bool is_scene(const struct section *section, const char *name)
{
    for (size_t i = 0; i < section->scene_count; i++)
        if (!strcmp(name, section->scene(i)->name))
            return true;
    return !strcmp(name, section->name);
}

static bool is_contender(const struct section *section, const char *name)
{
    for (size_t i = 0; i < section->contender_count; i++)
        if (!strcmp(name, section->contenders[i].name))
            return true;
    return false;
}

static enum result check_names(const char *list,
                               bool (*known)(const struct section *, const char *))
{
    AUTO_FREE char *copy = list ? format_text("%s", list) : NULL;

    for (char *rest = copy; rest;) {
        const char *name = strsep(&rest, ",");
        bool found = false;

        for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
            found |= known(sections[i], name);
        if (!found)
            return BAD_INPUT("unknown name '%s'; --list shows the scenes and contenders", name);
    }
    return RESULT_OK;
}

static enum result run_trial(const struct section *section, struct trial trial, json_t *samples)
{
    const char *scene = section->scene(trial.scene)->name;
    const char *contender = section->contenders[trial.contender].name;
    AUTO_LAB struct lab lab;

    TRY(lab_open(&lab));
    trial.lab = &lab;
    trial.sample = sample_add(samples, scene, contender);
    if (section->measure(&trial) != RESULT_OK)
        return FAIL("%s, %s: %s", scene, contender, error_message());
    return RESULT_OK;
}

static enum result run_scene(const struct section *section, size_t scene, unsigned round,
                             const struct options *options, json_t *samples)
{
    /* Each round starts one contender later, so that none always runs in the same place. */
    for (size_t turn = 0; turn < section->contender_count; turn++) {
        const size_t contender = (turn + round) % section->contender_count;
        const struct trial trial = {.scene = scene, .contender = contender, .options = options};

        if (list_holds(options->contenders, section->contenders[contender].name) &&
            (!section->takes_part || section->takes_part(scene, contender)))
            TRY(run_trial(section, trial, samples));
    }
    return RESULT_OK;
}

static enum result run_section(const struct section *section, const struct options *options,
                               json_t *samples)
{
    const unsigned rounds = section->timed ? options->rounds : 1;

    for (unsigned round = 0; round < rounds; round++)
        for (size_t scene = 0; scene < section->scene_count; scene++) {
            const char *name = section->scene(scene)->name;

            if (!list_holds(options->scenes, name) && !list_holds(options->scenes, section->name))
                continue;
            fprintf(stderr, "%s, round %u of %u: %s\n", section->name, round + 1, rounds, name);
            TRY(run_scene(section, scene, round, options, samples));
        }
    return RESULT_OK;
}

static enum result measure(const struct options *options, json_t *results)
{
    AUTO_FREE char *path = format_text("%s/results.json", options->output);
    AUTO_FREE char *machine = NULL;

    TRY(check_names(options->scenes, is_scene));
    TRY(check_names(options->contenders, is_contender));
    TRY(sandbox_enter(options->program));
    TRY(machine_describe(options, &machine));
    json_object_set_new(results, "machine", json_string(machine));
    for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
        json_t *samples = json_array();

        json_object_set_new(results, sections[i]->name, samples);
        TRY(run_section(sections[i], options, samples));
        if (json_dump_file(results, path, JSON_INDENT(1) | JSON_REAL_PRECISION(10)))
            return FAIL("cannot write %s: %m", path);
    }
    fprintf(stderr, "Raw results: %s\n", path);
    return RESULT_OK;
}

static enum result report(const struct options *options, const json_t *results)
{
    AUTO_FREE char *chart = format_text("%s/speed.svg", options->output);
    const char *machine = json_string_value(json_object_get(results, "machine"));
    bool any = false;

    for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
        any |= json_array_size(json_object_get(results, sections[i]->name)) > 0;
    if (!machine || !any)
        return BAD_INPUT("no results; --list shows which contenders each scene has");
    puts(machine);
    for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
        const json_t *samples = json_object_get(results, sections[i]->name);
        if (json_array_size(samples))
            sections[i]->report(samples);
    }
    if (fflush(stdout))
        return FAIL("cannot write the report: %m");
    return speed_chart(json_object_get(results, speed_section.name), chart);
}

static enum result run(const struct options *options)
{
    json_error_t error;
    AUTO_JSON json_t *results =
        options->from ? json_load_file(options->from, 0, &error) : json_object();

    if (options->from && !results)
        return BAD_INPUT("%s: %s", options->from, error.text);
    if (mkdir(options->output, 0777) && errno != EEXIST)
        return FAIL("cannot make %s: %m", options->output);
    if (!options->from)
        TRY(measure(options, results));
    return report(options, results);
}

int main(int argc, char **argv)
{
    const struct options options = options_parse(argc, argv);

    if (options.list) {
        list_names();
        return RESULT_OK;
    }
    const enum result result = run(&options);
    if (result != RESULT_OK)
        fprintf(stderr, "bench: %s\n", error_message());
    return (int)result;
}
