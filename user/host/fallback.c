#include "host/fallback.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "host/draft.h"
#include "host/saved.h"
#include "policy/path.h"
#include "policy/print.h"
#include "usage/meter.h"
#include "util/memory.h"

#define FOLDER DEFAULT_STATE_DIR "/applied"

char *fallback_path(const char *file)
{
    AUTO_FREE char *name = NULL;

    if (!strcmp(file, "-") || path_absolute(NULL, file, &name) != RESULT_OK ||
        names_descriptor(name))
        return NULL;
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '!'; /* as sysfs writes it */
    return format_text(FOLDER "/%s", name + 1);
}

bool fallback_is_kept(const char *file)
{
    AUTO_FREE char *path = fallback_path(file);
    AUTO_FREE char *usual = fallback_path(SAVED_POLICY);

    return path && (!strcmp(path, usual) || access(path, F_OK) == 0);
}

char *fallback_text(const struct policy *policy)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    policy_print(policy, out);
    fclose(out);
    return text;
}

static enum result store(const char *path, const char *text)
{
    CLEANUP(draft_close) struct draft draft = {0};

    if (file_holds(path, text))
        return RESULT_OK;
    if ((mkdir(DEFAULT_STATE_DIR, 0750) && errno != EEXIST) ||
        (mkdir(FOLDER, 0700) && errno != EEXIST))
        return FAIL("cannot make " FOLDER ": %m");
    TRY(draft_open(path, 0600, &draft));
    fputs(text, draft.out);
    return draft_commit(&draft, NULL);
}

void fallback_keep(const char *file, const char *text)
{
    AUTO_FREE char *path = fallback_path(file);

    if (path && store(path, text) != RESULT_OK)
        warning("a boot that finds %s bad could not go back to this policy: %s", file,
                error_message());
}
