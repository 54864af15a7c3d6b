/* An explanation for programs. */
#include "policy/grammar/print.h"
#include "policy/model/lists.h"
#include "report/event.h"
#include "report/explanation.h"
#include "report/figures.h"
#include "report/flood.h"
#include "util/memory.h"

static const char *const standing_names[] = {
    [STANDING_ALLOWED] = "allowed", [STANDING_DENIED] = "denied", [STANDING_BANNED] = "banned",
    [STANDING_LIMITED] = "limited", [STANDING_MIXED] = "mixed",   [STANDING_CLEAR] = "clear",
};

static const char *const unit_names[] = {
    [XL_PACKETS] = "packets",   [XL_BYTES] = "bytes", [XL_CONNECTIONS] = "connections",
    [XL_REQUESTS] = "requests", [XL_OPEN] = "open",
};

static json_t *ms_json(uint64_t ms)
{
    return ms == XL_FOREVER ? json_null() : json_integer((json_int_t)ms);
}

static json_t *list_json(const struct listed *listed)
{
    char entry[RANGE_TEXT_SIZE];

    return json_pack("{ss ss? ss? so sb}", "list", list_kind_name(listed->kind), "tier",
                     *listed->tier ? listed->tier : NULL, "entry",
                     listed->entry ? range_format(*listed->entry, entry) : NULL, "file",
                     listed->path ? json_text(listed->path) : json_null(), "partly",
                     listed->cover == COVERS_PART);
}

static json_t *allow_json(const struct allowed *allowed)
{
    AUTO_FREE char *words = allow_scope_words(allowed->allow);

    return json_pack("{so sb}", "match", json_text(words + 1), "partly",
                     allowed->cover == COVERS_PART);
}

static json_t *ban_json(const struct explanation *explanation, const struct banned *banned)
{
    const struct ban *ban = &banned->ban;
    const uint64_t left_ms = explanation_ban_left_ms(explanation, ban);
    char text[SUBJECT_TEXT_SIZE];

    return json_pack("{so ss? sb sb ss so so sb}", "source",
                     json_text(explanation_subject(explanation, ban->subject, text)), "rule",
                     ban->rule ? ban->rule->name : NULL, "all", ban->covers_all, "shared",
                     ban->shared, "since", utc_text(ban->start_utc_ms).text, "seconds_left",
                     left_ms == XL_FOREVER ? json_null()
                                           : json_integer((json_int_t)(left_ms + 999) / 1000),
                     "reason", json_text(ban->reason), "partly", banned->cover == COVERS_PART);
}

static json_t *budget_json(const struct explanation *explanation, const struct applied *applied)
{
    const struct xl_rule *rule = applied->rule;
    char text[SUBJECT_TEXT_SIZE];

    if (!applied->has_budget)
        return json_null();
    return json_pack(
        "{so sI ss sI sI sI so so sb}", "source",
        applied->has_subject && !rule->per_total
            ? json_text(explanation_subject(explanation, applied->subject, text))
            : json_null(),
        "size",
        (json_int_t)(rule->unit == XL_OPEN ? rule->limit.amount
                                           : applied->budget.capacity + applied->budget.credit),
        "name", rule->budget, "amount", (json_int_t)subject_limit(rule, applied->subject).amount,
        "credit", (json_int_t)applied->budget.credit, "remaining",
        (json_int_t)applied->budget.remaining, "room_in_ms", ms_json(applied->budget.wait_ms),
        "whole_in_ms", ms_json(applied->budget.whole_in_ms), "own_share", applied->is_own_share);
}

static json_t *rule_json(const struct explanation *explanation, const struct applied *applied)
{
    AUTO_FREE char *words = applied->written ? rule_words(applied->written) : NULL;
    const struct xl_source_counters *counters = &applied->counters;

    return json_pack(
        "{ss so ss sb sb so sI so sI so}", "name", applied->rule->name, "limit",
        words ? json_text(words) : json_null(), "unit", unit_names[applied->rule->unit], "verified",
        applied->rule->verified, "partly", applied->cover == COVERS_PART, "budget",
        budget_json(explanation, applied), "passed", (json_int_t)counters->passed, "dropped",
        counts_drops(applied) ? json_integer((json_int_t)counters->dropped) : json_null(),
        "observed", (json_int_t)counters->observed, "open",
        applied->rule->unit == XL_OPEN && applied->has_budget ? json_integer(applied->open)
                                                              : json_null());
}

json_t *explanation_json(const struct explanation *explanation)
{
    json_t *lists = json_array(), *bans = json_array(), *rules = json_array();
    json_t *allows = json_array(), *events = json_array();

    for (size_t i = 0; i < explanation->list_count; i++)
        json_array_append_new(lists, list_json(&explanation->lists[i]));
    for (size_t i = 0; i < explanation->allow_count; i++)
        json_array_append_new(allows, allow_json(&explanation->allows[i]));
    for (size_t i = 0; i < explanation->ban_count; i++)
        json_array_append_new(bans, ban_json(explanation, &explanation->bans[i]));
    for (size_t i = 0; i < explanation->rule_count; i++)
        json_array_append_new(rules, rule_json(explanation, &explanation->rules[i]));
    for (size_t i = explanation->event_count; i-- > 0;)
        json_array_append_new(events,
                              event_json(&explanation->events[i], explanation->snapshot->written));
    return json_pack("{so ss sb so so so so so so sI}", "source",
                     json_text(explanation->client->name), "standing",
                     standing_names[explanation->standing], "observe",
                     explanation->snapshot->compiled->observe, "lists", lists, "allows", allows,
                     "bans", bans, "rules", rules, "events", events, "dropping",
                     dropping_json(&explanation->droppers), "open", (json_int_t)explanation->open);
}
