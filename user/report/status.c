#include "report/status.h"

#include <string.h>

#include "host/connections.h"
#include "host/saved.h"
#include "kernel/attach/description.h"
#include "kernel/attach/roster.h"
#include "kernel/load/notes.h"
#include "kernel/load/snapshot.h"
#include "kernel/state/bans.h"
#include "kernel/state/cluster.h"
#include "kernel/state/counters.h"
#include "kernel/state/samples.h"
#include "policy/text/path.h"
#include "policy/text/quantity.h"
#include "report/figures.h"
#include "report/flood.h"
#include "report/table.h"
#include "util/memory.h"
#include "util/text.h"

enum {
    PATIENCE_MS = 1000 /* for which a connection may wait, and yet be served */
};

static const char *const link_states[] = {
    [LINK_ATTACHED] = "attached",
    [LINK_SHADOWED] = "shadowed",
    [LINK_VANISHED] = "vanished",
    [LINK_DETACHED] = "detached",
};

static const char *const cluster_states[] = {
    [XL_CLUSTER_NONE] = "none",
    [XL_CLUSTER_CONNECTED] = "connected",
    [XL_CLUSTER_CUT_OFF] = "disconnected",
    [XL_CLUSTER_RESTORING] = "restoring",
};

static void find_forgetful(const struct limiter *limiter, const struct xl_policy *compiled,
                           struct status *status)
{
    const uint64_t bans = ledger_forgetful_rules(limiter, compiled, XL_TABLE_BANS);
    uint64_t spending = 0;

    for (enum xl_table table = 0; table < XL_TABLES; table++)
        spending |= table == XL_TABLE_BANS ? 0 : ledger_forgetful_rules(limiter, compiled, table);
    for (size_t position = 0; position < compiled->rule_count; position++) {
        const struct xl_rule *rule = rule_written_at(compiled, position);
        struct forgetful_rule forgetful = {"", spending & rule_bit(compiled, rule),
                                           bans & rule_bit(compiled, rule)};

        text_copy(forgetful.name, sizeof(forgetful.name), rule->name);
        if (forgetful.lost_spending || forgetful.lost_bans)
            status->forgetful[status->forgetful_count++] = forgetful;
    }
}

static bool count_ban(const struct ban *ban, void *state)
{
    struct status *status = state;

    ++*(ban->rule ? &status->rule_bans : &status->hand_bans);
    status->holds += *ban->holder != '\0';
    return false;
}

enum result status_gather(const struct limiter *limiter, struct status *status)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    CLEANUP(note_free) struct note fault = {0};
    AUTO_CLOSE int holds = -1;

    TRY(snapshot_take(limiter, SNAPSHOT_COMPILED, &snapshot));
    *status = (struct status){
        .pin_dir = limiter->pins.path,
        .loaded_utc_ms = limiter_loaded_utc_ms(limiter),
        .rules = __builtin_popcountll(rules_in_force(limiter, snapshot.compiled)),
        .automatic_rules = __builtin_popcountll(rules_in_force(limiter, snapshot.compiled) &
                                                snapshot.compiled->automatic),
        .samples = snapshot.compiled->samples,
        .is_defended = defence_is_running(limiter),
        .situation = situation_of(limiter),
        .is_notifying = floods_are_watched(limiter),
        .observe = snapshot.compiled->observe,
        .cluster = cluster_status(limiter),
    };
    TRY(links_status(limiter, status->links, &status->link_count));
    TRY(links_add_awaited(limiter, status->links, ARRAY_SIZE(status->links), &status->link_count));
    TRY(note_read(limiter, FALLBACK_NOTE, &fault));
    text_copy_printable(status->fault, sizeof(status->fault), fault.bytes);
    for (size_t i = 0; i < snapshot.compiled->rule_count; i++)
        status->shared_rules += snapshot.compiled->rules[i].sharing != XL_LOCAL;
    TRY(bans_select(limiter, snapshot.compiled, count_ban, status, &(struct bans){0}));
    for (enum xl_table table = 0; table < XL_TABLES; table++)
        if (table != XL_TABLE_BANS)
            status->tables[table] = ledger_use(limiter, snapshot.compiled, table);
    status->open = open_use(limiter);
    find_forgetful(limiter, snapshot.compiled, status);
    droppers_read(limiter, snapshot.compiled, &status->droppers);
    TRY(holds_open(limiter, &holds));
    /* The chains of holds have the same shape. */
    status->memory_bytes = limiter_memory(limiter, status->hand_bans) +
                           map_memory(holds, 2 * status->holds) + map_memory(holds, status->holds);
    return RESULT_OK;
}

static void count_unused(const struct connection *connection, void *count)
{
    *(uint64_t *)count += connection->opener == OPENED_BY_PEER && connection->use == IS_UNUSED &&
                          connection->least_age_ms >= PATIENCE_MS;
}

void status_count_unused(struct status *status)
{
    if (connection_count(TABLE_OF_SOCKETS) >= LEAST_HOARD)
        socket_connections_visit(count_unused, &status->unused);
}

enum result policy_status_gather(const struct limiter *limiter, struct policy_status *status)
{
    *status = (struct policy_status){0};
    TRY(limiter_describe(limiter, &status->outline));
    policy_drop_rules(status->outline, rule_is_temporary);

    const struct policy *policy = status->outline;

    status->unsaved = limiter_may_save(limiter) && !policy_is_saved(policy, DEFAULT_SOURCES);
    status->defence = policy->defence;
    status->missing = missing_files_of(policy);
    for (size_t i = 0; i < policy->list_count; i++)
        status->entries[policy->lists[i].kind] +=
            policy->lists[i].entries.count + policy->lists[i].unread;
    for (size_t i = 0; i < policy->key_list_count; i++)
        status->keys += policy->key_lists[i].unread;
    return RESULT_OK;
}

void policy_status_free(struct policy_status *status)
{
    missing_files_free(&status->missing);
    policy_free(&status->outline);
}

static json_t *missing_json(const struct missing_files *missing)
{
    json_t *paths = json_array();

    for (size_t i = 0; i < missing->count; i++)
        json_array_append_new(paths, json_text(missing->items[i].path));
    return paths;
}

static json_t *use_json(struct table_use use)
{
    return json_pack("{sIsIso}", "tracked", (json_int_t)use.tracked, "capacity",
                     (json_int_t)use.capacity, "remembered_seconds",
                     use.remembered_ms == XL_FOREVER ? json_null()
                                                     : json_real((double)use.remembered_ms / 1000));
}

static json_t *forgetful_json(const struct status *status)
{
    json_t *rules = json_array();

    for (size_t i = 0; i < status->forgetful_count; i++)
        json_array_append_new(rules,
                              json_pack("{so sb sb}", "rule", json_text(status->forgetful[i].name),
                                        "spending", status->forgetful[i].lost_spending, "bans",
                                        status->forgetful[i].lost_bans));
    return rules;
}

static json_t *defence_json(const struct status *status, struct defence defence)
{
    char rate[QUANTITY_TEXT_SIZE];

    return json_pack("{ss? sb si}", "rate",
                     defence.rate.amount ? rate_format(defence.rate, defence.unit, rate) : NULL,
                     "running", defence.rate.amount && status->is_defended, "automatic_rules",
                     (int)status->automatic_rules);
}

static json_t *notify_json(const struct status *status, const char *program)
{
    return json_pack("{so sb}", "program", *program ? json_text(program) : json_null(), "running",
                     status->is_notifying && names_program(program));
}

json_t *status_json(const struct status *status, const struct policy_status *policy)
{
    json_t *interfaces = json_array();

    for (const struct link_status *link = status->links; link < status->links + status->link_count;
         link++)
        json_array_append_new(
            interfaces, json_pack("{so ss ss so sb sb si}", "name", json_text(link->name), "mode",
                                  attach_mode_name(link->mode), "state", link_states[link->state],
                                  "behind", *link->behind ? json_text(link->behind) : json_null(),
                                  "sees_egress", link->sees_egress, "other_namespace",
                                  link->elsewhere, "lost_challenges", (int)link->lost_challenges));

    json_t *all = json_pack(
        "{so s{sI sI sI} so so so sI}", "interfaces", interfaces, "open_connections", "tracked",
        (json_int_t)status->open.connections, "capacity", (json_int_t)status->open.places, "unused",
        (json_int_t)status->unused, "sources", use_json(status->tables[XL_TABLE_SOURCES]),
        "request_sources", use_json(status->tables[XL_TABLE_REQUESTS]), "request_keys",
        use_json(status->tables[XL_TABLE_API_KEYS]), "memory_bytes",
        (json_int_t)status->memory_bytes);

    json_object_set_new(all, "policy",
                        json_pack("{si si si si si sb sb}", "rules", (int)status->rules, "allow",
                                  (int)policy->entries[LIST_ALLOW], "deny",
                                  (int)policy->entries[LIST_DENY], "tier",
                                  (int)policy->entries[LIST_TIER], "keys", (int)policy->keys,
                                  "observe", status->observe, "unsaved", policy->unsaved));
    json_object_set_new(
        all, "bans",
        json_pack("{sisi}", "by_hand", (int)status->hand_bans, "by_rule", (int)status->rule_bans));
    json_object_set_new(all, "redis",
                        json_pack("{sssosi}", "state", cluster_states[status->cluster.state],
                                  "fault", json_text(status->cluster.fault), "shared_rules",
                                  (int)status->shared_rules));
    situation_add_json(&status->situation, status->samples, all);
    json_object_set_new(all, "notify", notify_json(status, policy->outline->notify));
    json_object_set_new(all, "dropping", dropping_json(&status->droppers));
    json_object_set_new(all, "sampling", json_boolean(status->samples));
    json_object_set_new(all, "defend", defence_json(status, policy->defence));
    json_object_set_new(all, "forgotten", forgetful_json(status));
    json_object_set_new(all, "missing_files", missing_json(&policy->missing));
    json_object_set_new(all, "fallback", *status->fault ? json_text(status->fault) : json_null());
    json_object_set_new(all, "pin_dir", json_text(status->pin_dir));
    json_object_set_new(all, "loaded", json_string(utc_text(status->loaded_utc_ms).text));
    return all;
}

static void add_link(struct table *table, const struct link_status *link)
{
    const char *place = link->elsewhere ? " (in another namespace)" : "";

    table_cell(table, "interface");
    if (link->link == NO_LINK)
        table_cell(table,
                   link->state == LINK_VANISHED
                       ? "%s is absent; 'xdplimit watch' attaches it when it appears"
                       : "%s is not limited, though the policy asks for it; attach it",
                   link->name);
    else if (link->state == LINK_ATTACHED)
        table_cell(table, "%s%s, %s mode%s", link->name, place, attach_mode_name(link->mode),
                   link->sees_egress ? "" : ", blind to replies; attach it again");
    else if (link->state == LINK_SHADOWED)
        table_cell(table,
                   "%s%s is shadowed: %s runs first, and may keep packets from the limiter; attach "
                   "it again",
                   link->name, place, link->behind);
    else
        table_cell(table, "%s%s %s; attach it again, or %s", link->name, place,
                   link->state == LINK_VANISHED ? "has vanished" : "has lost its program",
                   link->elsewhere ? "run 'xdplimit detach --vanished'" : "detach it");
    if (link->lost_challenges)
        TABLE_LINE(
            table, "warning",
            "challenges seem to get lost on %s: the last %u real client%s never answered, and "
            "got in only by trying again",
            link->name, link->lost_challenges, plural(link->lost_challenges));
}

static void add_use(struct table *table, const char *name, struct table_use use)
{
    if (!use.capacity)
        return;
    table_cell(table, "%s", name);
    if (use.remembered_ms == XL_FOREVER)
        table_cell(table, "%s of %s tracked; %s forgotten", count_text(use.tracked).text,
                   count_text(use.capacity).text, use.has_forgotten ? "some" : "none");
    else
        table_cell(table, "%s of %s tracked; idle ones are remembered for %s",
                   count_text(use.tracked).text, count_text(use.capacity).text,
                   span_text(use.remembered_ms).text);
}

static void add_open(struct table *table, struct open_use use)
{
    if (!use.places)
        return;
    TABLE_LINE(table, "open", "%s of %s connections tracked", count_text(use.connections).text,
               count_text(use.places).text);
}

static void add_forgetful(struct table *table, const struct forgetful_rule *rule)
{
    if (rule->lost_spending)
        TABLE_LINE(table, "warning",
                   "rule '%s' has forgotten spending within its period, or counted a subject by "
                   "address, as the table is full; "
                   "enlarge it with 'xdplimit resize'",
                   rule->name);
    if (rule->lost_bans)
        TABLE_LINE(table, "warning",
                   "rule '%s' has forgotten bans before their end, as their table is full",
                   rule->name);
}

static void add_cluster(struct table *table, const struct status *status)
{
    if (!status->shared_rules && status->cluster.state == XL_CLUSTER_NONE)
        return;
    table_cell(table, "redis");
    if (status->cluster.state == XL_CLUSTER_CONNECTED)
        table_cell(table, "connected; %zu shared rule%s", status->shared_rules,
                   plural(status->shared_rules));
    else if (status->cluster.state == XL_CLUSTER_RESTORING)
        table_cell(table, "restoring counts (%s)", status->cluster.fault);
    else
        table_cell(table, "disconnected (%s); this host enforces shared rules alone",
                   status->cluster.state == XL_CLUSTER_NONE
                       ? "'xdplimit serve --redis' is not running"
                       : status->cluster.fault);
}

static void add_defence(struct table *table, const struct status *status, struct defence defence)
{
    char rate[QUANTITY_TEXT_SIZE];

    if (defence.rate.amount)
        TABLE_LINE(table, "defend", "past %s%s", rate_format(defence.rate, defence.unit, rate),
                   status->is_defended ? "" : ", but 'xdplimit serve' is not running");
    if (status->automatic_rules)
        TABLE_LINE(table, "automatic", "%zu rule%s, which 'xdplimit show' lists",
                   status->automatic_rules, plural(status->automatic_rules));
}

static void add_notify(struct table *table, const struct status *status, const char *program)
{
    const char *fault = status->is_notifying ? "" : ", but 'xdplimit serve' is not running";

    if (!*program)
        return;
    TABLE_LINE(table, "notify", "%s%s", program,
               names_program(program) ? fault : ", which cannot be run");
}

void status_print(const struct status *status, const struct policy_status *policy, FILE *out)
{
    CLEANUP(table_free) struct table table = {.alignment = "ll"};

    if (status->samples)
        situation_add_rows(&status->situation, &table);
    else
        table_row(&table, "sampling\toff, so rates, floods and losses are not known");
    if (status->unused >= LEAST_HOARD)
        TABLE_LINE(&table, "connections",
                   "%s are open and unused; 'xdplimit suggest' tells whether that is an attack",
                   count_text(status->unused).text);
    dropping_add_rows(&status->droppers, &table);
    for (size_t i = 0; i < status->link_count; i++)
        add_link(&table, &status->links[i]);
    if (!status->link_count)
        table_row(&table, "interface\tnone; add one with 'xdplimit attach IFACE'");
    TABLE_LINE(&table, "policy", "%zu rule%s%s%s", status->rules, plural(status->rules),
               status->observe ? "; only observing, so nothing is dropped" : "",
               policy->unsaved && !*status->fault ? "; unsaved changes, which 'xdplimit save' keeps"
                                                  : "");
    if (*status->fault)
        TABLE_LINE(&table, "warning",
                   "the policy file is bad, so the last good one holds; mend it, and reload: %s",
                   status->fault);
    add_defence(&table, status, policy->defence);
    add_notify(&table, status, policy->outline->notify);
    TABLE_LINE(&table, "lists", "%s allowed, %s denied, %s in tiers, %s API key%s",
               count_text(policy->entries[LIST_ALLOW]).text,
               count_text(policy->entries[LIST_DENY]).text,
               count_text(policy->entries[LIST_TIER]).text, count_text(policy->keys).text,
               plural(policy->keys));
    for (size_t i = 0; i < policy->missing.count; i++) {
        AUTO_FREE char *text = missing_file_describe(policy->missing.items[i]);

        TABLE_LINE(&table, "warning", "%s", text);
    }
    TABLE_LINE(&table, "bans", "%s by hand, %s by rules", count_text(status->hand_bans).text,
               count_text(status->rule_bans).text);
    add_use(&table, "sources", status->tables[XL_TABLE_SOURCES]);
    add_open(&table, status->open);
    add_use(&table, "API clients", status->tables[XL_TABLE_REQUESTS]);
    add_use(&table, "API keys", status->tables[XL_TABLE_API_KEYS]);
    for (size_t i = 0; i < status->forgetful_count; i++)
        add_forgetful(&table, &status->forgetful[i]);
    add_cluster(&table, status);
    TABLE_LINE(&table, "memory", "%s", bytes_text(status->memory_bytes).text);
    TABLE_LINE(&table, "loaded", "%s, in %s", utc_text(status->loaded_utc_ms).text,
               status->pin_dir);
    table_print(&table, out);
}
