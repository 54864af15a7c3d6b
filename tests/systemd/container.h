/* The lab's server as a machine that boots: systemd is its process 1, and its disk lasts. */
#pragma once

#include "e2e/harness.h"

#define SAVED_POLICY "/etc/xdplimit/policy.conf"

/* Its root, as commands in the lab see it. */
#define DISK "/run/disk"

/* A suite's .init. The machine is up, with the package in /root/new.deb. */
void container_open(void);

/* Returns once every unit has started or failed. No program is left from before. */
void container_boot(void);

void container_shut_down(void);
void container_cut_power(void);

/* As attempt(), run() and await_success(), on that machine. */
struct outcome attempt_inside(const char *command);
const char *inside(const char *command);
void await_inside(const char *command);
