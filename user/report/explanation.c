#include "report/explanation.h"

#include <string.h>

#include "cluster/inquiry.h"
#include "kernel/state/open.h"
#include "policy/model/missing.h"
#include "report/event.h"
#include "util/memory.h"

static void find_lists(struct explanation *explanation)
{
    const struct policy *policy = explanation->snapshot->written;

    for (size_t i = 0; i < policy->list_count; i++) {
        const struct list *list = &policy->lists[i];
        struct listed listed = {.kind = list->kind, .tier = list->tier, .path = list->path};

        listed.cover = client_in_ranges(explanation->client, &list->entries, &listed.entry);
        if (listed.cover && !(list->kind == LIST_DENY && deny_is_suspended(policy, *listed.entry)))
            APPEND(explanation->lists, explanation->list_count, listed);
    }
    for (size_t i = 0; i < policy->key_list_count; i++) {
        const struct key_list *list = &policy->key_lists[i];
        const struct listed listed = {LIST_TIER, list->tier, list->path, NULL,
                                      client_in_keys(explanation->client, list)};

        if (listed.cover)
            APPEND(explanation->lists, explanation->list_count, listed);
    }
}

static void find_allows(struct explanation *explanation)
{
    const struct policy *policy = explanation->snapshot->written;

    for (const struct rule *allow = policy->allows; allow < policy->allows + policy->allow_count;
         allow++) {
        const struct allowed allowed = {allow, client_in_rule(explanation->client, policy, allow)};

        if (allowed.cover)
            explanation->allows[explanation->allow_count++] = allowed;
    }
}

static bool concerns_client(const struct ban *ban, void *explanation)
{
    return client_in_subject(((const struct explanation *)explanation)->client, ban->subject);
}

static enum result find_bans(const struct limiter *limiter, struct explanation *explanation)
{
    CLEANUP(bans_free) struct bans bans = {0};

    TRY(bans_select(limiter, explanation->snapshot->compiled, concerns_client, explanation, &bans));
    for (size_t i = 0; i < bans.count; i++) {
        const struct banned banned = {
            bans.items[i], client_in_subject(explanation->client, bans.items[i].subject)};

        APPEND(explanation->bans, explanation->ban_count, banned);
    }
    return RESULT_OK;
}

static void add_applied(const struct limiter *limiter, struct explanation *explanation,
                        struct applied applied)
{
    if (applied.has_budget && applied.rule->unit == XL_OPEN) {
        applied.open = open_count(limiter, applied.rule, applied.subject);
        applied.budget.remaining = xl_excess(applied.rule->limit.amount, applied.open);
        applied.budget.wait_ms = applied.budget.remaining ? 0 : XL_FOREVER;
        applied.budget.whole_in_ms = applied.open ? XL_FOREVER : 0;
    } else if (applied.has_budget) {
        applied.budget = ledger_budget(limiter, applied.rule, applied.subject, explanation->now_ms);
    }

    /* Guards apply to all, and are worth a word only while they hold the client back. */
    if (applied.written || applied.budget.wait_ms)
        APPEND(explanation->rules, explanation->rule_count, applied);
}

static void add_rule(const struct limiter *limiter, struct explanation *explanation,
                     const struct xl_rule *rule, const struct rule *written)
{
    const struct client *client = explanation->client;
    const struct policy *policy = explanation->snapshot->written;
    struct applied applied = {
        .rule = rule,
        .written = written,
        .has_budget = rule->per_total || !rule_keeps_budget(rule),
    };

    if (!client_is_address(client) && rule->per_key &&
        (rule->per_key == XL_BY_SUBJECT) == !client->keys.count) {
        const bool by_key = rule->per_key == XL_BY_KEY;
        const struct digests *digests = by_key ? &client->keys : &client->customers;

        for (size_t i = 0; i < digests->count; i++) {
            const struct client one = {.keys = {&digests->items[i], 1}};

            applied.cover = client_in_rule(by_key ? &one : client, policy, written);
            applied.has_budget = applied.has_subject = true;
            applied.subject = client_budget(client, policy, rule, digests->items[i]);
            if (applied.cover)
                add_applied(limiter, explanation, applied);
        }
        return;
    }
    applied.cover = written ? client_in_rule(client, policy, written) : COVERS_ALL;
    if (client_is_address(client) && !rule->per_destination &&
        client->prefix.length >= subject_key_length(rule, subject_of_prefix(client->prefix))) {
        applied.has_budget = applied.has_subject = true;
        applied.subject = subject_under(rule, client->prefix, NULL);
    }
    applied.subject.has_amount = rule->varies;
    applied.subject.amount = rule->varies ? rule->limit.amount : 0;
    if (applied.cover)
        add_applied(limiter, explanation, applied);
}

static void find_rules(const struct limiter *limiter, struct explanation *explanation)
{
    const struct snapshot *snapshot = explanation->snapshot;

    for (size_t i = 0; i < snapshot->compiled->rule_count; i++)
        if (!rule_has_ended(&snapshot->written->rules[i]))
            add_rule(limiter, explanation, rule_written_at(snapshot->compiled, i),
                     &snapshot->written->rules[i]);
    if (!snapshot->generation || !client_is_address(explanation->client))
        return;
    for (size_t guard = XL_RULE_CONTROL; guard <= XL_RULE_FRAGMENTS; guard++)
        add_rule(limiter, explanation, &snapshot->compiled->rules[guard], NULL);
}

/* Each question that fails takes a second, so the first is the last. */
static void ask_redis(const struct limiter *limiter, struct explanation *explanation)
{
    bool answers = true;

    for (size_t i = 0; i < explanation->rule_count; i++) {
        struct applied *applied = &explanation->rules[i];

        if (applied->rule->sharing != XL_SHARED_STRICT || !applied->has_budget ||
            is_closed(applied))
            continue;
        answers =
            answers && inquiry_ask(limiter, applied->rule, applied->subject, &applied->budget);
        applied->is_own_share = !answers;
    }
}

static enum result find_counters(const struct limiter *limiter, struct explanation *explanation)
{
    CLEANUP(source_counts_free) struct source_counts counts = {0};

    if (explanation->rule_count)
        TRY(source_counts_read(limiter, &counts));
    if (!counts.count)
        return RESULT_OK;
    for (size_t i = 0; i < explanation->rule_count; i++) {
        struct applied *applied = &explanation->rules[i];
        const struct source_count wanted = {applied->subject, applied->rule->id, {0}};
        const struct source_count *found =
            bsearch(&wanted, counts.items, counts.count, sizeof(wanted), source_count_compare);

        if (found && applied->has_subject)
            applied->counters = found->counters;
    }
    return RESULT_OK;
}

static void find_events(const struct limiter *limiter, struct explanation *explanation)
{
    const uint64_t end = event_count(limiter);
    struct xl_event event;

    for (uint64_t number = end;
         number > xl_excess(end, XL_EVENTS) && explanation->event_count < EXPLAINED_EVENTS;
         number--)
        if (event_read(limiter, number - 1, &event) == EVENT_READ && event.has_address &&
            !event.is_destination && client_in_subject(explanation->client, event_subject(&event)))
            explanation->events[explanation->event_count++] = event;
}

static void count_if_held(const struct holding *holding, void *state)
{
    struct explanation *explanation = state;

    explanation->open += holding->is_first &&
                         client_in_subject(explanation->client, subject_of_prefix(holding->source));
}

static enum cover cover_of_lists(const struct explanation *explanation, enum list_kind kind)
{
    enum cover cover = COVERS_NONE;

    for (size_t i = 0; i < explanation->list_count; i++)
        if (explanation->lists[i].kind == kind)
            cover = xl_max(cover, explanation->lists[i].cover);
    return cover;
}

/* Of the bans on the whole client: the widest, then the longest. */
static const struct ban *worst_ban(const struct explanation *explanation)
{
    const struct ban *worst = NULL;

    for (size_t i = 0; i < explanation->ban_count; i++) {
        const struct ban *ban = &explanation->bans[i].ban;

        if (explanation->bans[i].cover == COVERS_ALL &&
            (!worst || ban->covers_all > worst->covers_all ||
             (ban->covers_all == worst->covers_all && ban->end_ms > worst->end_ms)))
            worst = ban;
    }
    return worst;
}

/* A limit of 0 is a closed door: it counts only if the client has knocked, and then least. */
static uint64_t severity(const struct applied *applied)
{
    if (applied->rule->action == XL_OBSERVE || !applied->budget.wait_ms)
        return 0;
    if (is_closed(applied))
        return applied->counters.dropped || applied->counters.observed;
    return xl_max(1 + applied->budget.wait_ms, applied->budget.wait_ms);
}

static const struct applied *worst_rule(const struct explanation *explanation)
{
    const struct applied *worst = NULL;

    for (size_t i = 0; i < explanation->rule_count; i++)
        if (severity(&explanation->rules[i]) > (worst ? severity(worst) : 0))
            worst = &explanation->rules[i];
    return worst;
}

static enum standing find_standing(struct explanation *explanation)
{
    const enum cover allowed = cover_of_lists(explanation, LIST_ALLOW);
    const enum cover denied = cover_of_lists(explanation, LIST_DENY);

    if (allowed)
        return allowed == COVERS_ALL ? STANDING_ALLOWED : STANDING_MIXED;
    if (denied == COVERS_ALL)
        return STANDING_DENIED;
    explanation->cause_ban = worst_ban(explanation);
    if (explanation->cause_ban)
        return STANDING_BANNED;
    explanation->cause_rule = worst_rule(explanation);
    if (explanation->cause_rule)
        return STANDING_LIMITED;
    if (denied || explanation->ban_count)
        return STANDING_MIXED;
    for (size_t i = 0; i < explanation->rule_count; i++)
        if (!explanation->rules[i].has_budget && !explanation->rules[i].rule->per_destination &&
            client_is_address(explanation->client))
            return STANDING_MIXED;
    return STANDING_CLEAR;
}

enum result explanation_gather(const struct limiter *limiter, const struct snapshot *snapshot,
                               const struct client *client, struct explanation *explanation)
{
    *explanation = (struct explanation){
        .snapshot = snapshot,
        .client = client,
        .now_ms = limiter_now_ms(limiter),
    };
    TRY(open_review(limiter, snapshot->compiled));
    if (client_is_address(client))
        open_holdings_visit(limiter, snapshot->compiled, count_if_held, explanation);
    find_rules(limiter, explanation);
    ask_redis(limiter, explanation);
    TRY(find_bans(limiter, explanation));
    TRY(find_counters(limiter, explanation));
    find_lists(explanation);
    find_allows(explanation);
    find_events(limiter, explanation);
    droppers_read(limiter, snapshot->compiled, &explanation->droppers);
    explanation->standing = find_standing(explanation);
    return RESULT_OK;
}

void explanation_free(struct explanation *explanation)
{
    free(explanation->lists);
    free(explanation->bans);
    free(explanation->rules);
    *explanation = (struct explanation){0};
}

const char *explanation_subject(const struct explanation *explanation, struct subject subject,
                                char text[SUBJECT_TEXT_SIZE])
{
    const struct digests *keys = &explanation->client->keys;
    const bool is_one_of_many = keys->count > 1 && digests_hold(keys, subject.address);

    if (subject.kind == XL_KEY_API && !keys->count)
        return memcpy(text, explanation->client->name, SUBJECT_TEXT_SIZE);
    return subject_format(subject, is_one_of_many ? NULL : explanation->snapshot->written, text);
}

uint64_t explanation_ban_left_ms(const struct explanation *explanation, const struct ban *ban)
{
    return ban->end_ms == XL_FOREVER ? XL_FOREVER : xl_excess(ban->end_ms, explanation->now_ms);
}
