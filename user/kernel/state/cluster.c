#include "kernel/state/cluster.h"

#include <endian.h>
#include <sodium.h>

#include "util/text.h"

enum {
    SILENCE_MS = 3000
};

struct xl_cluster cluster_status(const struct limiter *limiter)
{
    struct xl_cluster cluster = limiter->control->cluster;

    cluster.fault[sizeof(cluster.fault) - 1] = '\0';
    if (cluster.state > XL_CLUSTER_RESTORING ||
        limiter_now_ms(limiter) > cluster.reported_ms + SILENCE_MS)
        return (struct xl_cluster){0};
    return cluster;
}

void cluster_status_report(const struct limiter *limiter, enum xl_cluster_state state,
                           const char *fault)
{
    struct xl_cluster report = {.reported_ms = limiter_now_ms(limiter), .state = state};

    text_copy(report.fault, sizeof(report.fault), fault);
    limiter->control->cluster = report;
}

__u64 *cluster_place(const struct limiter *limiter)
{
    return &limiter->control->cluster_place;
}

uint64_t cluster_place_read(const struct limiter *limiter)
{
    return __atomic_load_n(cluster_place(limiter), __ATOMIC_RELAXED);
}

/* A digest, as the seed is a secret. */
uint64_t cluster_sender(const struct limiter *limiter)
{
    const struct xl_seed seed = limiter_seed(limiter);
    uint64_t words[crypto_generichash_BYTES_MIN / sizeof(uint64_t)];

    crypto_generichash((uint8_t *)words, sizeof(words), (const uint8_t *)&seed, sizeof(seed), NULL,
                       0);
    return be64toh(words[0]);
}

__u64 *cluster_server(const struct limiter *limiter)
{
    return &limiter->control->cluster_server;
}

void *cluster_mailbox(const struct limiter *limiter)
{
    return limiter->control->cluster_mailbox;
}
