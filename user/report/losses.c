#include "report/losses.h"

#include "report/figures.h"
#include "util/memory.h"

void losses_add_json(const __u64 figures[XL_FIGURES], json_t *object)
{
    static const struct {
        const char *group;
        const char *name;
        enum xl_figure figure;
    } fields[] = {
        {"regulars", "passed", XL_REGULARS_PASSED},
        {"regulars", "dropped", XL_REGULARS_DROPPED},
        {"regulars", "dropped_syns", XL_REGULAR_SYNS_DROPPED},
        {"regulars", "over_own_limit", XL_REGULARS_LIMITED},
        {"strangers", "passed", XL_STRANGERS_PASSED},
        {"strangers", "dropped", XL_STRANGERS_DROPPED},
        {"handshakes", "begun", XL_HANDSHAKES_BEGUN},
        {"handshakes", "completed", XL_HANDSHAKES_COMPLETED},
        {"handshakes", "dropped", XL_DROPPED_SYNS},
        {"handshakes", "challenged", XL_CHALLENGED},
        {"handshakes", "answered", XL_ANSWERED},
    };

    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        if (!json_object_get(object, fields[i].group))
            json_object_set_new(object, fields[i].group, json_object());
        json_object_set_new(json_object_get(object, fields[i].group), fields[i].name,
                            json_integer((json_int_t)figures[fields[i].figure]));
    }
}

/* `lost` is above 0. Never rounds to none or to all. */
static double percent_lost(uint64_t lost, uint64_t passed)
{
    const double percent = 100.0 * (double)lost / (double)(lost + passed);

    return percent < 0.1 ? 0.1 : (passed && percent > 99.9 ? 99.9 : percent);
}

static void add_regulars(const __u64 *figures, const char *unit, struct table *table)
{
    const uint64_t lost = figures[XL_REGULARS_DROPPED], passed = figures[XL_REGULARS_PASSED];
    AUTO_FREE char *limited = format_text("; %s%s dropped by their own limits",
                                          count_text(figures[XL_REGULARS_LIMITED]).text, unit);
    const char *rest = figures[XL_REGULARS_LIMITED] ? limited : "";

    table_cell(table, "regulars");
    if (lost)
        table_cell(table, "%.1f%% lost to shared limits: %s%s, with %s%s SYNs%s",
                   percent_lost(lost, passed), count_text(lost).text, unit,
                   count_text(figures[XL_REGULAR_SYNS_DROPPED]).text, unit, rest);
    else if (!passed && !*rest)
        table_cell(table, "none seen");
    else
        table_cell(table, "nothing lost to shared limits; %s%s passed%s", count_text(passed).text,
                   unit, rest);
}

static void add_strangers(const __u64 *figures, const char *unit, struct table *table)
{
    const uint64_t lost = figures[XL_STRANGERS_DROPPED], passed = figures[XL_STRANGERS_PASSED];

    table_cell(table, "new clients");
    if (lost)
        table_cell(table,
                   "%.1f%% of strangers' packets dropped by shared limits, theirs or a flood's",
                   percent_lost(lost, passed));
    else
        table_cell(table, "nothing lost to shared limits; %s%s passed", count_text(passed).text,
                   unit);
}

static void add_handshakes(const __u64 *figures, const char *unit, struct table *table)
{
    if (figures[XL_HANDSHAKES_BEGUN] || figures[XL_HANDSHAKES_COMPLETED] ||
        figures[XL_DROPPED_SYNS]) {
        table_cell(table, "handshakes");
        table_cell(table, "%s%s completed of %s%s let in; %s%s SYNs dropped",
                   count_text(figures[XL_HANDSHAKES_COMPLETED]).text, unit,
                   count_text(figures[XL_HANDSHAKES_BEGUN]).text, unit,
                   count_text(figures[XL_DROPPED_SYNS]).text, unit);
    }
    if (figures[XL_CHALLENGED] || figures[XL_ANSWERED]) {
        table_cell(table, "challenges");
        table_cell(table, "%s%s sent; %s%s answered, which only real clients do",
                   count_text(figures[XL_CHALLENGED]).text, unit,
                   count_text(figures[XL_ANSWERED]).text, unit);
    }
}

void losses_add_rows(const __u64 figures[XL_FIGURES], const char *unit, struct table *table)
{
    add_regulars(figures, unit, table);
    add_strangers(figures, unit, table);
    add_handshakes(figures, unit, table);
}
