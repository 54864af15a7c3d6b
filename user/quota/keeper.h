/* Keeps long quotas in the state folder, and puts them back wherever their rule appears. */
#pragma once

#include "view/view.h"

struct quota_store;

/* Borrows the view. It touches the disk only once the policy has a rule to keep. */
enum result quota_store_open(const char *state_dir, struct view *view, struct quota_store **store);

/*
 * Call it when the view has changed, before anything is charged, and every so often: it then tries
 * again what failed. It waits for a write that is under way only then, or if the limiter or its
 * durable rules are others than before.
 */
void quota_store_follow(struct quota_store *store);

/* For CLEANUP. Stores what is left. */
void quota_store_close(struct quota_store **store);

/* Whether the last try to store or restore failed, or a restore has lately met damage. */
bool quota_store_is_failing(const struct quota_store *store);
