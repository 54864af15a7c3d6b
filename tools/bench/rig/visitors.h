/*
 * Real clients of a service, on the peer's own TCP and UDP. Regulars ask again and again: over UDP
 * if the service has it, or else each on one open connection. Each newcomer has an address of its
 * own, and asks once: over TCP, or over UDP and then over TCP if its DNS answer is truncated.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "rig/services.h"

/* The second is in the DNS example's tier. */
#define REGULARS_NETWORKS "{ 100.127.0.0/16, 192.0.2.128/25 }"
#define VISITORS_NETWORKS "{ 100.64.0.0/10, 192.0.2.128/25 }"

enum {
    REGULARS = 32,
    MOST_WAITING = 512, /* newcomers; the next one waits its turn */
    PROMPT_MS = 100,
};

struct visit {
    double seconds;          /* for which the regulars ask */
    unsigned newcomers;      /* in all */
    double newcomers_start;  /* in seconds from the start */
    double newcomers_pace;   /* a second */
    double patience_seconds; /* after which a newcomer gives up */
    bool over_udp;           /* newcomers */
};

struct visit_result {
    unsigned asked; /* by regulars */
    unsigned answered;
    unsigned served; /* newcomers */
    unsigned served_promptly;
    double seconds;
};

struct visitors {
    const struct service *service;
    int regulars[REGULARS];
    struct visit visit;
    struct visit_result result;
    pthread_t thread;
    atomic_bool is_done;
};

/* Gives the peer their addresses. Once in a lab. */
void visitors_prepare(void);

void visitors_open(struct visitors *visitors, const struct service *service);
void visitors_close(const struct visitors *visitors);

/* On a thread of their own, which sets `is_done`. */
void visitors_begin(struct visitors *visitors, struct visit visit);
struct visit_result visitors_finish(struct visitors *visitors);
