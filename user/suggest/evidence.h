/* What `suggest` judges by: traffic that may be a flood, and calm traffic to hold it against. */
#pragma once

#include "host/connections.h"
#include "policy/grammar/statement.h"
#include "suggest/observations.h"
#include "suggest/sandbox.h"

struct evidence {
    /* Neither holds what is expected, which no suggested rule can match. */
    struct observations flood;     /* with whatever calm traffic came along */
    struct observations calm;      /* at its usual rate */
    struct observations expected;  /* the rest of calm traffic */
    struct observations transfers; /* left out of the flood: see struct transfer */

    double peak_factor;    /* calm traffic's peak over its usual rate */
    double seconds;        /* that `flood` spans */
    double threshold;      /* the packets a second that `defend` tolerates, or 0 */
    uint64_t ended_ms_ago; /* if live */
    bool is_live;
    bool rose_abruptly;
    bool has_crowd;          /* SYNs were left out, as their handshakes end */
    bool forwards;           /* to guests, whose services are not known here */
    bool lacks_dns_over_tcp; /* so a truncated answer would lead nowhere */
    struct services services;
    struct statement_context lifelines;
};

/* With `defence`, for a round of that. */
enum result evidence_from_samples(const struct limiter *limiter, const struct defence *defence,
                                  struct evidence **made);
enum result evidence_from_captures(struct sandbox *sandbox, const char *flood_path,
                                   const char *calm_path, struct evidence **made);
void evidence_free(struct evidence **evidence);

/* Their last step, once `flood` and `calm` hold all that passed. */
void evidence_sort_out(struct evidence *evidence);

bool evidence_is_own(const struct evidence *evidence, struct prefix address);
size_t evidence_calm_samples(const struct evidence *evidence);
