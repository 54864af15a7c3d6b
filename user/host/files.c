#include "host/files.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "util/memory.h"

static enum result cannot_write(const struct draft *draft)
{
    return FAIL("cannot write %s: %m; the file is as it was", draft->path);
}

static bool is_cleared(const char *path)
{
    return !unlink(path) || errno == ENOENT;
}

enum result draft_open(const char *path, mode_t mode, struct draft *draft)
{
    struct stat status;

    *draft = (struct draft){.path = realpath(path, NULL) ?: format_text("%s", path)};
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return BAD_INPUT("%s is not a file", path);

    AUTO_FREE char *folder = format_text("%s", draft->path);
    int fd = open(dirname(folder), O_WRONLY | O_TMPFILE | O_CLOEXEC, S_IRUSR | S_IWUSR);

    draft->own_path = format_text("%s.draft~", draft->path);
    /* NFS and FAT have no files without a name. */
    if (fd < 0 && errno == EOPNOTSUPP && is_cleared(draft->own_path)) {
        fd = open(draft->own_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
        draft->is_linked = fd >= 0;
    }
    if (fd < 0)
        return cannot_write(draft);
    draft->out = fdopen(fd, "w");
    return draft->out && !fchmod(fd, mode) ? RESULT_OK : cannot_write(draft);
}

static bool keep(const char *path, const char *suffix)
{
    AUTO_FREE char *kept = format_text("%s%s", path, suffix);

    return access(path, F_OK) || (is_cleared(kept) && !link(path, kept));
}

/* A link cannot replace a file, so that takes a name of the draft's own for a moment. */
static bool put_in_place(struct draft *draft)
{
    AUTO_FREE char *unnamed = format_text("/proc/self/fd/%d", fileno(draft->out));

    if (!draft->is_linked) {
        if (!linkat(AT_FDCWD, unnamed, AT_FDCWD, draft->path, AT_SYMLINK_FOLLOW))
            return true;
        if (!is_cleared(draft->own_path) ||
            linkat(AT_FDCWD, unnamed, AT_FDCWD, draft->own_path, AT_SYMLINK_FOLLOW))
            return false;
    }
    draft->is_linked = rename(draft->own_path, draft->path) != 0;
    return !draft->is_linked;
}

enum result draft_commit(struct draft *draft, const char *kept_suffix)
{
    if (fflush(draft->out) || ferror(draft->out) || fsync(fileno(draft->out)) ||
        (kept_suffix && !keep(draft->path, kept_suffix)) || !put_in_place(draft))
        return cannot_write(draft);
    return RESULT_OK;
}

void draft_close(struct draft *draft)
{
    close_stream(&draft->out);
    if (draft->is_linked)
        unlink(draft->own_path);
    free(draft->own_path);
    free(draft->path);
    *draft = (struct draft){0};
}

bool file_holds(const char *path, const char *text)
{
    AUTO_FCLOSE FILE *in = fopen(path, "re");
    const size_t size = strlen(text);
    AUTO_FREE char *content = allocate(size + 1, 1);

    return in && fread(content, 1, size + 1, in) == size && memcmp(content, text, size) == 0;
}
