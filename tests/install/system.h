/* The lab's server, with xdplimit installed on it in place of the program from the build. */
#pragma once

#include "e2e/harness.h"
#include "e2e/harness/await.h"

/* What tests/install/stage made. */
#define STAGE "/run/stage"

#define SAVED_POLICY "/etc/xdplimit/policy.conf"
#define POLICY       "interface wan\nlimit svc 5/day udp port 9000\n"

/* Each is a suite's .init. */
void system_with_package(void);
void system_with_module(void); /* both packages */
void system_with_clone(void);

/* A shell command that runs a unit's Exec lines as systemd would, with its environment file and
 * its bound on capabilities. */
const char *unit_command(const char *unit, const char *key);
