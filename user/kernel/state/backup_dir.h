/* The state folder that `backup` or `restore` last used with no file. */
#pragma once

#include "kernel/load/limiter.h"
#include "util/text.h"

/* "" if there is none. */
static inline const char *limiter_backup_dir(const struct limiter *limiter)
{
    return limiter->control->backup_dir;
}

static inline void limiter_note_backup_dir(const struct limiter *limiter, const char *path)
{
    text_copy(limiter->control->backup_dir, XL_PIN_PATH_SIZE, path);
}
