/* The report of a finished replay. */
#include <string.h>
#include <sys/param.h>

#include "kernel/load/snapshot.h"
#include "replay/replay.h"
#include "report/figures.h"
#include "report/json.h"
#include "report/table.h"
#include "util/memory.h"

enum {
    MOST_CAUSES = XL_MAX_RULES + XL_REASONS
};

/* The peaks that shares of the sources keep to. */
static const struct {
    unsigned percent;
    const char *key;
} shares[] = {{50, "median"}, {99, "p99"}, {100, "highest"}};

struct spread {
    struct volume peaks[ARRAY_SIZE(shares)];
};

static size_t causes_of(const struct replay *replay, const struct sender *sender,
                        const char *names[MOST_CAUSES])
{
    const struct xl_policy *compiled = policy_in_force(replay->limiter);
    size_t count = 0;

    for (size_t number = 0; number < compiled->rule_count; number++)
        if (sender->refusers >> number & 1)
            names[count++] = compiled->rules[number].name;
    for (enum xl_reason reason = 0; reason < XL_REASONS; reason++)
        if (sender->reasons >> reason & 1)
            names[count++] = cause_name(reason);
    return count;
}

static int compare_numbers(const void *a, const void *b)
{
    return descending(*(const uint64_t *)b, *(const uint64_t *)a);
}

static struct spread spread_of(const struct senders *senders)
{
    const size_t count = senders->count;
    AUTO_FREE uint64_t *packets = allocate(3 * count + 1, sizeof(*packets));
    uint64_t *bytes = packets + count, *connections = bytes + count;
    struct spread spread = {0};

    for (size_t i = 0; i < count; i++) {
        packets[i] = senders->places[i].peak.packets;
        bytes[i] = senders->places[i].peak.bytes;
        connections[i] = senders->places[i].peak.connections;
    }
    qsort(packets, count, sizeof(*packets), compare_numbers);
    qsort(bytes, count, sizeof(*bytes), compare_numbers);
    qsort(connections, count, sizeof(*connections), compare_numbers);
    for (size_t i = 0; count && i < ARRAY_SIZE(shares); i++) {
        const size_t rank = howmany(count * shares[i].percent, 100) - 1;

        spread.peaks[i] = (struct volume){packets[rank], bytes[rank], connections[rank]};
    }
    return spread;
}

static json_t *volume_json(struct volume volume)
{
    return json_pack("{sIsIsI}", "packets", (json_int_t)volume.packets, "bytes",
                     (json_int_t)volume.bytes, "connections", (json_int_t)volume.connections);
}

static void print_sender_json(const void *state, size_t index)
{
    const struct replay *replay = state;
    const struct sender *sender = &replay->senders.places[index];
    const char *names[MOST_CAUSES];
    char text[SUBJECT_TEXT_SIZE];
    json_t *causes = json_array();

    for (size_t i = 0, count = causes_of(replay, sender, names); i < count; i++)
        json_array_append_new(causes, json_string(names[i]));
    json_print_part(
        json_pack("{ss sI sI sI sI so so}", "source", subject_format(sender->subject, NULL, text),
                  "passed", (json_int_t)sender->passed, "dropped", (json_int_t)sender->dropped,
                  "observed", (json_int_t)sender->observed, "bytes", (json_int_t)sender->bytes,
                  "peak", volume_json(sender->peak), "refused_by", causes));
}

static uint64_t loopback_skipped(const struct replay *replay)
{
    return replay->options.skips_loopback ? replay->counts.loopback : 0;
}

static json_t *capture_json(const struct replay *replay)
{
    const struct replay_counts *counts = &replay->counts;
    const struct timeline *timeline = &replay->timeline;

    return json_pack(
        "{sb ss? ss? sI sI sI sI sI sI sI sI sI sI sI sI}", "complete", replay->complete, "first",
        timeline->started ? utc_text(timeline->earliest_utc_ms).text : NULL, "last",
        timeline->started ? utc_text(timeline->latest_utc_ms).text : NULL, "packets",
        (json_int_t)counts->read, "outgoing", (json_int_t)counts->outgoing, "filtered",
        (json_int_t)counts->filtered, "loopback_skipped", (json_int_t)loopback_skipped(replay),
        "replies", (json_int_t)counts->replies, "not_ip", (json_int_t)counts->not_ip, "truncated",
        (json_int_t)counts->truncated, "headers_cut", (json_int_t)counts->headers_cut, "oversized",
        (json_int_t)counts->oversized, "steps_back", (json_int_t)timeline->steps_back, "sources",
        (json_int_t)replay->senders.count, "sources_forgotten",
        (json_int_t)replay->senders.forgotten);
}

void outcome_print_json(const struct replay *replay, size_t rows)
{
    const struct spread spread = spread_of(&replay->senders);
    json_t *head = stats_json(&replay->stats), *peaks = json_object();

    for (size_t i = 0; i < ARRAY_SIZE(shares); i++)
        json_object_set_new(peaks, shares[i].key, volume_json(spread.peaks[i]));
    json_object_set_new(head, "capture", capture_json(replay));
    json_object_set_new(head, "challenges_taken_as_answered", json_true());
    json_object_set_new(head, "peaks", peaks);
    json_print_rows(head, "sources", MIN(replay->senders.count, rows), print_sender_json, replay);
}

static void print_count(uint64_t count, const char *what)
{
    if (count)
        printf("%s %s\n", count_text(count).text, what);
}

static void print_capture(const struct replay *replay)
{
    const struct timeline *timeline = &replay->timeline;
    const struct senders *senders = &replay->senders;

    printf("%s packet%s from %s%s source%s", count_text(replay->counts.read).text,
           plural(replay->counts.read), senders->forgotten ? "more than " : "",
           count_text(senders->count).text, plural(senders->count));
    if (timeline->started)
        printf(", %s to %s", utc_text(timeline->earliest_utc_ms).text,
               utc_text(timeline->latest_utc_ms).text);
    putchar('\n');
    print_count(replay->counts.outgoing, "outgoing and skipped: the limiter sees ingress only");
    print_count(replay->counts.filtered, "skipped by the filter");
    print_count(loopback_skipped(replay),
                "on lo and skipped: the policy is not for that interface");
    print_count(replay->counts.replies, "in reply to this host, and so spared by most rules");
    print_count(replay->counts.not_ip, "not IP");
    print_count(replay->counts.truncated, "captured in part, and charged in full");
    print_count(
        replay->counts.syns,
        "opening a connection; every challenge is taken as answered, so forged SYNs count as real");
    putchar('\n');
}

static void add_peak(struct table *table, struct volume peak)
{
    table_cell(table, "%s", count_text(peak.packets).text);
    table_cell(table, "%s", bytes_text(peak.bytes).text);
    table_cell(table, "%s", count_text(peak.connections).text);
}

static void print_spread(const struct senders *senders)
{
    CLEANUP(table_free) struct table table = {.alignment = "lrrr"};
    const struct spread spread = spread_of(senders);

    table_row(&table, "BUSIEST SECOND\tPACKETS\tBYTES\tCONNECTIONS");
    for (size_t i = 0; i < ARRAY_SIZE(shares); i++) {
        table_cell(&table, "%u%% of sources keep to", shares[i].percent);
        add_peak(&table, spread.peaks[i]);
    }
    putchar('\n');
    table_print(&table, stdout);
}

static void add_causes(struct table *table, const struct replay *replay,
                       const struct sender *sender)
{
    const char *names[MOST_CAUSES];
    const size_t count = causes_of(replay, sender, names);

    if (count > 2)
        table_cell(table, "%s and %zu more", names[0], count - 1);
    else
        table_cell(table, "%s%s%s", count ? names[0] : "", count > 1 ? ", " : "",
                   count > 1 ? names[1] : "");
}

static void print_senders(const struct replay *replay, size_t rows)
{
    const bool observing = replay->stats.totals.observed.packets;
    CLEANUP(table_free) struct table table = {.alignment = observing ? "lrrrrrrl" : "lrrrrrl"};
    const struct senders *senders = &replay->senders;
    char text[SUBJECT_TEXT_SIZE];

    table_row(&table, observing ? "SOURCE\tPASSED\tDROPPED\tOBSERVED" : "SOURCE\tPASSED\tDROPPED");
    table_row(&table, "PEAK PKT/S\tBYTES/S\tCONN/S\tREFUSED BY");
    for (size_t i = 0; i < MIN(senders->count, rows); i++) {
        const struct sender *sender = &senders->places[i];

        table_cell(&table, "%s", subject_format(sender->subject, NULL, text));
        table_cell(&table, "%s", count_text(sender->passed).text);
        table_cell(&table, "%s", count_text(sender->dropped).text);
        if (observing)
            table_cell(&table, "%s", count_text(sender->observed).text);
        add_peak(&table, sender->peak);
        add_causes(&table, replay, sender);
    }
    putchar('\n');
    table_print(&table, stdout);
    print_count(xl_excess(senders->count, rows), "more; '--rows all' lists them");
}

void outcome_print(const struct replay *replay, size_t rows)
{
    print_capture(replay);
    stats_print(&replay->stats, NULL, stdout);
    if (!replay->senders.count)
        return;
    print_senders(replay, rows);
    print_spread(&replay->senders);
}

static void warn_of_rules(const struct replay_options *options)
{
    for (size_t i = 0; i < options->policy->rule_count; i++) {
        const struct rule *rule = &options->policy->rules[i];

        if (rule->unit == XL_REQUESTS)
            warning("rule %s counts requests, which a capture does not show", rule->name);
        else if (rule->unit == XL_OPEN)
            warning("rule %s counts open connections, which a replay does not follow", rule->name);
        else if (*rule->interface && strcmp(rule->interface, options->interface) != 0)
            warning("rule %s is on %s, and the capture stands for %s", rule->name, rule->interface,
                    options->interface);
    }
}

static bool matches_payloads(const struct policy *policy)
{
    for (size_t i = 0; policy_matcher(policy, i); i++)
        if (policy_matcher(policy, i)->payload.size)
            return true;
    return false;
}

void outcome_warn(const struct replay *replay)
{
    const struct replay_counts *counts = &replay->counts;

    warn_of_rules(&replay->options);
    if (counts->thinned)
        warning("the capture is only a sample of the traffic, so its rates are too low; it shows "
                "what a rule matches, but not what a limit drops");
    if (counts->loopback && !*replay->options.interface && !replay->options.policy->interface_count)
        warning("%s packet%s came over lo; to leave them out, name the interface to be protected, "
                "like '--interface eth0'",
                count_text(counts->loopback).text, plural(counts->loopback));
    if (counts->headers_cut)
        warning("the capture cut the headers of %s packet%s, so rules may match wrongly; capture "
                "with 'tcpdump -s 128' or more",
                count_text(counts->headers_cut).text, plural(counts->headers_cut));
    if (counts->truncated && matches_payloads(replay->options.policy))
        warning("the capture cut %s packet%s short, so 'payload' may match wrongly unless it kept "
                "64 bytes of each; capture with 'tcpdump -s 256' or more",
                count_text(counts->truncated).text, plural(counts->truncated));
    if (counts->oversized)
        warning(
            "%s TCP packet%s over 1500 bytes counted as one each; if the capturing host merged "
            "them, a live limiter counts their segments: capture with 'ethtool -K IFACE gro off'",
            count_text(counts->oversized).text, plural(counts->oversized));
    if (replay->stats.totals.strays.packets && !counts->outgoing)
        warning("a connection that is older than the capture counts as strays unless both of its "
                "directions were captured");
    if (replay->timeline.steps_back)
        warning("the capture's clock stepped back %s time%s, and was taken to run on; 'reordercap' "
                "sorts a capture by time",
                count_text(replay->timeline.steps_back).text, plural(replay->timeline.steps_back));
    if (replay->senders.forgotten)
        warning(
            "there are too many sources to list, so the lightest were forgotten; the totals and "
            "the rules' counts are whole. Narrow it with --filter or --per");
    if (replay->senders.peaks_cut)
        warning("one second held too many packets from too many sources, so peaks may be too low; "
                "narrow it with --filter or --per");
}
