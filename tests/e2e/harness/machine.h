/* Tests that need what only some machines have. */
#pragma once

#include "lab/machine.h"

/* Skips the test if the feature is missing, or fails it in the VM, which exists to have it. */
void require_feature(bool present, const char *feature);
