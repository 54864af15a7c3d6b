/* Questions about the limiter that many tests ask. */
#pragma once

#include <stdbool.h>

#define POLICY_FILE "/run/policy.conf"

/* Writes POLICY_FILE, and attaches to wan with it. */
void attach_with(const char *mode, const char *policy);

/* Writes POLICY_FILE, and applies it. "" removes the policy. */
void apply(const char *policy);

/* Where the kernel says that programs run: "native", "generic", "tc", two of them, or "". */
const char *hooks_on(const char *interface);

bool has_egress_program(const char *interface);

/* A number from `stats --json`. */
long long counter(const char *path);

/* The command must end with `status`, mention `cause` on standard error, and change nothing. */
void assert_refused(int status, const char *cause, const char *command);

/* No program on wan, and no pin. */
void assert_no_trace(void);
