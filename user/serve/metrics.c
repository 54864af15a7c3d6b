#include "serve/metrics.h"

#include <inttypes.h>
#include <string.h>

#include "report/stats.h"
#include "report/status.h"
#include "util/memory.h"
#include "util/text.h"

/* A metric, whose samples are being printed. */
struct family {
    FILE *out;
    const char *name;
};

static struct family declare(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP xdplimit_%s %s\n# TYPE xdplimit_%s %s\n", name, help, name, type);
    return (struct family){out, name};
}

/* `labels` holds names and values in turn, then NULL. Leaves the value to the caller. */
static void start_sample(struct family family, const char *const labels[])
{
    fprintf(family.out, "xdplimit_%s", family.name);
    for (size_t i = 0; labels[i]; i += 2) {
        char value[2 * XL_NAME_SIZE];

        text_copy_printable(value, sizeof(value), labels[i + 1]);
        fprintf(family.out, "%c%s=\"", i ? ',' : '{', labels[i]);
        for (const char *at = value; *at; at++)
            fprintf(family.out, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
        fputc('"', family.out);
    }
    fputs(*labels ? "} " : " ", family.out);
}

static void sample(struct family family, uint64_t value, const char *const labels[])
{
    start_sample(family, labels);
    fprintf(family.out, "%" PRIu64 "\n", value);
}

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void single(FILE *out, const char *name, const char *type, uint64_t value, const char *help)
{
    sample(declare(out, name, type, help), value, (const char *const[]){NULL});
}

static void print_totals(struct xl_stats totals, FILE *out)
{
    single(out, "passed_packets_total", "counter", totals.passed_packets, "Packets passed.");
    single(out, "passed_bytes_total", "counter", totals.passed_bytes, "IP bytes passed.");

    struct family family = declare(out, "dropped_packets_total", "counter", "Packets dropped.");

    for (enum xl_reason reason = XL_REASON_LIMIT; reason < XL_REASONS; reason++)
        sample(family, xl_dropped_for(&totals, reason)->packets,
               LABELS("reason", reason_name(reason)));
    family = declare(out, "dropped_bytes_total", "counter", "IP bytes dropped.");
    for (enum xl_reason reason = XL_REASON_LIMIT; reason < XL_REASONS; reason++)
        sample(family, xl_dropped_for(&totals, reason)->bytes,
               LABELS("reason", reason_name(reason)));
    single(out, "observed_packets_total", "counter", totals.observed.packets,
           "Packets passed that enforcing would have dropped.");
    single(out, "untracked_packets_total", "counter", totals.untracked.packets,
           "Packets passed with no entry for their source.");
    single(out, "resets_total", "counter", totals.resets, "TCP resets sent.");
    single(out, "challenges_total", "counter", totals.challenges, "Challenges sent.");
    single(out, "answers_total", "counter", totals.answers, "Challenges answered.");
    single(out, "truncated_total", "counter", totals.truncated, "Truncated DNS replies sent.");
    single(out, "bans_missed_total", "counter", totals.bans_missed,
           "Bans that found their table full.");
    single(out, "events_missed_total", "counter", totals.events_missed,
           "Events that came too fast to be kept.");
    family = declare(out, "requests_total", "counter", "Requests judged through /check.");
    sample(family, totals.requests_admitted, LABELS("outcome", "admitted"));
    sample(family, totals.requests_refused, LABELS("outcome", "refused"));
}

static void print_rules(struct family family, const struct stats *stats, enum xl_unit unit)
{
    const bool requests = unit == XL_REQUESTS;

    for (size_t i = 0; i < stats->rule_count; i++) {
        const struct xl_rule_counters *rule = &stats->rules[i].counters;
        const struct xl_count counts[] = {rule->passed, rule->dropped, rule->observed};
        const char *const outcomes[] = {requests ? "admitted" : "passed",
                                        requests ? "refused" : "dropped", "observed"};

        if ((stats->rules[i].unit == XL_REQUESTS) != requests)
            continue;
        for (size_t j = 0; j < ARRAY_SIZE(counts); j++)
            sample(family, unit == XL_BYTES ? counts[j].bytes : counts[j].packets,
                   LABELS("rule", rule->name, "outcome", outcomes[j]));
    }
}

static void print_tables(const struct status *status, FILE *out)
{
    static const struct {
        enum xl_table table;
        const char *name;
    } tables[] = {
        {XL_TABLE_SOURCES, "sources"},
        {XL_TABLE_REQUESTS, "request_sources"},
        {XL_TABLE_API_KEYS, "request_keys"},
    };
    struct family family =
        declare(out, "table_entries", "gauge", "Budgets, or open connections, being tracked.");

    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        sample(family, status->tables[tables[i].table].tracked, LABELS("table", tables[i].name));
    sample(family, status->open.connections, LABELS("table", "open_connections"));
    family = declare(out, "table_capacity", "gauge", "How many a table holds.");
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        sample(family, status->tables[tables[i].table].capacity, LABELS("table", tables[i].name));
    sample(family, status->open.places, LABELS("table", "open_connections"));
    family = declare(out, "table_remembered_seconds", "gauge",
                     "How long an idle source is remembered; +Inf while there is room.");
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
        const uint64_t ms = status->tables[tables[i].table].remembered_ms;

        start_sample(family, LABELS("table", tables[i].name));
        if (ms == XL_FOREVER)
            fputs("+Inf\n", out);
        else
            fprintf(out, "%.3f\n", (double)ms / 1000);
    }
}

static bool is_attached(const struct link_status *link)
{
    return link->state == LINK_ATTACHED;
}

static bool is_shadowed(const struct link_status *link)
{
    return link->state == LINK_SHADOWED;
}

static bool sees_egress(const struct link_status *link)
{
    return link->sees_egress;
}

static bool loses_challenges(const struct link_status *link)
{
    return link->lost_challenges;
}

static void print_links(struct family family, const struct status *status,
                        bool (*holds)(const struct link_status *))
{
    for (size_t i = 0; i < status->link_count; i++) {
        const struct link_status *link = &status->links[i];
        /* Interfaces in different namespaces may share a name. */
        AUTO_FREE char *number = format_text("%" PRIu32, link->link);

        sample(family, holds(link),
               LABELS("interface", link->name, "mode", attach_mode_name(link->mode), "link",
                      link->link == NO_LINK ? "" : number));
    }
}

static void print_forgetful(const struct stats *stats, const struct status *status, FILE *out)
{
    const struct family family =
        declare(out, "rule_forgetting", "gauge",
                "1 if a full table has lately cost the rule spending or bans.");

    for (size_t i = 0; i < stats->rule_count; i++) {
        const char *name = stats->rules[i].counters.name;
        struct forgetful_rule rule = {0};

        for (size_t j = 0; j < status->forgetful_count; j++)
            if (!strcmp(status->forgetful[j].name, name))
                rule = status->forgetful[j];
        sample(family, rule.lost_spending, LABELS("rule", name, "what", "spending"));
        sample(family, rule.lost_bans, LABELS("rule", name, "what", "bans"));
    }
}

static void print_defence(const struct status *status, FILE *out)
{
    const struct family family =
        declare(out, "dropping", "gauge", "1 if the guard or total has dropped in the last 5 s.");

    for (size_t i = 0; i < status->droppers.count; i++) {
        const struct dropper *dropper = &status->droppers.items[i];

        sample(family, dropper->is_dropping, LABELS("kind", dropper->kind, "name", dropper->name));
    }
    single(out, "automatic_rules", "gauge", status->automatic_rules,
           "Rules in force that 'defend' or 'suggest --apply' has made.");
    single(out, "defending", "gauge", status->is_defended, "1 if 'defend' is on.");
    single(out, "sampling", "gauge", status->samples, "1, or 0 under 'sampling off'.");
}

static void print_losses(const __u64 *totals, FILE *out)
{
    struct family family =
        declare(out, "regular_packets_total", "counter",
                "Packets of regulars; 'dropped' are those lost to shared limits.");

    sample(family, totals[XL_REGULARS_PASSED], LABELS("outcome", "passed"));
    sample(family, totals[XL_REGULARS_DROPPED], LABELS("outcome", "dropped"));
    sample(family, totals[XL_REGULARS_LIMITED], LABELS("outcome", "over_own_limit"));
    single(out, "regular_dropped_syns_total", "counter", totals[XL_REGULAR_SYNS_DROPPED],
           "SYNs of regulars that shared limits dropped.");
    family =
        declare(out, "stranger_packets_total", "counter",
                "Packets of new clients and floods that passed, or that shared limits dropped.");
    sample(family, totals[XL_STRANGERS_PASSED], LABELS("outcome", "passed"));
    sample(family, totals[XL_STRANGERS_DROPPED], LABELS("outcome", "dropped"));
    family = declare(out, "handshakes_total", "counter", "TCP handshakes that peers opened.");
    sample(family, totals[XL_HANDSHAKES_BEGUN], LABELS("outcome", "begun"));
    sample(family, totals[XL_HANDSHAKES_COMPLETED], LABELS("outcome", "completed"));
    sample(family, totals[XL_DROPPED_SYNS], LABELS("outcome", "dropped"));
    single(out, "unsolicited_packets_total", "counter", totals[XL_GOT_IN],
           "Packets passed that were no reply, of no connection and not allowed.");
}

static void print_floods(const struct situation *situation, FILE *out)
{
    const struct flood present = situation->latest.is_over ? (struct flood){0} : situation->latest;

    single(out, "floods_total", "counter", situation->latest.id, "Floods that have started.");
    single(out, "flood_seconds_total", "counter", situation->flood_seconds,
           "Seconds in which a flood was dropped.");
    single(out, "flood", "gauge", present.id != 0, "1 until 10 s after a flood's last pulse.");
    single(out, "flood_outgrown", "gauge", flood_is_outgrown(&present),
           "1 if the present flood has outgrown its rules.");
    single(out, "flood_peak_packets_per_second", "gauge", present.record.peak_packets,
           "Drops in the present flood's worst second.");
    single(out, "flood_peak_bytes_per_second", "gauge", present.record.peak_bytes,
           "IP bytes dropped in the present flood's worst second.");
}

static void print_status(const struct status *status, FILE *out)
{
    print_links(declare(out, "interface_attached", "gauge",
                        "1, or 0 if the interface is absent, has no program or is shadowed."),
                status, is_attached);
    print_links(declare(out, "interface_shadowed", "gauge",
                        "1 if another TC program or filter runs before the limiter."),
                status, is_shadowed);
    print_links(declare(out, "interface_sees_egress", "gauge",
                        "1, or 0 if the limiter does not see what leaves, and so misses replies."),
                status, sees_egress);
    print_links(declare(out, "interface_loses_challenges", "gauge",
                        "1 if the last real client that was challenged never answered."),
                status, loses_challenges);

    const struct family family = declare(out, "bans", "gauge", "Bans in force.");

    sample(family, status->hand_bans, LABELS("by", "hand"));
    sample(family, status->rule_bans, LABELS("by", "rule"));
    print_tables(status, out);
    single(out, "rules", "gauge", status->rules, "Rules in the policy.");
    single(out, "shared_rules", "gauge", status->shared_rules, "Rules shared through Redis.");
    single(out, "shared_rules_in_step", "gauge",
           !status->shared_rules || status->cluster.state == XL_CLUSTER_CONNECTED,
           "0 while this host enforces shared rules alone, for want of Redis.");
    single(out, "policy_fallback", "gauge", *status->fault != 0,
           "1 while the last good policy stands in for a file that was bad at boot.");
    single(out, "observing", "gauge", status->observe, "1 if the policy only observes.");
    single(out, "memory_bytes", "gauge", status->memory_bytes, "Kernel memory in the maps.");
    single(out, "loaded_timestamp_seconds", "gauge", status->loaded_utc_ms / 1000,
           "When the limiter was loaded, and its counters began.");
}

void metrics_print_limiter(const struct limiter *limiter, FILE *out)
{
    CLEANUP(snapshot_free) struct snapshot outline = {0};
    struct stats stats;
    struct status status;
    const bool loaded = limiter && stats_gather(limiter, &stats) == RESULT_OK &&
                        status_gather(limiter, &status) == RESULT_OK &&
                        snapshot_take(limiter, SNAPSHOT_OUTLINE, &outline) == RESULT_OK;

    single(out, "loaded", "gauge", loaded, "1 if a limiter is loaded and can be read.");
    if (!loaded)
        return;
    print_totals(stats.totals, out);
    print_rules(declare(out, "rule_packets_total", "counter", "Packets that a rule judged."),
                &stats, XL_PACKETS);
    print_rules(declare(out, "rule_bytes_total", "counter", "IP bytes that a rule judged."), &stats,
                XL_BYTES);
    print_rules(declare(out, "rule_requests_total", "counter", "Requests that a rule judged."),
                &stats, XL_REQUESTS);
    print_forgetful(&stats, &status, out);
    print_status(&status, out);
    print_defence(&status, out);
    print_losses(status.situation.totals, out);
    print_floods(&status.situation, out);

    CLEANUP(missing_files_free)
    struct missing_files missing = missing_files_of(outline.written);

    single(out, "missing_files", "gauge", missing.count,
           "List and key files that the policy has lacked since boot.");
}

void metrics_print_daemon(struct daemon *daemon, FILE *out)
{
    sample(declare(out, "build_info", "gauge", "The daemon's release."), 1,
           LABELS("version", XDPLIMIT_VERSION));
    single(out, "requests_waiting", "gauge", dispatcher_waiting(daemon->dispatcher),
           "Requests that wait in a queue or for Redis.");
    single(out, "bad_checks_total", "counter", daemon->bad_checks,
           "Checks with a bad address, cost or parameter.");
    single(out, "refused_callers_total", "counter", callers_refused(daemon->callers),
           "Requests to the daemon from a local user that it does not believe.");
    single(out, "http_connections", "gauge", connections_count(daemon->connections),
           "Open connections to the daemon.");
    single(out, "quota_store_failing", "gauge", quota_store_is_failing(daemon->quotas),
           "1 while what is spent cannot be stored, or restored.");
    single(out, "notifications_total", "counter", daemon->notifier.runs,
           "Finished runs of the program that 'notify' names.");
    single(out, "notifications_failed_total", "counter", daemon->notifier.failures,
           "Those that could not start, failed or took too long.");
    meter_print_metrics(daemon->meter, out);
    if (daemon->cluster)
        cluster_print_metrics(daemon->cluster, out);
}
