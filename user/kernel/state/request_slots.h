/* Giving a new key a slot in the tables for requests, at the cost of what xdplimit/priority.h
 * names.
 */
#pragma once

#include "kernel/state/request_lock.h"
#include "kernel/state/subject.h"

/* For a key that has none. `owner` is as in struct xl_entry. XL_NO_SLOT if there is no memory. */
uint32_t request_slot_claim(const struct request_lock *lock, const struct xl_rule *rule,
                            uint32_t owner, struct xl_address address);
