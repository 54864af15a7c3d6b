/*
 * A section is a grid of scenes by contenders, with a report. To add one, define it in a file under
 * sections/, declare it here and list it in main.c.
 */
#pragma once

#include "contender.h"
#include "options.h"
#include "results.h"

struct trial {
    size_t scene;
    size_t contender;
    const struct options *options;
    const struct lab *lab; /* Fresh for each trial. */
    json_t *sample;
};

struct section {
    const char *name;
    size_t scene_count;
    const struct label *(*scene)(size_t index);
    size_t contender_count;
    const struct label *contenders;
    bool timed;                                         /* Repeated for each round. */
    bool (*takes_part)(size_t scene, size_t contender); /* NULL: all do, in every scene. */
    enum result (*measure)(const struct trial *trial);
    void (*report)(const json_t *samples);
};

extern const struct section speed_section;
extern const struct section bulk_section;
extern const struct section behaviour_section;
extern const struct section churn_section;
