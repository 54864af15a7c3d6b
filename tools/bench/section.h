/*
 * A section is a list of scenes, with a report. Each contender of a scene gets a process and a lab
 * of its own, and they take turns. To add a section, define it in a file under sections/, declare
 * it here and list it in main.c.
 */
#pragma once

#include "contender.h"
#include "options.h"

struct scene {
    const char *name;
    unsigned contenders;
    struct setup setup;
    bool takes_peers;
};

/* One contender's part in a scene. It is installed already. */
struct trial {
    size_t index; /* of the scene in its section */
    const struct scene *scene;
    enum contender contender;
    const struct options *options;
    json_t *samples;
    json_t *sample; /* for figures that are taken once, and not in each round */
};

struct section {
    const char *name;
    size_t scene_count;
    struct scene (*scene)(size_t index);
    void (*prepare)(size_t index);              /* adds to the bare lab */
    void (*measure)(const struct trial *trial); /* calls turns_yield() between timed rounds */
    void (*report)(const json_t *samples);
};

static inline json_t *trial_add_round(const struct trial *trial)
{
    return sample_add(trial->samples, trial->scene->name, contenders[trial->contender].name);
}

extern const struct section floods_section;
extern const struct section untuned_section;
extern const struct section passing_section;
extern const struct section cpus_section;
extern const struct section stages_section;
extern const struct section variants_section;
extern const struct section sampling_section;
extern const struct section bulk_section;
extern const struct section behaviour_section;
extern const struct section churn_section;
extern const struct section survival_section;
extern const struct section answers_section;
extern const struct section edits_section;
