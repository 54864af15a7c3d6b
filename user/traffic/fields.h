/* What a sample says of its packet, in the terms that rules match by. */
#pragma once

#include "kernel/state/samples.h"
#include "policy/model/policy.h"

enum number_field {
    FIELD_PROTOCOL,
    FIELD_PORT,
    FIELD_SOURCE_PORT,
    FIELD_FLAGS,
    FIELD_LENGTH,
    FIELD_TTL,
    FIELD_ICMP_TYPE,
    NUMBER_FIELDS,
};

enum {
    FIELD_ABSENT = -1
};

struct fields {
    bool is_ip; /* otherwise it has only a length */
    struct prefix source;
    struct prefix destination;
    int32_t numbers[NUMBER_FIELDS];
};

/* As on the wire: a client behind NAT64 has yet to become its IPv4 address. */
struct fields fields_of(const struct xl_sample *sample);

/* "tcp", "udp", "icmp", or NULL. */
const char *protocol_name(int32_t protocol);
