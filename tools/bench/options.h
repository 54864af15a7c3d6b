#pragma once

#include <stdbool.h>

struct options {
    const char *program;
    const char *peer_program;
    const char *peer_object;
    const char *output;
    const char *scenes;     /* Comma-separated patterns; NULL for all. */
    const char *contenders; /* Likewise. */
    const char *beside;
    const char *from;
    unsigned rounds;
    double seconds;
    bool list;
};

/* Ends the program on bad usage. */
struct options options_parse(int argc, char **argv);

/* Whether a comma-separated list of shell patterns matches the name. NULL matches all. */
bool list_matches(const char *list, const char *name);
