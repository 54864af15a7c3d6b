/* The other nodes of a Redis Cluster, any of which can say where our keys are. */
#pragma once

#include <hiredis/hiredis.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    NODE_HOST_SIZE = 256,
    MOST_NODES = 16,
};

struct node {
    char host[NODE_HOST_SIZE];
    uint16_t port;
};

struct nodes {
    struct node items[MOST_NODES];
    size_t count;
};

/* In both, a node with no host is on that of the one that was `asked`. */

/* Reads an error such as "MOVED 3999 10.0.0.7:6379". */
bool node_from_redirection(const char *error, const struct node *asked, struct node *node);

/* Reads the reply to CLUSTER SLOTS. One that names no node changes nothing. */
void nodes_learn(struct nodes *nodes, const redisReply *slots, const struct node *asked);
