#pragma once

#include <stdbool.h>

struct options {
    const char *program;
    const char *output;
    const char *scenes;     /* Comma-separated; NULL for all. */
    const char *contenders; /* Likewise. */
    const char *beside;
    const char *from;
    unsigned rounds;
    double seconds;
    bool list;
};

/* Ends the program on bad usage. */
struct options options_parse(int argc, char **argv);

/* Whether a comma-separated list holds the name. NULL holds every name. */
bool list_holds(const char *list, const char *name);
