/* Horizontal bars, a group a flood. The chart brings its own background, to read on any page. */
#include <math.h>

#include "lab/command.h"
#include "lab/fail.h"
#include "sections/floods.h"
#include "util/memory.h"

enum {
    WIDTH = 760,
    MARGIN = 20,
    TOP = 62,
    BARS_LEFT = 140,
    BARS_WIDTH = 440,
    ROW = 18,
    BAR = 13,
    BARS = 3,
    GROUP = (BARS + 1) * ROW + 12,
};

static const struct bar {
    enum contender contender;
    const char *colour;
} bars[BARS] = {{BARE_DROP, "#9aa4af"}, {XDPLIMIT_XDP, "#0969da"}, {NFTABLES, "#d1842a"}};

static struct speed_scene scene_of(enum traffic_id flood)
{
    return flood_scene(POLICY_WEB, flood, XL_IPV4);
}

/* 0 for a flood with nothing to draw. */
static double longest_bar(const json_t *samples, enum traffic_id flood)
{
    double longest = 0;

    for (size_t i = 0; i < BARS; i++)
        longest = fmax(longest, speed_cost(samples, scene_of(flood), bars[i].contender));
    return longest;
}

static void draw_bar(FILE *svg, const json_t *samples, enum traffic_id flood, struct bar bar, int y,
                     double scale)
{
    const double cost = speed_cost(samples, scene_of(flood), bar.contender);
    const double got_in = speed_percent_in(samples, scene_of(flood), bar.contender);
    const char *weight = is_xdplimit(bar.contender) ? "bold" : "normal";

    if (isnan(cost))
        return;
    fprintf(svg, "<text x='%d' y='%d' text-anchor='end' font-weight='%s'>%s</text>\n",
            BARS_LEFT - 8, y, weight, contenders[bar.contender].title);
    fprintf(svg, "<rect x='%d' y='%d' width='%.1f' height='%d' rx='2' fill='%s'/>\n", BARS_LEFT,
            y - BAR + 2, cost * scale, BAR, bar.colour);
    fprintf(svg, "<text x='%.1f' y='%d' font-weight='%s'>%.0f%s</text>\n",
            BARS_LEFT + cost * scale + 6, y, weight, cost,
            got_in < 0.5 ? "" : text(" (%.0f%% got in)", got_in));
}

static void draw_frame(FILE *svg, int height)
{
    fprintf(svg,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "role='img' font-family='Helvetica, Arial, sans-serif' font-size='12' fill='#1f2328'>\n"
            "<title>Receive-side CPU time a frame, by flood and limiter</title>\n"
            "<rect x='0.5' y='0.5' width='%d' height='%d' rx='8' fill='#f6f8fa' "
            "stroke='#d0d7de'/>\n"
            "<text x='%d' y='32' font-size='16' font-weight='bold'>CPU time a frame, under the web "
            "example"
            "</text>\n"
            "<text x='%d' y='32' text-anchor='end' fill='#59636e'>nanoseconds, median of rounds; "
            "shorter is better</text>\n",
            WIDTH, height, WIDTH, height, WIDTH - 1, height - 1, MARGIN, WIDTH - MARGIN);
}

void floods_chart(const json_t *samples, const char *path)
{
    double longest = 0;
    int groups = 0, y = TOP;

    for (enum traffic_id flood = 0; flood < EVERYDAY_FLOODS; flood++) {
        longest = fmax(longest, longest_bar(samples, flood));
        groups += longest_bar(samples, flood) > 0;
    }
    if (!groups)
        return;

    AUTO_FCLOSE FILE *svg = fopen(path, "we");

    REQUIRE(svg, "cannot open %s: %m", path);
    draw_frame(svg, TOP + groups * GROUP - 10);
    for (enum traffic_id flood = 0; flood < EVERYDAY_FLOODS; flood++) {
        if (longest_bar(samples, flood) <= 0)
            continue;
        fprintf(svg, "<text x='%d' y='%d' font-size='13' font-weight='bold'>%s</text>\n", MARGIN, y,
                traffic_title(flood));
        for (int i = 0; i < BARS; i++)
            draw_bar(svg, samples, flood, bars[i], y + (i + 1) * ROW, BARS_WIDTH / longest);
        y += GROUP;
    }
    fputs("</svg>\n", svg);
    REQUIRE(fflush(svg) == 0, "cannot write %s: %m", path);
    fprintf(stderr, "Chart: %s\n", path);
}
