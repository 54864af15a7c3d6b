/* What a server must know of itself after a reboot, kept in the folder `cluster` of its state. */
#pragma once

#include "kernel/load/limiter.h"

/*
 * The name of this server's share of strict budgets. It goes with what the kernel has counted: from
 * one daemon to the next in the limiter, and from one limiter to the next in the folder.
 */
uint64_t identity_of(const char *state_dir, const struct limiter *limiter);

/* Whether a rule's budgets in the kernel may hold what other servers spent, under `shared`. */
bool identity_has_mixed(const char *state_dir, uint64_t fingerprint);
void identity_note_mixed(const char *state_dir, uint64_t fingerprint, bool is_mixed);
