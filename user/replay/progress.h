/* Word on standard error of how a long replay is getting on. A short one says nothing. */
#pragma once

#include "replay/capture.h"

struct progress {
    uint64_t due_ms;
    bool on_terminal;
    bool shown;
};

struct progress progress_start(void);
void progress_note(struct progress *progress, const struct capture *capture, uint64_t packets);
void progress_end(struct progress *progress);
