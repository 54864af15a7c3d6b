#include "host/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "util/memory.h"

static enum result cannot_write(const struct draft *draft)
{
    return FAIL("cannot write %s: %m; the file is as it was", draft->path);
}

enum result draft_open(const char *path, mode_t mode, struct draft *draft)
{
    struct stat status;

    *draft = (struct draft){.path = realpath(path, NULL) ?: format_text("%s", path)};
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return BAD_INPUT("%s is not a file", path);

    AUTO_FREE char *own_path = format_text("%s.XXXXXX", draft->path);
    const int fd = mkostemp(own_path, O_CLOEXEC);

    if (fd < 0)
        return cannot_write(draft);
    draft->own_path = format_text("%s", own_path);
    draft->out = fdopen(fd, "w");
    return draft->out && !fchmod(fd, mode) ? RESULT_OK : cannot_write(draft);
}

static bool keep(const char *path, const char *suffix)
{
    AUTO_FREE char *kept = format_text("%s%s", path, suffix);

    return access(path, F_OK) || ((!unlink(kept) || errno == ENOENT) && !link(path, kept));
}

enum result draft_commit(struct draft *draft, const char *kept_suffix)
{
    if (fflush(draft->out) || ferror(draft->out) || fsync(fileno(draft->out)) ||
        (kept_suffix && !keep(draft->path, kept_suffix)) || rename(draft->own_path, draft->path))
        return cannot_write(draft);
    free(draft->own_path);
    draft->own_path = NULL;
    return RESULT_OK;
}

void draft_close(struct draft *draft)
{
    close_stream(&draft->out);
    if (draft->own_path)
        unlink(draft->own_path);
    free(draft->own_path);
    free(draft->path);
    *draft = (struct draft){0};
}
