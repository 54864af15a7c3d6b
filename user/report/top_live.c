#include "report/top_live.h"

#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <unistr.h>
#include <uniwidth.h>

#include "kernel/change/find.h"
#include "report/figures.h"
#include "report/table.h"
#include "util/interrupt.h"
#include "util/memory.h"
#include "util/text.h"

enum {
    CHART_LEFT = 30,
    CHART_STEPS = 8, /* in one line */
    TALL_CHART = 3,
    LINES_FOR_TALL_CHARTS = 20,
    NUMBER_WIDTH = 8,
    LEAST_NAME_WIDTH = 8,
    LINE_SIZE = 256,
    SCREEN_HISTORY = 512,
    FIRST_INTERVAL_MS = 250, /* rates take two samples */
    INTERVAL_MS = 1000,
    ESCAPE_DELAY_MS = 50,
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

struct layout {
    int source_width;
    int rule_width;
    size_t numbers; /* how many of the columns below fit */
    bool observing;
    bool has_open;
};

/* At most six characters: 99999, 123.4k, 12.3M. */
static struct figure short_count(uint64_t count)
{
    struct figure figure;
    double scaled = (double)count / 1000;
    const char *unit = "kMGTPE";

    for (; scaled >= 999.95; unit++)
        scaled /= 1000;
    if (count < 100000)
        snprintf(figure.text, sizeof(figure.text), "%u", (unsigned)count);
    else
        snprintf(figure.text, sizeof(figure.text), "%.1f%c", scaled, *unit);
    return figure;
}

/* Never wraps. Text that is cut ends in '~', so that half an address is not taken for one. */
static void put(int y, int x, int width, const char *text)
{
    char shown[LINE_SIZE];

    width = MIN(width, COLS - x);
    if (width <= 0 || y >= LINES)
        return;
    text_copy_printable(shown, sizeof(shown), text);

    const uint8_t *start = (const uint8_t *)shown, *end = start + strlen(shown);
    const bool cut = width_of(shown) > width;
    ucs4_t character;

    while (cut && u8_width(start, end - start, "UTF-8") >= width)
        end = u8_prev(&character, end, start);
    mvaddnstr(y, x, shown, (int)(end - start));
    if (cut)
        addch('~');
}

static int chart_height(void)
{
    return LINES >= LINES_FOR_TALL_CHARTS ? TALL_CHART : 1;
}

static int heading_line(void)
{
    return chart_height() > 1 ? 2 * chart_height() + 3 : 3;
}

/* How many sources fit the terminal. */
static size_t visible_rows(void)
{
    return MAX(LINES - heading_line() - 2, 1);
}

static size_t row_count(const struct top_screen *screen)
{
    return screen->groups->field_count ? screen->groups->count : screen->top.row_count;
}

static void draw_title(const struct top_screen *screen)
{
    const struct top *top = &screen->top;
    const struct grouping grouping = screen->grouping;
    AUTO_FREE char *per = format_text(" per /%u,/%u", grouping.length[0], grouping.length[1]);
    AUTO_FREE char *title = format_text(
        "xdplimit  %s  %s row%s%s%s%s%s", utc_text(top->utc_ms).text,
        count_text(row_count(screen)).text, plural(row_count(screen)),
        memcmp(&grouping, &NO_GROUPING, sizeof(grouping)) != 0 ? per : "",
        top->names.compiled->observe ? "  ONLY OBSERVING" : "", screen->paused ? "  PAUSED" : "",
        top_misses_drops(top) ? "  SAMPLING OFF: NO DROPS BY TOTALS" : "");

    attron(A_BOLD);
    put(0, 0, COLS, title);
    attroff(A_BOLD);
}

/* A bar a second, the newest on the right. Any traffic at all shows. */
static void draw_bars(const struct trend *trend, int y, int width, uint64_t peak)
{
    static const char *const blocks[][CHART_STEPS] = {
        {"_", "_", ".", ".", ":", ":", "#", "#"},
        {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"},
    };
    const bool unicode = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    const int height = chart_height();

    for (int age = 0; age < width; age++) {
        int steps = (int)howmany(trend->packets_a_second[age] * height * CHART_STEPS, peak);

        for (int line = y + height - 1; steps > 0; line--, steps -= CHART_STEPS)
            mvaddstr(line, CHART_LEFT + width - 1 - age,
                     blocks[unicode][MIN(steps, CHART_STEPS) - 1]);
    }
}

static void draw_trend(const char *name, const struct trend *trend, int y, enum screen_color color)
{
    const int width = MIN(COLS - CHART_LEFT, SCREEN_HISTORY);
    char line[LINE_SIZE];
    uint64_t peak = 0;

    for (int age = 0; age < width; age++)
        peak = MAX(peak, trend->packets_a_second[age]);
    attron(COLOR_PAIR(color));
    if (peak)
        draw_bars(trend, y, width, peak);
    snprintf(line, sizeof(line), "%-8s%6s/s %s/s", name,
             short_count(trend->packets_a_second[0]).text, bytes_text(trend->bytes_a_second).text);
    put(y, 0, CHART_LEFT - 1, line);
    attroff(COLOR_PAIR(color));
    if (chart_height() == 1)
        return;
    snprintf(line, sizeof(line), "  peak  %6s/s", short_count(peak).text);
    put(y + 1, 0, CHART_LEFT - 1, line);
    snprintf(line, sizeof(line), "  total %6s   %s", short_count(trend->total.packets).text,
             bytes_text(trend->total.bytes).text);
    put(y + 2, 0, CHART_LEFT - 1, line);
}

/* A narrow terminal loses numbers from the right, then letters of the rule, then of the source. */
static struct layout lay_out(const struct top *top, size_t first, size_t end)
{
    struct layout layout = {sizeof("255.255.255.255") - 1, LEAST_NAME_WIDTH, .numbers = 0};
    char text[SUBJECT_TEXT_SIZE];

    for (const struct top_row *row = top->rows + first; row < top->rows + end; row++) {
        layout.source_width = MAX(layout.source_width, width_of(top_source(top, row, text)));
        layout.rule_width = MAX(layout.rule_width, width_of(top_rule(top, row)));
        layout.has_open |= row->open > 0;
        layout.observing |= row->total.observed > 0;
    }

    const int for_numbers = COLS - layout.source_width - 2 - LEAST_NAME_WIDTH;
    const int numbers =
        MAX(MIN(for_numbers / NUMBER_WIDTH, 5 + layout.observing + layout.has_open), 2);
    const int for_names = COLS - numbers * NUMBER_WIDTH - 2;

    layout.numbers = numbers;
    layout.source_width = MAX(MIN(layout.source_width, for_names - LEAST_NAME_WIDTH), 1);
    layout.rule_width = MAX(MIN(layout.rule_width, for_names - layout.source_width), 1);
    return layout;
}

enum column {
    DROP_RATE,
    OBSERVE_RATE,
    PASS_RATE,
    OPEN_COUNT,
    DROP_TOTAL,
    PASS_TOTAL,
    PEAK_RATE,
    COLUMNS,
};

static void draw_row(const struct layout *layout, int y, const char *source, const char *rule,
                     const struct figure numbers[COLUMNS])
{
    int x = layout->source_width + 2 + layout->rule_width;

    put(y, 0, layout->source_width, source);
    put(y, layout->source_width + 2, layout->rule_width, rule);
    for (size_t column = 0, drawn = 0; column < COLUMNS && drawn < layout->numbers; column++) {
        if ((column == OBSERVE_RATE && !layout->observing) ||
            (column == OPEN_COUNT && !layout->has_open))
            continue;
        x += NUMBER_WIDTH;
        put(y, x - width_of(numbers[column].text), NUMBER_WIDTH, numbers[column].text);
        drawn++;
    }
}

static uint64_t rate_of(const struct top *top, uint64_t count)
{
    return top->elapsed_ms ? (count * 1000 + top->elapsed_ms / 2) / top->elapsed_ms : 0;
}

static void draw_headings(const struct layout *layout, const char *source, const char *rule,
                          bool is_empty)
{
    static const struct figure headings[COLUMNS] = {{"DROP/S"},  {"OBS/S"},  {"PASS/S"}, {"OPEN"},
                                                    {"DROPPED"}, {"PASSED"}, {"PEAK/S"}};

    draw_row(layout, heading_line(), source, rule, headings);
    mvchgat(heading_line(), 0, -1, A_REVERSE, 0, NULL);
    if (is_empty)
        put(heading_line() + 1, 0, COLS, TOP_NOBODY);
}

/* Gives the row its colour too. */
static void set_numbers(const struct top *top, struct top_counts total, struct top_counts fresh,
                        struct figure numbers[COLUMNS])
{
    numbers[DROP_RATE] = short_count(rate_of(top, fresh.dropped));
    numbers[OBSERVE_RATE] = short_count(rate_of(top, fresh.observed));
    numbers[PASS_RATE] = short_count(rate_of(top, fresh.passed));
    numbers[DROP_TOTAL] = short_count(total.dropped);
    numbers[PASS_TOTAL] = short_count(total.passed);
    attrset(COLOR_PAIR(fresh.dropped ? SCREEN_DROPPED : 0));
}

static void mark(struct figure *figure, const char *sign)
{
    const struct figure bare = *figure;

    snprintf(figure->text, sizeof(figure->text), "%s%.*s", sign, NUMBER_WIDTH, bare.text);
}

static void mark_estimates(const struct top_row *row, struct figure numbers[COLUMNS])
{
    const struct top_marks marks = top_marks(row);

    mark(&numbers[DROP_RATE], marks.dropped);
    mark(&numbers[OBSERVE_RATE], marks.observed);
    mark(&numbers[PASS_RATE], marks.passed);
    mark(&numbers[DROP_TOTAL], marks.dropped);
    mark(&numbers[PASS_TOTAL], marks.passed);
}

static void draw_sources(const struct top *top, size_t first, size_t end)
{
    const struct layout layout = lay_out(top, first, end);
    struct figure numbers[COLUMNS];
    char text[SUBJECT_TEXT_SIZE];
    int y = heading_line();

    draw_headings(&layout, "SOURCE", "RULE", !top->row_count);
    for (const struct top_row *row = top->rows + first; row < top->rows + end; row++) {
        set_numbers(top, row->total, row->fresh, numbers);
        mark_estimates(row, numbers);
        numbers[OPEN_COUNT] = row->open ? short_count(row->open) : (struct figure){"-"};
        numbers[PEAK_RATE] = row->peak ? short_count(row->peak) : (struct figure){"-"};
        draw_row(&layout, ++y, top_source(top, row, text), top_rule(top, row), numbers);
    }
}

/* The fields take the source's place. A narrow terminal loses the totals, and then fields. */
static void draw_groups(const struct top *top, const struct groups *groups, size_t first,
                        size_t end)
{
    char line[GROUP_LINE_SIZE];
    const int width = width_of(group_line(groups, NULL, first, end, line));
    const int count = MAX(MIN((COLS - width - 2) / NUMBER_WIDTH, 4), 2);
    const struct layout layout = {MAX(MIN(width, COLS - 2 - count * NUMBER_WIDTH), 1), 0,
                                  .numbers = count};
    struct figure numbers[COLUMNS];
    int y = heading_line();

    draw_headings(&layout, line, "", !groups->count);
    for (const struct group *group = groups->items + first; group < groups->items + end; group++) {
        set_numbers(top, group->total, group->fresh, numbers);
        draw_row(&layout, ++y, group_line(groups, group, first, end, line), "", numbers);
    }
}

static void draw_screen(struct top_screen *screen)
{
    const bool tall = chart_height() > 1;

    screen->first_row = xl_min(screen->first_row, xl_excess(row_count(screen), visible_rows()));

    const size_t end = MIN(screen->first_row + visible_rows(), row_count(screen));

    erase();
    draw_title(screen);
    draw_trend("passed", &screen->passed, tall ? 2 : 1, SCREEN_PASSED);
    draw_trend("dropped", &screen->dropped, tall ? 2 + TALL_CHART : 2, SCREEN_DROPPED);
    if (screen->groups->field_count)
        draw_groups(&screen->top, screen->groups, screen->first_row, end);
    else
        draw_sources(&screen->top, screen->first_row, end);
    attrset(A_NORMAL);
    if (LINES > heading_line() + 2)
        put(LINES - 1, 0, COLS - 1,
            "q quit   g group by prefix   space pause   arrows scroll   ~ estimated");
    refresh();
}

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
        screen->first_row += key == KEY_DOWN ? 1 : visible_rows();
        break;
    case KEY_UP:
    case KEY_PPAGE:
        screen->first_row = xl_excess(screen->first_row, key == KEY_UP ? 1 : visible_rows());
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

        draw_screen(screen);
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
