/* What reading a key file again does to the keys in force. */
#pragma once

#include "policy/model/policy.h"

/*
 * A failed export leaves a file that revokes all of its keys, or most. These two look at the files
 * of `policy` that are fresh: one refuses such a file, and the other takes it for missing, as it
 * does one with no key when none were in force.
 */
enum result revocations_refuse(const struct policy *policy, const struct policy *before);
void revocations_suspend(struct policy *policy, const struct policy *before);

/* Reads each key file of a policy in force again, and warns if it now gives less. */
void revocations_foretell(const struct policy *policy);
