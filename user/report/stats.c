#include "report/stats.h"

#include "kernel/load/snapshot.h"
#include "report/figures.h"
#include "report/table.h"
#include "util/memory.h"
#include "util/text.h"

enum result stats_gather(const struct limiter *limiter, struct stats *stats)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};

    TRY(snapshot_take(limiter, SNAPSHOT_COMPILED, &snapshot));
    stats->at_ms = limiter_now_ms(limiter);
    stats->rule_count = 0;
    for (size_t i = 0; i < snapshot.compiled->rule_count; i++) {
        const struct xl_rule *rule = rule_written_at(snapshot.compiled, i);

        if (rule->end_ms <= stats->at_ms)
            continue;

        struct rule_stats *counted = &stats->rules[stats->rule_count++];

        TRY(rule_counters_read(limiter, rule, &counted->counters));
        text_copy(counted->counters.name, sizeof(counted->counters.name), rule->name);
        counted->id = rule->id;
        counted->is_automatic = snapshot.compiled->automatic & rule_bit(snapshot.compiled, rule);
        counted->left_ms = rule->end_ms == XL_FOREVER ? 0 : rule->end_ms - stats->at_ms;
        counted->unit = rule->unit;
    }
    return stats_read(limiter, &stats->totals);
}

static struct xl_count passed_of(const struct xl_stats *totals)
{
    return (struct xl_count){totals->passed_packets, totals->passed_bytes};
}

static struct xl_count dropped_of(const struct xl_stats *totals)
{
    return (struct xl_count){totals->dropped_packets, totals->dropped_bytes};
}

static struct xl_count dropped_for(struct xl_stats totals, enum xl_reason reason)
{
    return *xl_dropped_for(&totals, reason);
}

static json_t *count_json(struct xl_count count)
{
    return json_pack("{sIsI}", "packets", (json_int_t)count.packets, "bytes",
                     (json_int_t)count.bytes);
}

json_t *stats_json(const struct stats *stats)
{
    const struct xl_stats *totals = &stats->totals;
    json_t *reasons = json_object(), *rules = json_array();

    for (enum xl_reason reason = XL_REASON_LIMIT; reason < XL_REASONS; reason++)
        json_object_set_new(reasons, reason_name(reason), count_json(dropped_for(*totals, reason)));
    for (size_t i = 0; i < stats->rule_count; i++) {
        const struct xl_rule_counters *rule = &stats->rules[i].counters;
        const uint64_t left_ms = stats->rules[i].left_ms;

        json_array_append_new(
            rules,
            json_pack("{ss so so so sb so}", "name", rule->name, "passed", count_json(rule->passed),
                      "dropped", count_json(rule->dropped), "observed", count_json(rule->observed),
                      "automatic", stats->rules[i].is_automatic, "seconds_left",
                      left_ms ? json_integer((json_int_t)(left_ms + 999) / 1000) : json_null()));
    }
    return json_pack(
        "{so so so so so so sI sI sI sI sI s{sIsI} sI}", "passed", count_json(passed_of(totals)),
        "dropped", count_json(dropped_of(totals)), "reasons", reasons, "rules", rules, "observed",
        count_json(totals->observed), "untracked", count_json(totals->untracked), "resets",
        (json_int_t)totals->resets, "challenges", (json_int_t)totals->challenges, "answers",
        (json_int_t)totals->answers, "bans_missed", (json_int_t)totals->bans_missed,
        "events_missed", (json_int_t)totals->events_missed, "requests", "admitted",
        (json_int_t)totals->requests_admitted, "refused", (json_int_t)totals->requests_refused,
        "truncated", (json_int_t)totals->truncated);
}

/* A table, with a rate beside each count if `elapsed_ms` is not 0. */
struct sheet {
    struct table table;
    uint64_t elapsed_ms;
};

static void add_count(struct sheet *sheet, uint64_t count, uint64_t earlier)
{
    table_cell(&sheet->table, "%s", count_text(count).text);
    if (sheet->elapsed_ms)
        table_cell(&sheet->table, "%s/s",
                   count_text(xl_excess(count, earlier) * 1000 / sheet->elapsed_ms).text);
}

static void add_total(struct sheet *sheet, const char *margin, const char *name,
                      struct xl_count count, struct xl_count earlier)
{
    table_cell(&sheet->table, "%s%s", margin, name);
    add_count(sheet, count.packets, earlier.packets);
    table_cell(&sheet->table, "%s", bytes_text(count.bytes).text);
}

static void print_totals(const struct xl_stats *now, const struct xl_stats *earlier,
                         uint64_t elapsed_ms, FILE *out)
{
    struct sheet sheet = {{.alignment = elapsed_ms ? "lrrr" : "lrr"}, elapsed_ms};

    table_row(&sheet.table, elapsed_ms ? "\tPACKETS\tNOW\tBYTES" : "\tPACKETS\tBYTES");
    add_total(&sheet, "", "passed", passed_of(now), passed_of(earlier));
    if (now->observed.packets)
        add_total(&sheet, "  ", "observed", now->observed, earlier->observed);
    if (now->untracked.packets)
        add_total(&sheet, "  ", "untracked", now->untracked, earlier->untracked);
    add_total(&sheet, "", "dropped", dropped_of(now), dropped_of(earlier));
    for (enum xl_reason reason = XL_REASON_LIMIT; reason < XL_REASONS; reason++)
        if (dropped_for(*now, reason).packets)
            add_total(&sheet, "  ", reason_name(reason), dropped_for(*now, reason),
                      dropped_for(*earlier, reason));
    table_print(&sheet.table, out);
    table_free(&sheet.table);
}

static void print_rules(const struct stats *stats, const struct stats *earlier, uint64_t elapsed_ms,
                        FILE *out)
{
    struct sheet sheet = {{.alignment = elapsed_ms ? "lrrrrrr" : "lrrr"}, elapsed_ms};

    table_row(&sheet.table, elapsed_ms ? "RULE\tPASSED\tNOW\tDROPPED\tNOW\tOBSERVED\tNOW"
                                       : "RULE\tPASSED\tDROPPED\tOBSERVED");
    for (size_t i = 0; i < stats->rule_count; i++) {
        const struct xl_rule_counters *now = &stats->rules[i].counters;
        struct xl_rule_counters before = {0};

        for (size_t j = 0; j < earlier->rule_count; j++)
            if (earlier->rules[j].id == stats->rules[i].id)
                before = earlier->rules[j].counters;
        if (stats->rules[i].left_ms)
            table_cell(&sheet.table, "%s (%s%s left)", now->name,
                       stats->rules[i].is_automatic ? "automatic, " : "",
                       span_text(stats->rules[i].left_ms).text);
        else
            table_cell(&sheet.table, "%s", now->name);
        add_count(&sheet, now->passed.packets, before.passed.packets);
        add_count(&sheet, now->dropped.packets, before.dropped.packets);
        add_count(&sheet, now->observed.packets, before.observed.packets);
    }
    fputc('\n', out);
    table_print(&sheet.table, out);
    table_free(&sheet.table);
}

void stats_print(const struct stats *stats, const struct stats *earlier, FILE *out)
{
    const struct xl_stats *totals = &stats->totals;
    const uint64_t elapsed_ms = earlier ? xl_max(stats->at_ms - earlier->at_ms, 1) : 0;

    earlier = earlier ? earlier : stats;
    print_totals(totals, &earlier->totals, elapsed_ms, out);
    if (stats->rule_count)
        print_rules(stats, earlier, elapsed_ms, out);
    if (totals->requests_admitted || totals->requests_refused)
        fprintf(out, "\nrequests: %s admitted, %s refused\n",
                count_text(totals->requests_admitted).text,
                count_text(totals->requests_refused).text);
    if (totals->challenges)
        fprintf(out, "\nchallenges: %s sent, %s answered\n", count_text(totals->challenges).text,
                count_text(totals->answers).text);
    if (totals->truncated)
        fprintf(out, "\ntruncated DNS replies sent: %s\n", count_text(totals->truncated).text);
    if (totals->resets)
        fprintf(out, "\nresets sent: %s\n", count_text(totals->resets).text);
    if (totals->bans_missed)
        fprintf(out, "\nbans that found the table full: %s\n",
                count_text(totals->bans_missed).text);
}
