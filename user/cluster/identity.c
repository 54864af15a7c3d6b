#include "cluster/identity.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "cluster/names.h"
#include "kernel/state/cluster.h"
#include "util/memory.h"

static void store(const char *state_dir, const char *path, const char *text)
{
    AUTO_FREE char *folder_path = format_text("%s/cluster", state_dir);

    mkdir(folder_path, S_IRWXU);

    AUTO_CLOSE const int folder = open(folder_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE const int file =
        open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);

    if (file < 0 || dprintf(file, "%s\n", text) < 0 || fsync(file) || fsync(folder))
        warning("cannot write '%s': %m; after a reboot, Redis may count this server's spending "
                "twice",
                path);
}

/* 0 if there is none. */
static uint64_t read_name(const char *path)
{
    AUTO_CLOSE const int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char text[2 * SENDER_SIZE] = "";

    return read(file, text, sizeof(text) - 1) > 0 ? strtoull(text, NULL, 16) : 0;
}

uint64_t identity_of(const char *state_dir, const struct limiter *limiter)
{
    AUTO_FREE char *path = format_text("%s/cluster/server", state_dir);
    const uint64_t stored = read_name(path);
    __u64 *name = cluster_server(limiter);
    char text[SENDER_SIZE];

    if (!*name)
        *name = stored ?: cluster_sender(limiter);
    sender_name(*name, text);
    if (*name != stored)
        store(state_dir, path, text);
    return *name;
}

static char *mark_path(const char *state_dir, uint64_t fingerprint)
{
    return format_text("%s/cluster/shared-%016" PRIx64, state_dir, fingerprint);
}

bool identity_has_mixed(const char *state_dir, uint64_t fingerprint)
{
    AUTO_FREE char *path = mark_path(state_dir, fingerprint);

    return access(path, F_OK) == 0;
}

void identity_note_mixed(const char *state_dir, uint64_t fingerprint, bool is_mixed)
{
    AUTO_FREE char *path = mark_path(state_dir, fingerprint);

    if (!is_mixed)
        unlink(path);
    else if (access(path, F_OK))
        store(state_dir, path, "");
}
