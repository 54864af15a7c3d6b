#include "report/top_live.h"

#include <curses.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "report/top_screen.h"
#include "util/interrupt.h"
#include "util/memory.h"

enum {
    FIRST_INTERVAL_MS = 250, /* rates take two samples */
    INTERVAL_MS = 1000,
    ESCAPE_DELAY_MS = 50,
};

static void advance_trend(struct trend *trend, struct xl_count total, uint64_t elapsed_ms)
{
    uint64_t *history = trend->packets_a_second;

    if (elapsed_ms) {
        memmove(history + 1, history, (SCREEN_HISTORY - 1) * sizeof(*history));
        history[0] = ((total.packets - trend->total.packets) * 1000 + elapsed_ms / 2) / elapsed_ms;
        trend->bytes_a_second = (total.bytes - trend->total.bytes) * 1000 / elapsed_ms;
    }
    trend->total = total;
}

static void rank(struct top_screen *screen)
{
    if (screen->groups->field_count)
        groups_rank(screen->groups, &screen->top, screen->grouping);
    else
        top_rank(&screen->top, screen->grouping);
}

static enum result sample(struct limiter **current, struct top_screen *screen)
{
    struct xl_stats stats;

    TRY(limiter_follow(current));

    const struct limiter *limiter = *current;

    TRY(stats_read(limiter, &stats));
    TRY(top_sample(limiter, &screen->top));
    rank(screen);
    advance_trend(&screen->passed, (struct xl_count){stats.passed_packets, stats.passed_bytes},
                  screen->top.elapsed_ms);
    advance_trend(&screen->dropped, (struct xl_count){stats.dropped_packets, stats.dropped_bytes},
                  screen->top.elapsed_ms);
    return RESULT_OK;
}

static struct grouping next_grouping(struct grouping grouping)
{
    static const struct grouping wider[] = {{{24, 48}}, {{16, 32}}};

    for (size_t i = 0; i < ARRAY_SIZE(wider); i++)
        if (wider[i].length[XL_IPV4] < grouping.length[XL_IPV4])
            return wider[i];
    return NO_GROUPING;
}

static void obey(struct top_screen *screen, int key)
{
    switch (key) {
    case 'g':
        screen->grouping = next_grouping(screen->grouping);
        screen->first_row = 0;
        rank(screen);
        break;
    case ' ':
        screen->paused = !screen->paused;
        break;
    case KEY_DOWN:
    case KEY_NPAGE:
        screen->first_row += key == KEY_DOWN ? 1 : top_screen_rows();
        break;
    case KEY_UP:
    case KEY_PPAGE:
        screen->first_row = xl_excess(screen->first_row, key == KEY_UP ? 1 : top_screen_rows());
        break;
    case KEY_HOME:
        screen->first_row = 0;
        break;
    default:
        break;
    }
}

/* Returns false to quit. A resize ends the wait early, by its signal. */
static bool await_keys(struct top_screen *screen, int wait_ms)
{
    struct pollfd keyboard = {.fd = STDIN_FILENO, .events = POLLIN};

    if (poll(&keyboard, 1, wait_ms) > 0 && keyboard.revents != POLLIN)
        return false;
    for (int key; (key = getch()) != ERR;) {
        if (key == 'q' || key == 'Q')
            return false;
        obey(screen, key);
    }
    return !is_interrupted();
}

static enum result watch(struct limiter **limiter, struct top_screen *screen)
{
    TRY(sample(limiter, screen));
    for (;;) {
        const uint64_t due_ms =
            screen->top.at_ms + (screen->top.elapsed_ms ? INTERVAL_MS : FIRST_INTERVAL_MS);

        top_screen_draw(screen);
        if (!await_keys(screen, screen->paused ? INTERVAL_MS
                                               : (int)xl_excess(due_ms, limiter_now_ms(*limiter))))
            return RESULT_OK;
        if (!screen->paused && limiter_now_ms(*limiter) >= due_ms)
            TRY(sample(limiter, screen));
    }
}

static void set_up_terminal(void)
{
    /* Ctrl-C is a way to quit, which ncurses' own handler would report as a failure. */
    interrupt_catch(SIGINT, SA_RESTART);
    cbreak();
    noecho();
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    set_escdelay(ESCAPE_DELAY_MS);
    curs_set(0);
    if (!getenv("NO_COLOR") && start_color() == OK && use_default_colors() == OK) {
        init_pair(SCREEN_PASSED, COLOR_GREEN, -1);
        init_pair(SCREEN_DROPPED, COLOR_RED, -1);
    }
}

enum result top_live(struct limiter **limiter, struct groups *groups, struct grouping grouping,
                     bool *shown)
{
    struct top_screen screen = {.groups = groups, .grouping = grouping};
    enum result result = RESULT_OK;

    setlocale(LC_CTYPE, "");

    SCREEN *terminal = newterm(NULL, stdout, stdin);

    *shown = terminal && tigetstr("cup");
    if (!terminal)
        return RESULT_OK;
    if (*shown) {
        set_up_terminal();
        result = watch(limiter, &screen);
    }
    endwin();
    delscreen(terminal);
    top_free(&screen.top);
    return result;
}
