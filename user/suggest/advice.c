#include "suggest/advice.h"

#include <math.h>

#include "policy/grammar/print.h"
#include "report/figures.h"
#include "report/json.h"
#include "traffic/history.h"
#include "util/memory.h"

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

static const struct {
    const char *name;
    const char *reason;
} remedies[] = {
    [REMEDY_DROP] = {"drop", "Calm traffic has none of it."},
    [REMEDY_CAP] = {"cap", "Calm traffic has next to none of it; regulars go first."},
    [REMEDY_PER_SOURCE] = {"per source", "Its sources send far more than any calm one."},
    [REMEDY_CHALLENGE] = {"challenge", "Real clients get in by answering a challenge."},
    [REMEDY_CEILING] = {"ceiling",
                        "Nothing separates it from calm traffic, so this is only a ceiling; "
                        "regulars go first."},
    [REMEDY_OPEN] = {"open", "Their sources each hold more than a browser."},
};

/* To three digits, as it is an estimate. */
static struct figure rate_text(double rate)
{
    const double unit = pow(10, fmax(floor(log10(fmax(rate, 1))) - 2, 0));

    return count_text(llround(round(rate / unit) * unit));
}

static void print_finding(const struct advice *advice, const struct evidence *evidence, FILE *out)
{
    static const char *const findings[] = {
        [FOUND_NO_FLOOD] = "No flood",
        [FOUND_GRADUAL_RISE] = "No flood, as it looks like calm traffic and has grown slowly",
        [FOUND_FLOOD] = "Flood",
    };

    if (advice->finding == FOUND_HOARDING) {
        fputs("# Flood of open connections.\n", out);
        return;
    }
    fprintf(out, "# %s: %s unsolicited packets a second get in", findings[advice->finding],
            rate_text(advice->rate).text);
    if (advice->knows_calm)
        fprintf(out, ", and %s in calm", rate_text(advice->calm_rate).text);
    fputs(".\n", out);
    if (advice->finding != FOUND_FLOOD) {
        if (evidence->has_crowd || evidence->transfers.count)
            fputs("# Real connections and transfers do not count, however many.\n", out);
        return;
    }
    if (evidence->ended_ms_ago >= 1000)
        fprintf(out, "# It paused or ended %s ago.\n", span_text(evidence->ended_ms_ago).text);
    if (!advice->knows_calm)
        fprintf(out,
                "# There is too little calm traffic to judge by: %zu samples, of %d needed.\n"
                "# So there is only a ceiling on offer. Set it to what this host can take.\n",
                evidence_calm_samples(evidence), LEAST_CALM_SAMPLES);
}

static void print_shares(const struct advice *advice, const char *lead, double flood_share,
                         double calm_share, FILE *out)
{
    fprintf(out, "# %s %.1f%% of the flood and ", lead, floor(1000 * flood_share) / 10);
    if (advice->knows_calm)
        fprintf(out, "%.2f%% of calm traffic.\n", 100 * calm_share);
    else
        fputs("an unknown share of calm traffic.\n", out);
}

static void print_flood(const struct advice *advice, const struct statement *statement, FILE *out)
{
    fprintf(out, "\n# %s, %s a second.", statement->title, rate_text(statement->rate).text);
    if (advice->knows_calm || statement->remedy != REMEDY_CEILING)
        fprintf(out, "%s%s", statement->remedy == REMEDY_CEILING ? "\n# " : " ",
                remedies[statement->remedy].reason);
    fputc('\n', out);
    if (statement->rule.action == XL_TRUNCATE)
        fputs("# A query that it refuses is told to come over TCP, and is not lost.\n", out);
    print_shares(advice, statement->is_unsafe ? "Not safe: it would drop" : "Drops",
                 statement->flood_share, statement->calm_share, out);
}

static void print_hoarding(const struct statement *statement, FILE *out)
{
    fprintf(out, "\n# %s: %s. %s\n", statement->title, count_text(statement->connections).text,
            remedies[statement->remedy].reason);
    if (statement->is_unsafe)
        fputs("# Not safe: they may be proxies or offices. Look at 'xdplimit top' first.\n", out);
    else
        fprintf(out, "# Bans the %zu source%s with %.1f%% of those, as they leave them unused.\n",
                statement->culprit_count, plural(statement->culprit_count),
                100 * statement->flood_share);
}

void advice_print(const struct advice *advice, const struct evidence *evidence, FILE *out)
{
    print_finding(advice, evidence, out);
    for (const struct statement *statement = advice->statements;
         statement < advice->statements + advice->count; statement++) {
        if (statement->remedy == REMEDY_OPEN)
            print_hoarding(statement, out);
        else
            print_flood(advice, statement, out);
        rule_print(&statement->rule, statement->is_unsafe ? "# " : "", out);
    }
    if (advice->finding == FOUND_FLOOD && advice_safe_statements(advice) > 1) {
        fputc('\n', out);
        print_shares(advice, "Together they drop", advice->flood_share, advice->calm_share, out);
    }
    if (advice->defers_to_total)
        fputs("\n# What looks like calm traffic gets no ceiling, as the policy's own total allows "
              "it.\n# Lower that total if this host cannot take so much.\n",
              out);
    else if (advice->finding == FOUND_FLOOD && !advice_safe_statements(advice))
        fputs("\n# No safe rule was found. See what it is with 'xdplimit top --by proto,port'.\n",
              out);
}

static json_t *share_json(const struct advice *advice, double calm_share)
{
    return advice->knows_calm ? json_real(calm_share) : json_null();
}

void advice_print_json(const struct advice *advice, const struct evidence *evidence,
                       bool is_applied)
{
    json_t *statements = json_array();

    for (const struct statement *statement = advice->statements;
         statement < advice->statements + advice->count; statement++) {
        AUTO_FREE char *words = rule_words(&statement->rule);

        json_array_append_new(
            statements,
            json_pack("{ss ss+++ ss ss sI sI sf so sb}", "name", statement->rule.name, "statement",
                      "limit ", statement->rule.name, " ", words, "vector", statement->title,
                      "remedy", remedies[statement->remedy].name, "rate",
                      (json_int_t)statement->rate, "connections",
                      (json_int_t)statement->connections, "flood_share", statement->flood_share,
                      "calm_share", share_json(advice, statement->calm_share), "safe",
                      !statement->is_unsafe));
    }
    json_print(json_pack("{sb sb sI sI sI sf so so}", "flood", advice_finds_attack(advice),
                         "applied", is_applied, "rate", (json_int_t)advice->rate, "calm_rate",
                         (json_int_t)advice->calm_rate, "calm_samples",
                         (json_int_t)evidence_calm_samples(evidence), "flood_share",
                         advice->flood_share, "calm_share", share_json(advice, advice->calm_share),
                         "statements", statements));
}
