#include "report/situation.h"

#include <string.h>

#include "report/figures.h"
#include "report/losses.h"
#include "util/memory.h"

/* Unsolicited packets a second that could be a flood which no rule meets. */
enum {
    DOUBTFUL_RATE = 5000
};

struct situation situation_of(const struct limiter *limiter)
{
    AUTO_FREE struct floods *floods = floods_read(limiter);
    struct situation situation = {.recent = floods->recent,
                                  .flood_seconds = floods->log.flood_seconds,
                                  .latest = flood_with_id(floods, floods->log.count)};

    memcpy(situation.totals, floods->log.figures, sizeof(situation.totals));
    return situation;
}

/* What the flood was in the last second, as it may have changed; or NULL. The caller frees it. */
static char *recent_summary(const struct situation *situation)
{
    return situation->recent.figures[XL_REFUSED_PACKETS] >= XL_FLOOD_RATE
               ? flood_summary(&(struct flood){.record.traffic = situation->recent})
               : NULL;
}

static json_t *rates_json(const struct situation *situation)
{
    const __u64 *rates = situation->recent.figures;
    AUTO_FREE char *summary = recent_summary(situation);
    json_t *all =
        json_pack("{s{sIsI} s{sIsI} sI}", "passed", "packets", (json_int_t)rates[XL_PASSED_PACKETS],
                  "bytes", (json_int_t)rates[XL_PASSED_BYTES], "dropped", "packets",
                  (json_int_t)rates[XL_DROPPED_PACKETS], "bytes",
                  (json_int_t)rates[XL_DROPPED_BYTES], "got_in", (json_int_t)rates[XL_GOT_IN]);

    json_object_set_new(all, "summary", summary ? json_string(summary) : json_null());
    losses_add_json(rates, all);
    return all;
}

void situation_add_json(const struct situation *situation, bool samples, json_t *object)
{
    const struct flood *latest = &situation->latest;

    json_object_set_new(object, "rates", samples ? rates_json(situation) : json_null());
    json_object_set_new(object, "flood", latest->is_over ? json_null() : flood_json(latest));
    json_object_set_new(object, "last_flood",
                        latest->id && latest->is_over ? flood_json(latest) : json_null());
}

static void add_flood(const struct situation *situation, struct table *table)
{
    const struct flood *flood = &situation->latest;
    AUTO_FREE char *summary = flood_summary(flood);
    AUTO_FREE char *times = flood_times(flood);
    AUTO_FREE char *recent = recent_summary(situation);

    table_cell(table, flood->is_over ? "last flood" : "flood");
    table_cell(table, "%s", summary);
    table_cell(table, "%s", "");
    table_cell(table, "from %s; peak %s/s%s", times, count_text(flood->record.peak_packets).text,
               flood_is_outgrown(flood) ? "; it outgrew its rules" : "");
    if (recent && strcmp(recent, summary) != 0) {
        table_cell(table, "now");
        table_cell(table, "%s", recent);
    }
}

void situation_add_rows(const struct situation *situation, struct table *table)
{
    const __u64 *rates = situation->recent.figures;

    table_cell(table, "traffic");
    table_cell(table, "%s/s passed (%s/s), %s/s dropped (%s/s)",
               count_text(rates[XL_PASSED_PACKETS]).text, bytes_text(rates[XL_PASSED_BYTES]).text,
               count_text(rates[XL_DROPPED_PACKETS]).text,
               bytes_text(rates[XL_DROPPED_BYTES]).text);
    if (situation->latest.is_over)
        table_row(table, "flood\tnone is being dropped");
    else
        add_flood(situation, table);
    if (rates[XL_GOT_IN] >= DOUBTFUL_RATE) {
        table_cell(table, "getting in");
        table_cell(table, "%s/s unsolicited; 'xdplimit suggest' tells whether that is a flood",
                   count_text(rates[XL_GOT_IN]).text);
    }
    losses_add_rows(rates, "/s", table);
    if (situation->latest.id && situation->latest.is_over)
        add_flood(situation, table);
}
