#include "sections/challenge.h"

#include "markdown.h"
#include "rig/services.h"
#include "sections/speed.h"

#define SCENE "survival/challenge"

enum {
    /* Under `guard challenges`, past which a SYN would only be dropped. */
    PACE = 500000,
    /* Fills the listener's queue. */
    WARM_UP_FRAMES = 32768,
    LEAST_PERCENT_ANSWERED = 99,
};

struct scene challenge_scene(void)
{
    return (struct scene){SCENE,
                          WITH(NO_LIMITER) | WITH(BARE_TX) | WITH(SYNPROXY) | WITH(XDPLIMIT_XDP) |
                              WITH(XDPLIMIT_TC),
                          {.policy = POLICY_WEB, .family = XL_IPV4}};
}

void challenge_measure(const struct trial *trial)
{
    /* It carries on when the limiter does, so that no SYN passes for a retransmission. */
    static struct flood flood;

    /* So that the figure is of challenges alone, and not of the SYNs that the guard lets in. */
    if (is_xdplimit(trial->contender))
        run("xdplimit guard syn 1/s");
    service_start(SERVICE_WEB);
    if (trial->is_warm)
        napi_find();
    else
        flood_prepare(&flood, &(struct traffic){PACKET_SYN, services[SERVICE_WEB].port, XL_IPV4,
                                                .pace = PACE});
    flood_begin(&flood, (struct phase){MARK_WARM_UP, .frames = WARM_UP_FRAMES});
    flood_finish(&flood);

    const uint64_t answered_before = relay_count().answered;
    uint64_t frames = 0;

    for (unsigned round = 0; round < trial->options->rounds; round++)
        frames += speed_time_round(trial, &flood);

    const double percent =
        100 * (double)(relay_count().answered - answered_before) / (double)frames;

    sample_set(trial->sample, "percent_answered", percent);
    sample_set(trial->sample, "did_job", percent >= LEAST_PERCENT_ANSWERED);
    service_stop();
}

static struct summary figure(const json_t *samples, enum contender contender, const char *field)
{
    return summarize(samples, SCENE, contenders[contender].name, field);
}

static bool answered(const json_t *samples, enum contender contender)
{
    return did_job(samples, SCENE, contenders[contender].name);
}

void challenge_report(const json_t *samples)
{
    const double cost = figure(samples, XDPLIMIT_XDP, "ns").median;

    if (!summarize(samples, SCENE, NULL, "ns").count)
        return;
    printf("\n### Answering a forged SYN\n\nReceive-side nanoseconds a SYN, every source new. "
           "† marks under %d%% answered.\n",
           LEAST_PERCENT_ANSWERED);
    table_begin("Answered by | Cost | Answered", 1);
    for (enum contender contender = 0; contender < CONTENDERS; contender++) {
        if (!figure(samples, contender, "ns").count)
            continue;
        cell("%s",
             contender == NO_LIMITER ? "The kernel's SYN cookie" : contenders[contender].title);
        cell_summary(figure(samples, contender, "ns"), 0, answered(samples, contender));
        cell_number(figure(samples, contender, "percent_answered").median, 0, "%");
        row_end();
    }
    targets_begin();
    target_row("A challenge ÷ a bare `XDP_TX`", (struct target){AT_MOST, 1.5, 2, "×"},
               cost / figure(samples, BARE_TX, "ns").median, answered(samples, XDPLIMIT_XDP));
    target_row("A challenge: cheaper than the kernel's SYN cookie",
               (struct target){AT_LEAST, 10, 1, "×"},
               figure(samples, NO_LIMITER, "ns").median / cost, answered(samples, XDPLIMIT_XDP));
}
