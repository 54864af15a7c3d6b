#include "suggest/advice.h"

#include <math.h>
#include <string.h>

#include "traffic/history.h"

/* Packets a second. Less than the first harms no host, and the second is no flood by itself. */
enum {
    LEAST_FLOOD = 500,
    LEAST_FLOOD_UNCOMPARED = 5000,
};

enum {
    LEAST_RECORDED_PACKETS = 100
};

/* Of all that gets in: less than this is no more than calm traffic varies by. */
#define LEAST_FLOOD_SHARE 0.25

static bool may_be_flood(const struct evidence *evidence, const struct advice *advice)
{
    if (evidence->threshold > 0)
        return advice->rate > evidence->threshold;
    if (!evidence->is_live)
        return evidence->flood.count >= LEAST_RECORDED_PACKETS;
    return advice->rate >= (advice->knows_calm ? fmax(LEAST_FLOOD, 1.25 * advice->calm_rate)
                                               : LEAST_FLOOD_UNCOMPARED);
}

enum result advice_make(const struct evidence *evidence, struct sandbox *sandbox,
                        struct advice *advice)
{
    double answered = 0;

    advice->knows_calm = evidence_calm_samples(evidence) >= LEAST_CALM_SAMPLES;
    advice->rate = observations_rate(&evidence->flood);
    advice->calm_rate = observations_rate(&evidence->calm);
    if (!may_be_flood(evidence, advice))
        return RESULT_OK;
    vectors_answer(evidence, advice);
    for (size_t i = 0; i < advice->count; i++)
        answered += advice->statements[i].rate;
    if (answered < LEAST_FLOOD_SHARE * advice->rate) {
        advice->count = 0;
        if (advice->defers_to_total ||
            (advice->finding == FOUND_NO_FLOOD && evidence->is_live &&
             advice->rate > 4 * advice->calm_rate * evidence->peak_factor))
            advice->finding = FOUND_FLOOD;
        return RESULT_OK;
    }
    advice->finding = FOUND_FLOOD;
    return advice_try(evidence, sandbox, advice);
}

static bool name_is_taken(const struct advice *advice, const char *name)
{
    for (size_t i = 0; i < advice->count; i++)
        if (!strcmp(advice->statements[i].rule.name, name))
            return true;
    return false;
}

void advice_name_rule(const struct advice *advice, const char *stem, struct rule *rule)
{
    snprintf(rule->name, sizeof(rule->name), "auto-%s", stem);
    for (unsigned number = 2; name_is_taken(advice, rule->name); number++)
        snprintf(rule->name, sizeof(rule->name), "auto-%.16s-%u", stem, number);
}

void advice_free(struct advice *advice)
{
    arena_free(&advice->arena);
}

size_t advice_safe_statements(const struct advice *advice)
{
    size_t count = 0;

    for (size_t i = 0; i < advice->count; i++)
        count += !advice->statements[i].is_unsafe;
    return count;
}
