/* What must hold of whatever a reader accepts or refuses. A failed check aborts. */
#pragma once

#include "policy/grammar/file.h"
#include "util/memory.h"

#define CHECK(condition) ((condition) ? (void)0 : abort())

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

FILE *input_stream(const void *data, size_t size);

/* Reads a policy whose list and key files are made up, not opened. */
enum result read_policy_text(const void *text, size_t size, struct policy **policy);

/* The input "fuzz" was refused as bad, by name. */
void check_refusal(enum result result);

/* It comes back from its document unchanged. */
void check_storable(const struct policy *policy);
