/*
 * "A packet's way" as the manual states it, for a small world of sources and services, over the
 * reference model of the algorithms. It follows the limiter's decisions and objects to wrong ones.
 */
#pragma once

#include "model/model.h"
#include "rig.h"

/* Source N is in network N / 2, and sources 0 to 3 are IPv4. A set of either is a bit mask. */
enum {
    WORLD_SOURCES = 8,
    WORLD_RULES = 6,
};

/* The scope of a key is also how far to shift a source's number to get the key's. */
enum scope {
    PER_SOURCE = 0,
    PER_NETWORK = 1,
    PER_TOTAL = 3,
};

enum service {
    DNS_QUERY,
    GAME_PACKET,
    WEB_SYN,
    WEB_DATA,
    SSH_SYN,
    ECHO_REQUEST,
    SERVICES,
};

struct service_match {
    const char *words;
    unsigned services;
};

struct world_key {
    struct model spent;
    struct model strikes;
    uint64_t ban_end_ms;
    bool settled; /* judged since its rule's amount last changed */
};

struct world_rule {
    bool present;
    struct model_limit limit;
    enum xl_unit unit;
    enum xl_action action;
    enum scope scope;
    struct service_match match;
    unsigned from; /* 0 for any */
    bool not_from;
    bool otherwise;
    bool also;
    uint64_t ban_ms;
    uint64_t ban_after;
    bool ban_all;

    struct world_key keys[WORLD_SOURCES];
    struct xl_rule_counters counters;
};

struct world {
    struct rig *rig;
    uint64_t seed; /* for messages */
    struct world_rule rules[WORLD_RULES];
    unsigned first_written;
    unsigned allowed;
    unsigned denied;
    uint64_t hand_ban_end_ms[PER_NETWORK + 1][WORLD_SOURCES];
};

struct world_packet {
    unsigned source;
    enum service service;
    uint32_t size;
    uint8_t tags;
    uint8_t options;
};

/* These three change only the world, and take effect in the limiter with world_apply(). */
void world_add_rule(struct world *world, unsigned number, struct world_rule rule);
void world_remove_rule(struct world *world, unsigned number);
void world_set_amount(struct world *world, unsigned number, uint64_t amount);

/* Also checks the counters of the rules. */
void world_apply(struct world *world);

void world_ban(struct world *world, unsigned source, enum scope scope, uint64_t duration_ms);
void world_unban(struct world *world, unsigned source, enum scope scope);

/* Fails the test if the limiter's decision is wrong. */
enum fate world_send(struct world *world, struct world_packet packet);

/* Leaves the limiter with no rules and no bans. */
void world_end(struct world *world);
