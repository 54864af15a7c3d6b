/* What comes back for a SYN, and what a client does with it. */
#pragma once

#include "rig.h"

/* Checks the addresses, ports and checksums of a reply. Returns its `size` bytes after IP's. */
const uint8_t *assert_returned(const struct rig *rig, struct frame sent, size_t size);

void assert_sent_back(const struct rig *rig, struct frame syn, uint8_t flags);

uint32_t sequence_sent_back(const struct rig *rig);

/* Of a challenge, this is the cookie. */
uint32_t acknowledged(const struct rig *rig);

/* The reset with which any TCP meets the challenge. */
struct frame answer_to(const struct rig *rig, struct frame syn);

/* As a real client: if challenged, it answers and sends the SYN once more. */
enum fate send_and_answer(struct rig *rig, struct frame syn);

enum {
    OWN_SEQUENCE = 77777,
};

/* This side's SYN-ACK of a SYN that has passed, and the client's ACK of that. */
struct frame syn_ack_of(struct frame syn);
struct frame last_of_handshake(struct frame syn);

/* As a client that no challenge reaches. Returns the fate of its SYN. */
enum fate shake_hands(struct rig *rig, struct frame syn);
