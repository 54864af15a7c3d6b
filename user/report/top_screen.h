/* One frame of the live `top`, drawn with curses. */
#pragma once

#include "report/groups.h"

enum {
    SCREEN_HISTORY = 512
};

/* Curses colour pairs. */
enum screen_color {
    SCREEN_PASSED = 1,
    SCREEN_DROPPED,
};

/* What passed, or what was dropped. */
struct trend {
    struct xl_count total;
    uint64_t bytes_a_second;
    uint64_t packets_a_second[SCREEN_HISTORY]; /* the newest first */
};

struct top_screen {
    struct top top;
    struct groups *groups; /* shown in place of the sources, if they have fields */
    struct grouping grouping;
    struct trend passed;
    struct trend dropped;
    size_t first_row; /* drawing brings it within bounds */
    bool paused;
};

/* How many sources fit the terminal. */
size_t top_screen_rows(void);

void top_screen_draw(struct top_screen *screen);
