/* An explanation for people. */
#include "policy/grammar/print.h"
#include "policy/model/lists.h"
#include "report/event.h"
#include "report/explanation.h"
#include "report/figures.h"
#include "report/flood.h"
#include "report/table.h"
#include "util/memory.h"

/* "forever", or "for another 59m". */
static char *ban_term(const struct explanation *explanation, const struct ban *ban)
{
    return format_text("%s%s", ban->end_ms == XL_FOREVER ? "" : "for another ",
                       span_text(explanation_ban_left_ms(explanation, ban)).text);
}

static void print_banned(const struct explanation *explanation, FILE *out)
{
    const struct ban *ban = explanation->cause_ban;
    AUTO_FREE char *term = ban_term(explanation, ban);

    if (ban->covers_all)
        fprintf(out, "is banned %s.\n", term);
    else
        fprintf(out, "is banned %s from what rule %s matches.\n", term, ban->rule->name);
}

static void print_limited(const struct applied *cause, FILE *out)
{
    const char *kind = cause->written ? "rule " : "";

    if (is_closed(cause))
        fprintf(out, "is refused by %s%s, whose limit is 0.\n", kind, cause->rule->name);
    else if (cause->rule->unit == XL_OPEN)
        fprintf(out, "has no room under rule %s until a connection closes.\n", cause->rule->name);
    else
        fprintf(out, "has no room under %s%s; room returns in %s.\n", kind, cause->rule->name,
                span_text(cause->budget.wait_ms).text);
}

/* The last time that the log has of the client being refused or banned, or NULL. */
static const struct xl_event *last_setback(const struct explanation *explanation)
{
    for (size_t i = 0; i < explanation->event_count; i++)
        if (explanation->events[i].kind == XL_EVENT_REFUSAL ||
            explanation->events[i].kind == XL_EVENT_BAN)
            return &explanation->events[i];
    return NULL;
}

static void print_clear(const struct explanation *explanation, FILE *out)
{
    for (size_t i = 0; i < explanation->rule_count; i++) {
        const struct applied *applied = &explanation->rules[i];

        if (is_closed(applied) && applied->rule->action != XL_OBSERVE) {
            fprintf(out, "is held back only from what rule %s matches, whose limit is 0.\n",
                    applied->rule->name);
            return;
        }
    }

    const struct xl_event *setback = last_setback(explanation);

    fprintf(out, "is not held back%s", explanation->client->keys.count ? " by key" : "");
    if (setback)
        fprintf(out, " now, but was at %s.\n", utc_text(setback->utc_ms).text);
    else
        fputs(explanation->rule_count ? ".\n" : ": no rule applies.\n", out);
}

static void print_standing(const struct explanation *explanation, FILE *out)
{
    fprintf(out, "%s ", explanation->client->name);
    switch (explanation->standing) {
    case STANDING_ALLOWED:
        fputs("is allowed: no deny, ban or rule touches it.\n", out);
        break;
    case STANDING_DENIED:
        fputs("is denied.\n", out);
        break;
    case STANDING_BANNED:
        print_banned(explanation, out);
        break;
    case STANDING_LIMITED:
        print_limited(explanation->cause_rule, out);
        break;
    case STANDING_MIXED:
        fprintf(out, "is not treated as one; ask about one %s for the whole answer.\n",
                explanation->client->keys.count ? "key" : "address");
        break;
    case STANDING_CLEAR:
        print_clear(explanation, out);
        break;
    }
    if (explanation->allow_count && explanation->standing != STANDING_ALLOWED)
        fputs("What an allow below matches passes in any case.\n", out);
    if (dropping_any(&explanation->droppers) && explanation->standing >= STANDING_MIXED)
        fputs("A guard or a total is dropping now, and may drop some of its traffic.\n", out);
    if (explanation->snapshot->compiled->observe)
        fputs("The policy only observes, so nothing is dropped.\n", out);
}

static void add_list(struct table *table, const struct listed *listed)
{
    char entry[RANGE_TEXT_SIZE];

    table_cell(table, "%s%s%s", list_kind_name(listed->kind), *listed->tier ? " " : "",
               listed->tier);
    if (listed->entry)
        table_cell(table, "%s, %s%s%s", range_format(*listed->entry, entry),
                   listed->path ? "from " : "in the policy", listed->path ? listed->path : "",
                   listed->cover == COVERS_PART ? " (only a part)" : "");
    else
        table_cell(table, "by %s, from %s", listed->cover == COVERS_PART ? "some keys" : "key",
                   listed->path);
}

static void add_allow(struct table *table, const struct allowed *allowed)
{
    AUTO_FREE char *words = allow_scope_words(allowed->allow);

    table_cell(table, "allow");
    table_cell(table, "only%s%s", words,
               allowed->cover == COVERS_PART ? " (from some addresses)" : "");
}

static void add_ban(struct table *table, const struct explanation *explanation,
                    const struct ban *ban)
{
    AUTO_FREE char *term = ban_term(explanation, ban);
    char text[SUBJECT_TEXT_SIZE];

    table_cell(table, "ban");
    table_cell(table, "%s %s, by %s%s%s%s", explanation_subject(explanation, ban->subject, text),
               term, ban->rule ? "rule " : "hand", ban->rule ? ban->rule->name : "",
               *ban->reason ? ": " : "", ban->reason);
    table_cell(table, "%s", "");
    table_cell(table, "covers %s%s, since %s",
               ban->covers_all ? "everything" : "what the rule matches",
               ban->shared ? " on every server" : "", utc_text(ban->start_utc_ms).text);
    if (ban->covers_all && ban->rule && ban->rule->unit == XL_REQUESTS &&
        ban->subject.kind != XL_KEY_API) {
        table_cell(table, "%s", "");
        table_cell(table, "spares listed keys under other rules, and packets if such a key came "
                          "from here within a day");
    }
}

static void add_budget(struct table *table, const struct explanation *explanation,
                       const struct applied *applied)
{
    const struct xl_rule *rule = applied->rule;
    const struct budget *budget = &applied->budget;
    char text[SUBJECT_TEXT_SIZE];

    if (!applied->has_budget && rule->per_key == XL_BY_SUBJECT) {
        table_cell(table, "counted by subject; ask about one for its budget");
        return;
    }
    if (!applied->has_budget) {
        table_cell(table, rule->per_destination
                              ? "counted by destination, with all other sources; see 'top'"
                              : "counted by address; ask about one for its budget");
        return;
    }
    if (is_closed(applied)) {
        table_cell(table, "never has room");
        return;
    }

    const char *holder =
        rule->per_total ? "the total" : explanation_subject(explanation, applied->subject, text);

    if (rule->unit == XL_OPEN) {
        table_cell(table, "%s has %s of %s open", holder, count_text(applied->open).text,
                   count_text(rule->limit.amount).text);
        return;
    }
    table_cell(table, "%s has %s of %s%s left%s%s%s%s", holder, count_text(budget->remaining).text,
               count_text(budget->capacity + budget->credit).text,
               rule->unit == XL_BYTES ? " bytes" : "", budget->wait_ms ? "; room in " : "",
               budget->wait_ms ? span_text(budget->wait_ms).text : "",
               budget->whole_in_ms ? "; all back in " : "",
               budget->whole_in_ms ? span_text(budget->whole_in_ms).text : "");
    if (applied->is_own_share) {
        table_cell(table, "%s", "");
        table_cell(table,
                   "that counts only what this server admitted, as Redis could not be asked");
    }
    if (budget->amount != rule->limit.amount) {
        table_cell(table, "%s", "");
        table_cell(table, "its own amount is %s, from its key file",
                   count_text(budget->amount).text);
    }
    if (budget->credit) {
        table_cell(table, "%s", "");
        table_cell(table, "%s of that is credit", count_text(budget->credit).text);
    }
}

static void add_rule(struct table *table, const struct explanation *explanation,
                     const struct applied *applied)
{
    const struct xl_source_counters *counters = &applied->counters;

    if (applied == explanation->rules || applied[-1].rule != applied->rule) {
        AUTO_FREE char *words = applied->written ? rule_words(applied->written) : NULL;

        table_cell(table, "rule");
        table_cell(table, "%s%s%s%s", applied->rule->name, words ? " " : "", words ? words : "",
                   applied->cover == COVERS_PART ? " (from some addresses)" : "");
        if (applied->rule->verified) {
            table_cell(table, "%s", "");
            table_cell(table, "verified: SYNs that complete no handshake get half of the budget");
        }
    }
    table_cell(table, "%s", "");
    add_budget(table, explanation, applied);
    if (!counters->passed && !counters->dropped && !counters->observed)
        return;
    table_cell(table, "%s", "");

    AUTO_FREE char *dropped = format_text(", %s dropped", count_text(counters->dropped).text);
    AUTO_FREE char *observed = format_text(", %s observed", count_text(counters->observed).text);

    table_cell(table, "%s passed%s%s; last seen %s ago", count_text(counters->passed).text,
               counts_drops(applied) ? dropped : "", counters->observed ? observed : "",
               span_text(xl_excess(explanation->now_ms, counters->seen_ms)).text);
}

static void add_other_rules(struct table *table, const struct explanation *explanation)
{
    const struct policy *policy = explanation->snapshot->written;
    AUTO_FREE char *names = NULL;
    size_t size = 0, next = 0;
    FILE *out = memory_stream(&names, &size);
    const char *comma = "";

    for (const struct rule *rule = policy->rules; rule < policy->rules + policy->rule_count;
         rule++) {
        const size_t first = next;

        while (next < explanation->rule_count && explanation->rules[next].written == rule)
            next++;
        if (next == first && !rule_has_ended(rule) &&
            (client_is_address(explanation->client) || rule->unit == XL_REQUESTS)) {
            fprintf(out, "%s%s", comma, rule->name);
            comma = ", ";
        }
    }
    fclose(out);
    if (size) {
        table_cell(table, "not under");
        table_cell(table, "%s", names);
    }
}

void explanation_print(const struct explanation *explanation, FILE *out)
{
    CLEANUP(table_free) struct table table = {.alignment = "ll"};

    print_standing(explanation, out);
    for (size_t i = 0; i < explanation->list_count; i++)
        add_list(&table, &explanation->lists[i]);
    for (size_t i = 0; i < explanation->allow_count; i++)
        add_allow(&table, &explanation->allows[i]);
    for (size_t i = 0; i < explanation->ban_count; i++)
        add_ban(&table, explanation, &explanation->bans[i].ban);
    if (explanation->open) {
        table_cell(&table, "open");
        table_cell(&table, "%s TCP connection%s", count_text(explanation->open).text,
                   explanation->open > 1 ? "s" : "");
    }
    for (size_t i = 0; i < explanation->rule_count; i++)
        add_rule(&table, explanation, &explanation->rules[i]);
    add_other_rules(&table, explanation);
    dropping_add_rows(&explanation->droppers, &table);
    for (size_t i = explanation->event_count; i-- > 0;) {
        const struct xl_event *event = &explanation->events[i];
        AUTO_FREE char *text = event_describe(event, explanation->snapshot->written);

        table_cell(&table, "%s", i + 1 == explanation->event_count ? "events" : "");
        table_cell(&table, "%s  %s", utc_text(event->utc_ms).text, text);
    }
    if (table.count)
        fputc('\n', out);
    table_print(&table, out);
}
