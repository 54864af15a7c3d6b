/* Horizontal bars, a group a scene. The chart brings its own background, to read on any page. */
#include <math.h>

#include "sections/speed.h"

enum {
    WIDTH = 760,
    MARGIN = 20,
    TOP = 62,
    BARS_LEFT = 140,
    BARS_WIDTH = 440,
    ROW = 18,
    BAR = 13,
    BARS = 4,
    GROUP = (BARS + 1) * ROW + 12,
};

static const char *colour(enum contender_id contender)
{
    switch (contender) {
    case XDPLIMIT_PLAIN:
        return "#0969da";
    case NFTABLES:
        return "#d1842a";
    case HASHLIMIT:
        return "#a884c9";
    default:
        return "#9aa4af";
    }
}

static void bars_of(size_t scene, enum contender_id bars[BARS])
{
    bars[0] = speed_floor(scene);
    bars[1] = XDPLIMIT_PLAIN;
    bars[2] = NFTABLES;
    bars[3] = HASHLIMIT;
}

/* 0 for a scene with nothing to draw. */
static double longest_bar(const json_t *samples, size_t scene)
{
    enum contender_id bars[BARS];
    double longest = 0;

    bars_of(scene, bars);
    for (size_t i = 0; i < BARS; i++)
        longest = fmax(longest, speed_cost(samples, scene, bars[i]).median);
    return longest;
}

static void draw_bar(FILE *svg, const json_t *samples, size_t scene, enum contender_id contender,
                     int y, double scale)
{
    const double cost = speed_cost(samples, scene, contender).median;
    const char *weight = contender == XDPLIMIT_PLAIN ? "bold" : "normal";

    if (isnan(cost))
        return;
    fprintf(svg, "<text x='%d' y='%d' text-anchor='end' font-weight='%s'>%s</text>\n",
            BARS_LEFT - 8, y, weight, contenders[contender].title);
    fprintf(svg, "<rect x='%d' y='%d' width='%.1f' height='%d' rx='2' fill='%s'/>\n", BARS_LEFT,
            y - BAR + 2, cost * scale, BAR, colour(contender));
    fprintf(svg, "<text x='%.1f' y='%d' font-weight='%s'>%.0f%s</text>\n",
            BARS_LEFT + cost * scale + 6, y, weight, cost,
            speed_did_job(samples, scene, contender) ? "" : " (failed to do its job)");
}

static void draw_frame(FILE *svg, int height)
{
    fprintf(svg,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "role='img' font-family='Helvetica, Arial, sans-serif' font-size='12' fill='#1f2328'>\n"
            "<title>Receive-side CPU time a frame, by scene and limiter</title>\n"
            "<rect x='0.5' y='0.5' width='%d' height='%d' rx='8' fill='#f6f8fa' "
            "stroke='#d0d7de'/>\n"
            "<text x='%d' y='32' font-size='16' font-weight='bold'>Receive-side CPU time a frame"
            "</text>\n"
            "<text x='%d' y='32' text-anchor='end' fill='#59636e'>nanoseconds, median of rounds; "
            "shorter is better</text>\n",
            WIDTH, height, WIDTH, height, WIDTH - 1, height - 1, MARGIN, WIDTH - MARGIN);
}

enum result speed_chart(const json_t *samples, const char *path)
{
    double longest = 0;
    int groups = 0;

    for (size_t scene = 0; scene < SPEED_SCENES; scene++) {
        longest = fmax(longest, longest_bar(samples, scene));
        groups += longest_bar(samples, scene) > 0;
    }
    if (!groups)
        return RESULT_OK;

    AUTO_FCLOSE FILE *svg = fopen(path, "we");
    if (!svg)
        return FAIL("cannot open %s: %m", path);
    draw_frame(svg, TOP + groups * GROUP - 10);
    int y = TOP;
    for (size_t scene = 0; scene < SPEED_SCENES; scene++) {
        enum contender_id bars[BARS];

        if (longest_bar(samples, scene) <= 0)
            continue;
        fprintf(svg, "<text x='%d' y='%d' font-size='13' font-weight='bold'>%s</text>\n", MARGIN, y,
                speed_scenes[scene].label.title);
        bars_of(scene, bars);
        for (int i = 0; i < BARS; i++)
            draw_bar(svg, samples, scene, bars[i], y + (i + 1) * ROW, BARS_WIDTH / longest);
        y += GROUP;
    }
    fputs("</svg>\n", svg);
    if (fflush(svg))
        return FAIL("cannot write %s: %m", path);
    fprintf(stderr, "Chart: %s\n", path);
    return RESULT_OK;
}
