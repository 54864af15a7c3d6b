/* Real servers on the lab's server, each with the example that protects it. */
#pragma once

#include <sys/uio.h>

#include "lab/command.h"
#include "policy.h"

enum service_id {
    SERVICE_WEB,
    SERVICE_DNS,
    SERVICE_GAME,
    SERVICES,
};

/* Each request gets an answer of one packet. A service lacks the protocol whose request is empty.
 */
struct service {
    enum policy_id policy;
    uint16_t port;
    struct iovec tcp_request;
    struct iovec udp_request;
};

extern const struct service services[SERVICES];

/* Returns once it listens. One at a time. */
void service_start(enum service_id service);
void service_stop(void);
