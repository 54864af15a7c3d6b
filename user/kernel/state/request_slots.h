/* Giving a new key a slot in the tables for requests, at the cost of what xdplimit/priority.h
 * names.
 */
#pragma once

#include "kernel/state/request_lock.h"
#include "kernel/state/subject.h"

/*
 * Clients make up subjects, so no subject takes the place of another that has anything spent.
 * A budget holds as many as the limiter has sources. This tells whether it has room for one more.
 */
bool request_slots_admit(const struct request_lock *lock, const struct xl_rule *rule,
                         uint32_t owner);

/* For a key that has none. `owner` is as in struct xl_entry. XL_NO_SLOT if there is no room. */
uint32_t request_slot_claim(const struct request_lock *lock, const struct xl_rule *rule,
                            uint32_t owner, struct xl_address address);
