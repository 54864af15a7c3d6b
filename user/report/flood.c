#include "report/flood.h"

#include <inttypes.h>
#include <string.h>

#include "kernel/state/counters.h"
#include "policy/grammar/print.h"
#include "report/figures.h"
#include "traffic/fields.h"
#include "util/memory.h"
#include "util/text.h"
#include "xdplimit/droppers.h"

enum {
    SURE_LEAD_PARTS = 5, /* a value is named if it leads by one in so many of the votes */
    HOLDER_PARTS = 20,   /* likewise, a reason by its share of the drops */
    DOUBTFUL_RATE =
        5000, /* unsolicited packets a second that could be a flood which no rule meets */
};

static const char *const kind_names[] = {
    [XL_FLOOD_SYNS] = "syn",
    [XL_FLOOD_STRAYS] = "stray",
    [XL_FLOOD_FRAGMENTS] = "fragment",
};

/* Adds `regulars`, `strangers` and `handshakes` to the object, for a flood or for one second. */
static void losses_add_json(const __u64 figures[XL_FIGURES], json_t *object)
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
        figures[XL_DROPPED_SYNS])
        TABLE_LINE(table, "handshakes", "%s%s completed of %s%s let in; %s%s SYNs dropped",
                   count_text(figures[XL_HANDSHAKES_COMPLETED]).text, unit,
                   count_text(figures[XL_HANDSHAKES_BEGUN]).text, unit,
                   count_text(figures[XL_DROPPED_SYNS]).text, unit);
    if (figures[XL_CHALLENGED] || figures[XL_ANSWERED])
        TABLE_LINE(table, "challenges", "%s%s sent; %s%s answered, which only real clients do",
                   count_text(figures[XL_CHALLENGED]).text, unit,
                   count_text(figures[XL_ANSWERED]).text, unit);
}

/* `unit` follows each count: "/s" or "". */
static void losses_add_rows(const __u64 figures[XL_FIGURES], const char *unit, struct table *table)
{
    add_regulars(figures, unit, table);
    add_strangers(figures, unit, table);
    add_handshakes(figures, unit, table);
}

/* NULL if the packets differed too much. */
static const struct xl_vote *winner(const struct flood *flood, enum xl_poll poll)
{
    const struct xl_traffic *traffic = &flood->record.traffic;
    const enum xl_figure voters =
        poll == XL_POLL_RULE ? XL_REFUSED_FOR + XL_REASON_LIMIT : XL_REFUSED_PACKETS;

    /* These need a certain majority, or a mixed flood would read as having those of each part. */
    const bool is_detail =
        poll == XL_POLL_SOURCE || poll == XL_POLL_PORT || poll == XL_POLL_SOURCE_PORT;
    const struct xl_vote *vote = &traffic->votes[poll];

    return vote->lead > traffic->figures[voters] / (is_detail ? 2 : SURE_LEAD_PARTS) ? vote : NULL;
}

/* Returns `text`, or NULL. */
static const char *address_in(const struct flood *flood, enum xl_poll poll,
                              char text[PREFIX_TEXT_SIZE])
{
    const struct xl_vote *vote = winner(flood, poll);

    if (!vote)
        return NULL;

    const bool is_ipv4 = !vote->high && vote->low >> 32 == XL_MAPPED_IPV4 >> 32;
    struct prefix address = {{.high = vote->high, .low = vote->low}, XL_IPV6, family_bits(XL_IPV6)};

    if (is_ipv4)
        address = (struct prefix){{.high = vote->low << 32}, XL_IPV4, family_bits(XL_IPV4)};
    if (poll == XL_POLL_NETWORK)
        address = prefix_widen(address, is_ipv4 ? XL_NETWORK_LENGTH4 : XL_NETWORK_LENGTH6);
    return prefix_format(address, text);
}

static const char *victim_of(const struct flood *flood, char text[PREFIX_TEXT_SIZE])
{
    return address_in(flood, XL_POLL_VICTIM, text) ?: address_in(flood, XL_POLL_NETWORK, text);
}

static const char *kind_of(const struct flood *flood)
{
    const struct xl_vote *vote = winner(flood, XL_POLL_KIND);

    return vote && vote->low < ARRAY_SIZE(kind_names) ? kind_names[vote->low] : NULL;
}

static char *protocol_of(const struct flood *flood)
{
    const struct xl_vote *vote = winner(flood, XL_POLL_KIND);

    if (!vote)
        return format_text("mixed");

    const uint8_t number = vote->high;

    return protocol_name(number) ? format_text("%s", protocol_name(number))
                                 : format_text("proto %u", number);
}

static json_t *holder_json(const struct flood *flood, enum xl_reason reason)
{
    char rule[XL_NAME_SIZE];

    if (xl_is_guard_reason(reason))
        return json_sprintf("guard %s", reason_name(reason));
    if (reason != XL_REASON_LIMIT)
        return json_string(reason_name(reason));
    text_copy_printable(rule, sizeof(rule), flood->record.traffic.rule);
    return winner(flood, XL_POLL_RULE) ? json_sprintf("rule %s", rule) : json_string("rules");
}

static json_t *holders_json(const struct flood *flood)
{
    const __u64 *figures = flood->record.traffic.figures;
    json_t *holders = json_array();

    for (enum xl_reason reason = XL_REASON_LIMIT; reason < XL_REASONS; reason++)
        if (figures[XL_REFUSED_FOR + reason] > figures[XL_REFUSED_PACKETS] / HOLDER_PARTS)
            json_array_append_new(holders, holder_json(flood, reason));
    return holders;
}

static bool is_observed(const struct flood *flood)
{
    return !flood->record.traffic.figures[XL_DROPPED_PACKETS];
}

static uint64_t length_ms(const struct flood *flood)
{
    return xl_excess(flood->record.traffic.last_utc_ms, flood->record.traffic.first_utc_ms);
}

/* As in "udp from 192.0.2.7 to 192.0.2.1 port 53, held by rule dns". The caller frees it. */
static char *flood_summary(const struct flood *flood)
{
    const struct xl_vote *source_port = winner(flood, XL_POLL_SOURCE_PORT);
    const struct xl_vote *port = winner(flood, XL_POLL_PORT);
    AUTO_FREE char *protocol = protocol_of(flood);
    json_auto_t *holders = holders_json(flood);
    char address[PREFIX_TEXT_SIZE], *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    fputs(protocol, out);
    if (kind_of(flood))
        fprintf(out, " %s", kind_of(flood));
    fprintf(out, " from %s", address_in(flood, XL_POLL_SOURCE, address) ?: "many sources");
    if (source_port)
        fprintf(out, " port %u", (uint16_t)source_port->low);
    fprintf(out, " to %s", victim_of(flood, address) ?: "many addresses");
    if (port)
        fprintf(out, " port %u", (uint16_t)port->low);
    fputs(is_observed(flood) ? ", only observed by " : ", held by ", out);
    for (size_t i = 0; i < json_array_size(holders); i++)
        fprintf(out, "%s%s", i ? " and " : "", json_string_value(json_array_get(holders, i)));
    fclose(out);
    return text;
}

/* As in "2026-01-31T03:00:41Z, for 23s in 4 pulses". The caller frees it. */
static char *flood_times(const struct flood *flood)
{
    AUTO_FREE char *pulses = format_text(" in %" PRIu32 " pulses", flood->record.pulses);

    return format_text("%s, for %s%s%s", utc_text(flood->record.traffic.first_utc_ms).text,
                       span_text(xl_max(length_ms(flood), 1)).text,
                       flood->record.pulses > 1 ? pulses : "", flood->is_over ? "" : " so far");
}

static json_t *port_json(const struct flood *flood, enum xl_poll poll)
{
    return winner(flood, poll) ? json_integer((uint16_t)winner(flood, poll)->low) : json_null();
}

json_t *flood_json(const struct flood *flood)
{
    const struct xl_flood *record = &flood->record;
    const __u64 *figures = record->traffic.figures;
    AUTO_FREE char *summary = flood_summary(flood);
    AUTO_FREE char *protocol = protocol_of(flood);
    char victim[PREFIX_TEXT_SIZE], source[PREFIX_TEXT_SIZE];
    json_t *all = json_pack(
        "{sI ss ss? sb sf sI sI ss ss? ss? ss ss? so so so sb sb s{sIsI} s{sIsI} sI}", "id",
        (json_int_t)flood->id, "start", utc_text(record->traffic.first_utc_ms).text, "end",
        flood->is_over ? utc_text(record->traffic.last_utc_ms).text : NULL, "ongoing",
        !flood->is_over, "seconds", (double)length_ms(flood) / 1000, "active_seconds",
        (json_int_t)record->seconds, "pulses", (json_int_t)record->pulses, "summary", summary,
        "victim", victim_of(flood, victim), "source", address_in(flood, XL_POLL_SOURCE, source),
        "protocol", protocol, "kind", kind_of(flood), "port", port_json(flood, XL_POLL_PORT),
        "sport", port_json(flood, XL_POLL_SOURCE_PORT), "held_by", holders_json(flood), "observed",
        is_observed(flood), "outgrown", flood_is_outgrown(flood), "peak", "packets",
        (json_int_t)record->peak_packets, "bytes", (json_int_t)record->peak_bytes, "total",
        "packets", (json_int_t)figures[XL_REFUSED_PACKETS], "bytes",
        (json_int_t)figures[XL_REFUSED_BYTES], "got_in", (json_int_t)figures[XL_GOT_IN]);

    losses_add_json(figures, all);
    return all;
}

void flood_add_rows(const struct flood *flood, struct table *table)
{
    const struct xl_flood *record = &flood->record;
    const __u64 *figures = record->traffic.figures;
    AUTO_FREE char *summary = flood_summary(flood);
    AUTO_FREE char *times = flood_times(flood);

    table_cell(table, "flood %" PRIu64, flood->id);
    table_cell(table, "%s%s", times, flood_is_outgrown(flood) ? "; it outgrew its rules" : "");
    TABLE_LINE(table, "what", "%s", summary);
    TABLE_LINE(table, is_observed(flood) ? "observed" : "dropped",
               "%s packets, %s; at the peak %s/s, %s/s",
               count_text(figures[XL_REFUSED_PACKETS]).text,
               bytes_text(figures[XL_REFUSED_BYTES]).text, count_text(record->peak_packets).text,
               bytes_text(record->peak_bytes).text);
    TABLE_LINE(table, "got in", "%s unsolicited packets, with those of real clients",
               count_text(figures[XL_GOT_IN]).text);
    losses_add_rows(figures, "", table);
}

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

    TABLE_LINE(table, flood->is_over ? "last flood" : "flood", "%s", summary);
    TABLE_LINE(table, "", "from %s; peak %s/s%s", times,
               count_text(flood->record.peak_packets).text,
               flood_is_outgrown(flood) ? "; it outgrew its rules" : "");
    if (recent && strcmp(recent, summary) != 0)
        TABLE_LINE(table, "now", "%s", recent);
}

void situation_add_rows(const struct situation *situation, struct table *table)
{
    const __u64 *rates = situation->recent.figures;

    TABLE_LINE(table, "traffic", "%s/s passed (%s/s), %s/s dropped (%s/s)",
               count_text(rates[XL_PASSED_PACKETS]).text, bytes_text(rates[XL_PASSED_BYTES]).text,
               count_text(rates[XL_DROPPED_PACKETS]).text,
               bytes_text(rates[XL_DROPPED_BYTES]).text);
    if (situation->latest.is_over)
        table_row(table, "flood\tnone is being dropped");
    else
        add_flood(situation, table);
    if (rates[XL_GOT_IN] >= DOUBTFUL_RATE)
        TABLE_LINE(table, "getting in",
                   "%s/s unsolicited; 'xdplimit suggest' tells whether that is a flood",
                   count_text(rates[XL_GOT_IN]).text);
    losses_add_rows(rates, "/s", table);
    if (situation->latest.id && situation->latest.is_over)
        add_flood(situation, table);
}

bool dropping_any(const struct droppers *droppers)
{
    for (size_t i = 0; i < droppers->count; i++)
        if (droppers->items[i].is_dropping)
            return true;
    return false;
}

json_t *dropping_json(const struct droppers *droppers)
{
    json_t *all = json_array();

    for (const struct dropper *dropper = droppers->items;
         dropper < droppers->items + droppers->count; dropper++)
        if (dropper->is_dropping)
            json_array_append_new(all, json_pack("{ss ss ss}", "kind", dropper->kind, "name",
                                                 dropper->name, "since",
                                                 utc_text(dropper->since_utc_ms).text));
    return all;
}

void dropping_add_rows(const struct droppers *droppers, struct table *table)
{
    for (const struct dropper *dropper = droppers->items;
         dropper < droppers->items + droppers->count; dropper++) {
        if (!dropper->is_dropping)
            continue;
        TABLE_LINE(table, "dropping", "%s %s, since %s", dropper->kind, dropper->name,
                   utc_text(dropper->since_utc_ms).text);
    }
}
