#include "serve/defence.h"

#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "kernel/state/bans.h"
#include "kernel/state/counters.h"
#include "kernel/state/samples.h"
#include "util/memory.h"
#include "util/uptime.h"

enum {
    LOOK_MS = 200,
    SPAN_MS = 500,
    LOOKS_BEFORE_ROUND = 5, /* so that a burst is no flood, and there are samples to go by */
    RETRY_MS = 10000,
    RENEWAL_MS = 1000,    /* a rule ends 30 s after its flood does, or the daemon */
    RENEWING_SHARE = 100, /* a rule stays while it drops the rate over this */
};

static double amount_in(struct defence defence, uint64_t span_ms)
{
    return (double)defence.rate.amount * (double)span_ms / (double)defence.rate.period_ms;
}

static uint64_t amount_getting_in(const struct limiter *limiter, struct defence defence)
{
    CLEANUP(samples_free) struct samples samples = samples_recent(limiter, SPAN_MS);
    uint64_t amount = 0;

    for (const struct xl_sample *each = samples.items; each < samples.items + samples.count; each++)
        if (each->reason == XL_PASSED && !sample_is_expected(each))
            amount += sample_weight(each) * (defence.unit == XL_BYTES ? each->length : 1);
    return amount;
}

/* What a round has found to be a crowd or a transfer is not looked at again at once, unless it
 * grows. */
static bool calls_for_round(const struct defender *defender, const struct view *view,
                            uint64_t amount)
{
    const struct last_round *last = &defender->last;

    return (double)amount > amount_in(view->snapshot.written->defence, SPAN_MS) &&
           (last->generation != view->snapshot.generation || amount > last->amount * 3 / 2 ||
            uptime_ms() >= last->at_ms + RETRY_MS);
}

/* Only a round can tell who holds them, so one starts each time that they have grown by a quarter.
 */
static bool connections_have_grown(struct last_round *last, const struct view *view)
{
    bool has_grown = false;

    for (enum connection_table table = 0; table < CONNECTION_TABLES; table++) {
        const uint64_t count = connection_count(table);
        uint64_t *fewest = &last->connections[table];

        *fewest = last->generation == view->snapshot.generation ? xl_min(*fewest, count) : 0;
        has_grown |= count >= LEAST_HOARD && count > *fewest + *fewest / 4;
    }
    return has_grown;
}

static void start_round(struct defender *defender, const char *pin_dir)
{
    char defend[] = "--" DEFENCE_OPTION;
    char *const arguments[] = {"xdplimit", "suggest", defend, "--pin-dir", (char *)pin_dir, NULL};
    const int fault =
        posix_spawn(&defender->round, "/proc/self/exe", NULL, NULL, arguments, environ);

    if (fault) {
        warning("cannot look for a rule against the flood: %s", strerror(fault));
        defender->round = 0;
    }
}

/* A real client that runs into a cap must not keep it up once the hoarders' bans are over. */
static bool is_needed(const struct view *view, const struct xl_rule *rule, double refused,
                      double least)
{
    if (rule->unit != XL_OPEN)
        return refused > least;
    return refused > 0 && rule_ban_count(view->limiter, view->snapshot.compiled, rule);
}

/* Without the lock, and with no new policy: the end is one word, which the programs read. */
static void renew_rules(struct defender *defender, const struct view *view)
{
    const struct defence defence = view->snapshot.written->defence;
    const struct xl_policy *compiled = view->snapshot.compiled;
    const uint64_t now_ms = limiter_now_ms(view->limiter);
    const double least = amount_in(defence, now_ms - defender->renewed_ms) / RENEWING_SHARE;

    defender->renewed_ms = now_ms;
    for (uint64_t left = compiled->automatic; left; left &= left - 1) {
        const struct xl_rule *rule = &compiled->rules[__builtin_ctzll(left)];
        struct watched_rule *watched = &defender->rules[rule->slot];
        struct xl_rule_counters counters;

        if (rule_counters_read(view->limiter, rule, &counters) != RESULT_OK)
            continue;

        const uint64_t refused = defence.unit == XL_BYTES
                                     ? counters.dropped.bytes + counters.observed.bytes
                                     : counters.dropped.packets + counters.observed.packets;

        if (watched->id == rule->id &&
            is_needed(view, rule, (double)(refused - watched->refused), least))
            rule_extend(view->limiter, &view->snapshot, rule, now_ms + DEFENCE_TERM_MS);
        *watched = (struct watched_rule){rule->id, refused};
    }
}

void defender_look(struct defender *defender, const struct view *view)
{
    if (defender->round && waitpid(defender->round, NULL, WNOHANG))
        defender->round = 0;
    if (!view->limiter || !view->snapshot.written->defence.rate.amount ||
        uptime_ms() < defender->next_look_ms)
        return;
    defender->next_look_ms = uptime_ms() + LOOK_MS - LOOK_MS / 10;
    defence_note_running(view->limiter);
    if (limiter_now_ms(view->limiter) >= defender->renewed_ms + RENEWAL_MS)
        renew_rules(defender, view);

    const uint64_t amount = amount_getting_in(view->limiter, view->snapshot.written->defence);
    const bool is_fuller = connections_have_grown(&defender->last, view);

    if (defender->round || !(is_fuller || calls_for_round(defender, view, amount))) {
        defender->looks_over = 0;
    } else if (++defender->looks_over == LOOKS_BEFORE_ROUND) {
        defender->looks_over = 0;
        defender->last = (struct last_round){
            uptime_ms(),
            view->snapshot.generation,
            amount,
            {connection_count(TABLE_OF_SOCKETS), connection_count(TABLE_OF_CONNTRACK)}};
        start_round(defender, view->pin_dir);
    }
}

void defender_close(struct defender *defender)
{
    if (defender->round)
        waitpid(defender->round, NULL, 0);
}
