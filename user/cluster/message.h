/*
 * What a server has admitted in one round, as bytes. A message is a series of runs, big-endian:
 *
 *     fingerprint:8  limit:8  kind:1  length:1  count:2  count x (address:length/8  amount:4)
 *
 * An amount of 0 asks every server to claim its share of a strict budget again. A limit of
 * XL_MAX_AMOUNT says that the budget was settled past its N.
 */
#pragma once

#include <stdio.h>

#include "kernel/state/subject.h"

enum {
    MESSAGE_MOST_ITEMS = 2048,
};

/* The fingerprint of what was given back. A server that knows no refunds takes it for another
 * rule's. */
#define REFUND_OF(fingerprint) (~(fingerprint))

struct spent {
    uint64_t fingerprint;   /* of the rule */
    uint64_t limit;         /* the sender's N */
    struct subject subject; /* all zero for a total */
    uint32_t amount;
};

/* Sorts the items. */
void message_write(struct spent *items, size_t count, FILE *out);

/* Returns how many items there are: none if any part of the message is malformed. */
size_t message_read(const void *bytes, size_t size, struct spent items[MESSAGE_MOST_ITEMS]);
