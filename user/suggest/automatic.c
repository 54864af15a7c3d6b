/* Putting advice in force, as automatic rules. */
#include <errno.h>
#include <netinet/in.h>
#include <string.h>

#include "host/connections.h"
#include "kernel/load/snapshot.h"
#include "kernel/state/bans.h"
#include "kernel/state/imports.h"
#include "kernel/state/known.h"
#include "policy/grammar/print.h"
#include "policy/grammar/rule.h"
#include "suggest/advice.h"
#include "util/memory.h"
#include "util/text.h"

enum {
    MOST_AUTOMATIC_RULES = 8
};

static bool counts_the_same(const struct rule *a, const struct rule *b)
{
    /* Whom a cap spares changes from round to round. It has one port. */
    if (a->unit == XL_OPEN && b->unit == XL_OPEN && a->port.count && b->port.count)
        return a->port.ranges->first == b->port.ranges->first;

    AUTO_FREE char *a_words = rule_match_words(a);
    AUTO_FREE char *b_words = rule_match_words(b);

    return !strcmp(a_words, b_words) && a->unit == b->unit && a->per_total == b->per_total &&
           !memcmp(a->key_length, b->key_length, sizeof(a->key_length));
}

/* NULL if it is to be added. Rules that were added a moment ago have no end yet, and stay. */
static struct rule *rule_to_replace(struct policy *policy, const struct rule *wanted)
{
    struct rule *first_to_end = NULL;
    size_t count = 0;

    for (struct rule *rule = policy->rules; rule < policy->rules + policy->rule_count; rule++) {
        if (!rule->automatic)
            continue;
        if (counts_the_same(rule, wanted))
            return rule;
        if (rule->end_ms && (!first_to_end || rule->end_ms < first_to_end->end_ms))
            first_to_end = rule;
        count++;
    }
    return count >= MOST_AUTOMATIC_RULES || policy->rule_count + policy->allow_count == XL_MAX_RULES
               ? first_to_end
               : NULL;
}

static enum result add_rule(struct policy *policy, struct rule wanted, uint64_t duration_ms)
{
    CLEANUP(words_free) struct words words = {0};
    char name[XL_NAME_SIZE];
    struct rule made;

    wanted.automatic = true;
    wanted.also = false;

    struct rule *old = rule_to_replace(policy, &wanted);
    const bool renews = old && counts_the_same(old, &wanted);

    /* `defend` renews it in place. */
    if (renews && wanted.unit != XL_OPEN && old->rate.amount == wanted.rate.amount &&
        old->duration_ms > duration_ms * 3 / 4)
        return RESULT_OK;
    if (!old && policy->rule_count + policy->allow_count == XL_MAX_RULES)
        return FAIL("no room for the rule '%s', as a policy holds %d; remove or merge some",
                    wanted.name, XL_MAX_RULES);
    text_copy(name, sizeof(name), renews ? old->name : wanted.name);
    for (unsigned number = 2; !renews && policy_rule(policy, name); number++)
        snprintf(name, sizeof(name), "%.20s-%u", wanted.name, number);
    wanted.duration_ms = xl_max(duration_ms, renews ? old->duration_ms : 0);

    AUTO_FREE char *text = rule_words(&wanted);

    words_append(&words, name);
    TRY(words_split(&words, text));
    TRY(rule_parse(&words, &made));
    if (old)
        rule_free(old);
    *(old ? old : &policy->rules[policy->rule_count++]) = made;
    return RESULT_OK;
}

enum result automatic_rules_add(struct policy *policy, const struct advice *advice,
                                uint64_t duration_ms)
{
    for (size_t i = 0; i < advice->count; i++)
        if (!advice->statements[i].is_unsafe)
            TRY(add_rule(policy, advice->statements[i].rule, duration_ms));
    return RESULT_OK;
}

void automatic_add_regulars(const struct limiter *limiter, const struct evidence *evidence)
{
    const struct observations *const calm[] = {&evidence->calm, &evidence->expected};

    for (size_t i = 0; i < ARRAY_SIZE(calm); i++)
        for (size_t j = 0; j < calm[i]->count; j++)
            if (!(calm[i]->items[j].sample.marks & XL_SAMPLE_REPLY))
                regular_add(limiter, calm[i]->items[j].fields.source);
    for (size_t i = 0; i < evidence->lifelines.lifeline_count; i++)
        if (!evidence->lifelines.lifelines[i].is_own)
            regular_add(limiter, evidence->lifelines.lifelines[i].address);
}

struct eviction {
    const struct limiter *limiter;
    const struct xl_policy *compiled;
    const struct xl_rule *rule;
    uint16_t port;
    enum result result;
};

static void close_if_banned(const struct connection *connection, void *state)
{
    struct eviction *eviction = state;
    const struct prefix peer = {connection->remote.address, connection->family,
                                family_bits(connection->family)};
    const struct subject source =
        subject_under(eviction->rule, compiled_untranslate(eviction->compiled, peer), NULL);

    if (connection->protocol != IPPROTO_TCP || connection->local.port != eviction->port ||
        !rule_ban_end(eviction->limiter, eviction->rule, source, limiter_now_ms(eviction->limiter)))
        return;
    errno = socket_destroy(connection);
    if (errno && errno != ENOENT)
        eviction->result = FAIL("cannot close the sockets of a banned source: %m");
}

static enum result ban_culprits(const struct limiter *limiter, const struct snapshot *snapshot,
                                const struct xl_rule *rule, const struct statement *statement)
{
    struct eviction eviction = {limiter, snapshot->compiled, rule,
                                statement->rule.port.ranges->first, RESULT_OK};
    AUTO_CLOSE int importer = -1;

    TRY(importer_load(limiter, &importer));
    for (size_t i = 0; i < statement->culprit_count; i++) {
        struct xl_import ban =
            import_of(XL_IMPORT_BAN, snapshot->generation, rule - snapshot->compiled->rules,
                      subject_under(rule, statement->culprits[i], NULL));

        ban.ban_end_ms = limiter_now_ms(limiter) + rule->ban_ms;
        ban.ban_start_utc_ms = limiter_utc_ms(limiter);
        TRY(import_run(limiter, importer, &ban));
    }
    if (!snapshot->compiled->observe)
        socket_connections_visit(close_if_banned, &eviction);
    return eviction.result;
}

enum result automatic_evict_culprits(const struct limiter *limiter, const struct advice *advice)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};

    TRY(snapshot_take(limiter, SNAPSHOT_OUTLINE, &snapshot));
    for (uint64_t left = snapshot.compiled->automatic & snapshot.compiled->open; left;
         left &= left - 1) {
        const struct xl_rule *rule = &snapshot.compiled->rules[__builtin_ctzll(left)];

        for (const struct statement *statement = advice->statements;
             statement < advice->statements + advice->count; statement++)
            if (!statement->is_unsafe &&
                counts_the_same(&snapshot.written->rules[rule->position], &statement->rule))
                TRY(ban_culprits(limiter, &snapshot, rule, statement));
    }
    return RESULT_OK;
}
