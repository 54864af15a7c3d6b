/* A state folder in the lab, and meters that write to it. */
#pragma once

#include "e2e/harness.h"
#include "usage/meter.h"

#define STATE     "/run/disk/state"
#define DATABASE  STATE "/usage.db"
#define USAGE     "xdplimit usage --state-dir " STATE
#define HEADER    "hour_utc,host,customer,tier,rule,admitted,refused,units\n"
#define AS_NOBODY "setpriv --reuid 65534 --regid 65534 "

#define NOON    "2026-01-31T12:00:00Z"
#define NOON_MS 1769860800000ULL

#define USAGE_SUITE(suite) TestSuite(suite, .init = usage_lab_open)

/* The host is named "web1", and /run/disk is a file system of 32 MiB. */
void usage_lab_open(void);

void fill_disk(void);
void free_disk(void);

struct meter *open_meter(void);

/* Admitted at noon, in the tier "paid" and by the rule "pro". */
void admit(struct meter *meter, const char *customer, unsigned requests);

/* Waits until the meter's metrics hold the line. */
void await_metric(struct meter *meter, const char *line);

const char *query(const char *sql);
