#include "report/flood.h"

#include <inttypes.h>
#include <string.h>

#include "kernel/state/counters.h"
#include "policy/print.h"
#include "report/figures.h"
#include "report/losses.h"
#include "traffic/fields.h"
#include "util/memory.h"
#include "util/text.h"
#include "xdplimit/droppers.h"

enum {
    SURE_LEAD_PARTS = 5, /* a value is named if it leads by one in so many of the votes */
    HOLDER_PARTS = 20,   /* likewise, a reason by its share of the drops */
};

static const char *const kind_names[] = {
    [XL_FLOOD_SYNS] = "syn",
    [XL_FLOOD_STRAYS] = "stray",
    [XL_FLOOD_FRAGMENTS] = "fragment",
};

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

char *flood_summary(const struct flood *flood)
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

char *flood_times(const struct flood *flood)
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
    table_cell(table, "what");
    table_cell(table, "%s", summary);
    table_cell(table, is_observed(flood) ? "observed" : "dropped");
    table_cell(table, "%s packets, %s; at the peak %s/s, %s/s",
               count_text(figures[XL_REFUSED_PACKETS]).text,
               bytes_text(figures[XL_REFUSED_BYTES]).text, count_text(record->peak_packets).text,
               bytes_text(record->peak_bytes).text);
    table_cell(table, "got in");
    table_cell(table, "%s unsolicited packets, with those of real clients",
               count_text(figures[XL_GOT_IN]).text);
    losses_add_rows(figures, "", table);
}
