#include "replay/progress.h"

#include <unistd.h>

#include "kernel/load/clock.h"
#include "report/figures.h"

#define CLEAR_LINE "\r\033[K"

enum {
    QUIET_MS = 1000,
    TERMINAL_INTERVAL_MS = 250,
    LOG_INTERVAL_MS = 10000,
    PACKETS_A_LOOK = 64, /* the clock costs a system call */
};

struct progress progress_start(void)
{
    return (struct progress){clock_jiffies_ms() + QUIET_MS, isatty(STDERR_FILENO), false};
}

void progress_note(struct progress *progress, const struct capture *capture, uint64_t packets)
{
    if (packets % PACKETS_A_LOOK || clock_jiffies_ms() < progress->due_ms)
        return;

    const int percent = capture_percent(capture);
    char share[16] = "";

    if (percent >= 0)
        snprintf(share, sizeof(share), ", %d%%", percent);
    fprintf(stderr,
            progress->on_terminal ? CLEAR_LINE "replaying: %s packets%s"
                                  : "replaying: %s packets%s\n",
            count_text(packets).text, share);
    progress->shown = true;
    progress->due_ms =
        clock_jiffies_ms() + (progress->on_terminal ? TERMINAL_INTERVAL_MS : LOG_INTERVAL_MS);
}

void progress_end(struct progress *progress)
{
    if (progress->shown && progress->on_terminal)
        fputs(CLEAR_LINE, stderr);
}
