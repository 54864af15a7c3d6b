#include "kernel/load/pins.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "host/proc.h"
#include "policy/text/path.h"
#include "util/memory.h"
#include "util/output.h"
#include "util/text.h"

#define MAP_NAME_PREFIX "xdplimit_"

static enum result check_privilege(void)
{
    const uint32_t needed = CAP_TO_MASK(CAP_SYS_ADMIN) | CAP_TO_MASK(CAP_NET_ADMIN);
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    if (syscall(SYS_capget, &header, sets) || (sets[0].effective & needed) != needed)
        return FAIL("this needs root (CAP_SYS_ADMIN and CAP_NET_ADMIN); run it with sudo");
    return RESULT_OK;
}

/* Sets the path and the device. The folder need not exist, but must have a place on a bpffs. */
static enum result locate(const char *path, enum access access, struct pins *pins)
{
    AUTO_FREE char *absolute = NULL;
    struct stat status;

    TRY(path_absolute(NULL, path, &absolute));
    if (strlen(absolute) >= sizeof(pins->path))
        return BAD_INPUT("the pin folder's path is longer than %zu bytes", sizeof(pins->path) - 1);
    text_copy(pins->path, sizeof(pins->path), absolute);

    const bool usual = strncmp(absolute, BPFFS_PATH "/", strlen(BPFFS_PATH "/")) == 0;
    const char *parent = dirname(absolute);

    if (usual)
        TRY(bpffs_reach(access == ACCESS_CREATE));
    if (is_on_bpffs(parent) && stat(parent, &status) == 0)
        pins->device = status.st_dev;
    else if (!usual || access == ACCESS_CREATE)
        return BAD_INPUT("%s is not directly in a folder of a BPF file system; give one such as "
                         "" DEFAULT_PIN_DIR,
                         pins->path);
    return RESULT_OK;
}

/* Sets `again` if the folder was removed while this command waited for its lock. */
static enum result open_folder(struct pins *pins, enum access access, bool *again)
{
    struct stat status;

    if (access == ACCESS_CREATE && mkdir(pins->path, 0700) && errno != EEXIST)
        return FAIL("cannot make %s: %m; give another folder with --pin-dir", pins->path);
    pins->folder = open(pins->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    *again = pins->folder < 0 && errno == ENOENT && access == ACCESS_CREATE;
    if (pins->folder < 0)
        return errno == ENOENT ? RESULT_OK : FAIL("cannot open %s: %m", pins->path);

    /* A bpffs may be open to all, and whoever owns the folder can swap the pins. */
    if (fstat(pins->folder, &status) == 0 && status.st_uid != 0 && status.st_uid != geteuid())
        return FAIL("%s belongs to another user; remove it, or give another --pin-dir", pins->path);
    if (access == ACCESS_READ)
        return RESULT_OK;
    if (flock(pins->folder, LOCK_EX) || fstat(pins->folder, &status))
        return FAIL("cannot lock %s: %m", pins->path);
    *again = status.st_nlink == 0;
    pins->locked = !*again;
    if (pins->locked)
        output_hold();
    return RESULT_OK;
}

enum result pins_open(const char *path, enum access access, struct pins *pins)
{
    *pins = (struct pins){.folder = -1};
    TRY(check_privilege());
    TRY(locate(path, access, pins));
    for (bool again = true; again;) {
        pins_close(pins);
        TRY(open_folder(pins, access, &again));
    }
    return RESULT_OK;
}

void pins_close(struct pins *pins)
{
    if (pins->locked)
        rmdir(pins->path);
    close_descriptor(&pins->folder);
    pins->folder = -1;
    if (pins->locked)
        output_release();
    pins->locked = false;
}

bool pins_try_lock(const struct pins *pins)
{
    return flock(pins->folder, LOCK_EX | LOCK_NB) == 0;
}

void pins_unlock(const struct pins *pins)
{
    flock(pins->folder, LOCK_UN);
}

enum result pins_find(const struct pins *pins, const char *name, int *fd)
{
    AUTO_FREE char *path = format_text("%s/%s", pins->path, name);
    const int opened = bpf_obj_get(path);

    *fd = opened < 0 ? -1 : opened;
    return opened >= 0 || errno == ENOENT ? RESULT_OK : FAIL("cannot open %s: %m", path);
}

bool pins_exist(const struct pins *pins, const char *name)
{
    return faccessat(pins->folder, name, F_OK, 0) == 0;
}

/* Leaves alone what is not a limiter's map. */
static enum result unpin(const struct pins *pins, const char *name, bool *removed)
{
    AUTO_CLOSE int fd = -1;

    if (pins_find(pins, name, &fd) != RESULT_OK)
        return is_shortage(errno) ? RESULT_FAILED : RESULT_OK;
    if (strncmp(map_info(fd).name, MAP_NAME_PREFIX, strlen(MAP_NAME_PREFIX)) != 0)
        return RESULT_OK;
    if (unlinkat(pins->folder, name, 0))
        return FAIL("cannot remove %s/%s: %m", pins->path, name);
    *removed = true;
    return RESULT_OK;
}

enum result pins_remove(const struct pins *pins, const char *name)
{
    bool removed = false;

    return unpin(pins, name, &removed);
}

enum result pins_rename(const struct pins *pins, const char *name, const char *new_name)
{
    if (renameat(pins->folder, name, pins->folder, new_name) && errno != ENOENT)
        return FAIL("cannot rename %s/%s: %m", pins->path, name);
    return RESULT_OK;
}

enum result pins_add(const struct pins *pins, const char *name, int fd)
{
    AUTO_FREE char *path = format_text("%s/%s", pins->path, name);

    if (bpf_obj_pin(fd, path))
        return FAIL("cannot pin %s: %m; give a folder of its own with --pin-dir", path);
    return RESULT_OK;
}

enum result pins_put(const struct pins *pins, struct map_range range, const int maps[MAPS])
{
    bool removed = false;

    for (enum map map = range.first; map < MAPS; map++)
        TRY(unpin(pins, map_pin_name(map), &removed));
    for (enum map map = range.first; map < range.end; map++)
        TRY(pins_add(pins, map_pin_name(map), maps[map]));
    return RESULT_OK;
}

bool pins_may_exist_elsewhere(const struct pins *pins, const uint32_t *map_ids, size_t count)
{
    CLEANUP(globfree) glob_t processes = {0};

    if (!sees_every_mount_namespace() || glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &processes))
        return true;
    for (size_t i = 0; i < processes.gl_pathc; i++) {
        AUTO_FREE char *path = format_text("%s/root%s/%s", processes.gl_pathv[i], pins->path,
                                           map_pin_name(MAP_CONTROL));
        AUTO_CLOSE const int fd = bpf_obj_get(path);

        if (fd < 0 && is_shortage(errno))
            return true;
        for (size_t j = 0; fd >= 0 && j < count; j++)
            if (map_info(fd).id == map_ids[j])
                return true;
    }
    return false;
}

static void close_folder(DIR **folder)
{
    if (*folder)
        closedir(*folder);
}

/* The control block goes first: without it, what is left counts as not loaded. */
enum result pins_clear(const struct pins *pins, bool *removed)
{
    CLEANUP(close_folder) DIR *folder = opendir(pins->path);

    if (!folder)
        return errno == ENOENT ? RESULT_OK : FAIL("cannot read %s: %m", pins->path);
    TRY(unpin(pins, map_pin_name(MAP_CONTROL), removed));
    for (const struct dirent *entry; (entry = readdir(folder));)
        TRY(unpin(pins, entry->d_name, removed));
    return RESULT_OK;
}
