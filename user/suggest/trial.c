/*
 * Running the statements in the real program. First the flood alone, at its own rate. Then each
 * packet of calm traffic, with the flood between those that a statement matches, so that they meet
 * its budget as short as it would be.
 */
#include <float.h>
#include <math.h>
#include <net/ethernet.h>
#include <netinet/in.h>
#include <string.h>

#include "kernel/load/snapshot.h"
#include "kernel/state/known.h"
#include "policy/grammar/print.h"
#include "suggest/advice.h"
#include "util/memory.h"

enum {
    FLOOD_PACKETS = 12000,
    MOST_WARMING_PACKETS = 100000,
    MOST_BETWEEN = 2000,
    MOST_BETWEEN_ALL = 120000,
    LONGEST_QUERY = 384, /* as a frame, of which a truncated reply reads no more */
    NO_STATEMENT = MOST_STATEMENTS,
};

#define MOST_CALM_LOSS    0.005
#define MOST_CEILING_LOSS 0.05
#define LEAST_FLOOD_SHARE 0.005

struct trial {
    const struct evidence *evidence;
    struct sandbox *sandbox;
    struct advice *advice;
    double *rate_below; /* of the flood's observations up to each */
    double phase;
    bool *is_regular; /* for each of the calm ones */
};

/* Packets a second, by the statement that they are put down to. */
struct losses {
    struct flow {
        double sent;
        double dropped;
    } flood[NO_STATEMENT + 1], calm[NO_STATEMENT + 1];
    double of_regulars[NO_STATEMENT + 1];
    double of_expected;
};

static void count_packet(struct flow *flow, double rate, bool is_dropped)
{
    flow->sent += rate;
    flow->dropped += is_dropped ? rate : 0;
}

static size_t statement_for(const struct advice *advice, const struct observation *observation)
{
    for (size_t i = 0; i < advice->count; i++)
        if (!advice->statements[i].is_unsafe &&
            rule_takes(&advice->statements[i].rule, observation))
            return i;
    return NO_STATEMENT;
}

/* Real clients answer challenges, and come over TCP when told to. A flood does neither. */
static enum result send_packet(struct trial *trial, const struct observation *observation,
                               bool is_calm, bool *is_dropped)
{
    const struct xl_sample *sample = &observation->sample;
    const uint32_t wire_size = XL_SAMPLE_NETWORK + sample->length;
    const bool hides_nothing = sample->payload && sample->end >= sample->payload + XL_PAYLOAD_REACH;
    /* A reply is made only to a whole query, sent to the sandbox's station, which is 0. */
    uint8_t bytes[LONGEST_QUERY] = {0};

    memcpy(bytes + ETH_ALEN, sample->bytes + ETH_ALEN, sample->end - ETH_ALEN);

    const struct probe_frame frame = {
        .bytes = bytes,
        .size = hides_nothing ? xl_min(wire_size, sizeof(bytes)) : sample->end,
        .wire_size = wire_size,
        .is_reply = sample->marks & XL_SAMPLE_REPLY,
        .is_connected = sample->marks & XL_SAMPLE_CONNECTED,
        .answers = is_calm,
    };
    struct probe_result result;

    TRY(sandbox_run(trial->sandbox, frame, &result));
    *is_dropped = result.action != PROBE_PASS &&
                  !(is_calm && result.action == PROBE_SEND_BACK && sample->protocol == IPPROTO_UDP);
    return RESULT_OK;
}

/* Steps of the golden ratio give each observation its share of the turns, evenly spread. */
static const struct observation *next_of_flood(struct trial *trial)
{
    const struct observations *flood = &trial->evidence->flood;
    size_t first = 0, last = flood->count - 1;

    trial->phase = fmod(trial->phase + (sqrt(5) - 1) / 2, 1);
    while (first < last) {
        const size_t middle = (first + last) / 2;

        if (trial->rate_below[middle] < trial->phase * trial->advice->rate)
            first = middle + 1;
        else
            last = middle;
    }
    return &flood->items[first];
}

/* `flows` may be NULL. */
static enum result send_flood(struct trial *trial, size_t count, double step_ms, struct flow *flows)
{
    for (size_t i = 0; i < count; i++) {
        const struct observation *observation = next_of_flood(trial);
        bool is_dropped = false;

        trial->sandbox->elapsed_ms += step_ms;
        TRY(send_packet(trial, observation, false, &is_dropped));
        if (flows)
            count_packet(&flows[statement_for(trial->advice, observation)],
                         trial->advice->rate / (double)count, is_dropped);
    }
    return RESULT_OK;
}

/* How many packets of the flood use up every burst, those of the guards too. */
static size_t warming_packets(const struct advice *advice)
{
    double packets = FLOOD_PACKETS;

    for (size_t i = 0; i < advice->count; i++) {
        const struct statement *statement = &advice->statements[i];
        const double burst = statement->rule.per_total ? (double)statement->rule.burst
                             : statement->rule.burst   ? statement->rate / 20
                                                       : 0;

        packets = fmax(packets, 1.2 * burst * advice->rate / statement->rate);
    }
    return (size_t)fmin(packets, MOST_WARMING_PACKETS);
}

static enum result send_calm(struct trial *trial, struct losses *losses)
{
    const struct observations *calm = &trial->evidence->calm;
    double matched_rate = 0, matched = 0;
    bool is_dropped = false;

    for (size_t i = 0; i < calm->count; i++) {
        const bool is_matched = statement_for(trial->advice, &calm->items[i]) != NO_STATEMENT;

        matched_rate += is_matched ? calm->items[i].rate : 0;
        matched += is_matched;
    }

    /* Where the flood between all of them would take too long, one stands for several. */
    const double between = fmin(trial->advice->rate / fmax(matched_rate, DBL_MIN), MOST_BETWEEN);
    const size_t stride = (size_t)(between * matched / MOST_BETWEEN_ALL) + 1;

    for (size_t i = 0, turn = 0; i < calm->count; i++) {
        const struct observation *observation = &calm->items[i];
        const size_t statement = statement_for(trial->advice, observation);
        double rate = observation->rate;

        if (statement != NO_STATEMENT) {
            if (turn++ % stride)
                continue;
            rate *= matched / ceil(matched / (double)stride);
            TRY(send_flood(trial, (size_t)ceil(between), 1000 / trial->advice->rate, NULL));
        }
        TRY(send_packet(trial, observation, true, &is_dropped));
        count_packet(&losses->calm[statement], rate, is_dropped);
        losses->of_regulars[statement] += is_dropped && trial->is_regular[i] ? rate : 0;
    }
    for (size_t i = 0; i < trial->evidence->expected.count; i++) {
        const struct observation *observation = &trial->evidence->expected.items[i];

        TRY(send_packet(trial, observation, true, &is_dropped));
        losses->of_expected += is_dropped ? observation->rate : 0;
    }
    return RESULT_OK;
}

static int compare_sources(const void *a, const void *b)
{
    const struct prefix left = (*(const struct observation *const *)a)->fields.source,
                        right = (*(const struct observation *const *)b)->fields.source;

    return prefix_order(prefix_key(left, SOURCE_LENGTH_IPV6),
                        prefix_key(right, SOURCE_LENGTH_IPV6));
}

/* A source with one sample stands for those that were not sampled, which nobody can vouch for. */
static void add_regulars(struct trial *trial)
{
    const struct subset calm = subset_of_all(&trial->advice->arena, &trial->evidence->calm);

    qsort(calm.items, calm.count, sizeof(const struct observation *), compare_sources);
    for (size_t i = 1; i < calm.count; i++) {
        if (compare_sources(&calm.items[i - 1], &calm.items[i]))
            continue;
        regular_add(trial->sandbox->limiter, calm.items[i]->fields.source);
        trial->is_regular[calm.items[i - 1] - trial->evidence->calm.items] = true;
        trial->is_regular[calm.items[i] - trial->evidence->calm.items] = true;
    }
}

static enum result run(struct trial *trial, struct losses *losses)
{
    const struct advice *advice = trial->advice;
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    for (size_t i = 0; i < advice->count; i++)
        if (!advice->statements[i].is_unsafe)
            rule_print(&advice->statements[i].rule, "", out);
    fclose(out);
    *losses = (struct losses){0};
    TRY(sandbox_apply(trial->sandbox, text));
    add_regulars(trial);
    TRY(send_flood(trial, warming_packets(advice), 0, NULL));
    TRY(send_flood(trial, FLOOD_PACKETS, 1000 / advice->rate, losses->flood));
    return send_calm(trial, losses);
}

/* What became of the flood itself: the calm traffic that came along has fared like the rest. */
static struct flow flood_alone(const struct losses *losses, size_t statement)
{
    const struct flow both = losses->flood[statement], calm = losses->calm[statement];
    const double dropped = fmax(both.dropped - calm.dropped, 0);

    return (struct flow){dropped + fmax(both.sent - both.dropped - (calm.sent - calm.dropped), 0),
                         dropped};
}

/* Returns whether all statements stand. */
static bool judge(const struct trial *trial, const struct losses *losses)
{
    struct advice *advice = trial->advice;
    const double calm = fmax(advice->calm_rate + observations_rate(&trial->evidence->expected), 1);
    double flood = DBL_MIN, stopped = 0, lost = losses->of_expected;
    size_t kept = 0;
    bool all_stand = true;

    for (size_t i = 0; i <= NO_STATEMENT; i++) {
        flood += flood_alone(losses, i).sent;
        stopped += flood_alone(losses, i).dropped;
        lost += losses->calm[i].dropped;
    }
    advice->flood_share = stopped / flood;
    advice->calm_share = lost / calm;
    for (size_t i = 0; i < advice->count; i++) {
        struct statement statement = advice->statements[i];

        if (!statement.is_unsafe) {
            statement.flood_share = flood_alone(losses, i).dropped / flood;
            statement.calm_share = losses->calm[i].dropped / calm;
            statement.is_unsafe =
                statement.remedy == REMEDY_CEILING
                    ? losses->of_regulars[i] > MOST_CEILING_LOSS * advice->calm_rate ||
                          (advice->knows_calm && statement.calm_share > MOST_CEILING_LOSS)
                    : statement.calm_share > MOST_CALM_LOSS;
            all_stand &= !statement.is_unsafe && statement.flood_share >= LEAST_FLOOD_SHARE;
        }
        if (statement.flood_share >= LEAST_FLOOD_SHARE)
            advice->statements[kept++] = statement;
    }
    advice->count = kept;
    return all_stand;
}

enum result advice_try(const struct evidence *evidence, struct sandbox *sandbox,
                       struct advice *advice)
{
    struct trial trial = {
        .evidence = evidence,
        .sandbox = sandbox,
        .advice = advice,
        .rate_below = arena_allocate(&advice->arena, evidence->flood.count, sizeof(double)),
        .is_regular = arena_allocate(&advice->arena, evidence->calm.count, sizeof(bool)),
    };
    struct losses losses;

    for (size_t i = 0; i < evidence->flood.count; i++)
        trial.rate_below[i] = (i ? trial.rate_below[i - 1] : 0) + evidence->flood.items[i].rate;
    do
        TRY(run(&trial, &losses));
    while (!judge(&trial, &losses));
    return RESULT_OK;
}
