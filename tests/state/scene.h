/* A limiter with some of every kind of state, which each release can load. */
#pragma once

#include "serve/client.h"

/* The flooder's limit, on SERVICE_PORT. */
#define FLOOD_LIMIT 100

/* Writes POLICY_FILE, and the files that it names. */
void scene_write(void);

/* Spends part of each budget and earns bans, with `program` as the command and the daemon. */
void scene_spend(const char *program);

/* What `program` reports that must not change, be it under a flood. */
const char *scene_reports(const char *program);

/* Spends the rest, which must be just what was left, and finds the bans in force. */
void assert_scene_kept(void);

/* Runs the command under a flood on both links, of which just FLOOD_LIMIT may pass. */
void assert_holds_flood_during(const char *command);
