#include "report/top_screen.h"

#include <curses.h>
#include <langinfo.h>
#include <string.h>
#include <sys/param.h>
#include <unistr.h>
#include <uniwidth.h>

#include "report/figures.h"
#include "report/top_sampled.h"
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

static int width_of(const char *text)
{
    return u8_strwidth((const uint8_t *)text, "UTF-8");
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

size_t top_screen_rows(void)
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

void top_screen_draw(struct top_screen *screen)
{
    const bool tall = chart_height() > 1;

    screen->first_row = xl_min(screen->first_row, xl_excess(row_count(screen), top_screen_rows()));

    const size_t end = MIN(screen->first_row + top_screen_rows(), row_count(screen));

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
