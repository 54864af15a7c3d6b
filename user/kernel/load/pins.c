#include "kernel/load/pins.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <mntent.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "host/proc.h"
#include "policy/text/path.h"
#include "util/memory.h"
#include "util/output.h"
#include "util/text.h"

enum {
    SOURCE_SIZE = 256
};

static bool is_on_bpffs(const char *path)
{
    struct statfs system;

    return statfs(path, &system) == 0 && (uint32_t)system.f_type == BPF_FS_MAGIC;
}

/* The lock keeps two commands from mounting one over the other. Returns an errno, or 0. */
static int mount_once(void)
{
    AUTO_CLOSE const int point = open(BPFFS_PATH, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (point < 0 || flock(point, LOCK_EX))
        return errno;
    if (is_on_bpffs(BPFFS_PATH))
        return 0;
    return mount("bpf", BPFFS_PATH, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0700") ? errno
                                                                                          : 0;
}

/* `ip netns exec` gives the namespace's name as the source of its /sys. */
static void read_sys_source(const char *process, char source[SOURCE_SIZE])
{
    AUTO_FREE char *path = format_text("%s/mounts", process);
    AUTO_FCLOSE FILE *mounts = fopen(path, "re");

    source[0] = '\0';
    for (const struct mntent *entry; mounts && (entry = getmntent(mounts));)
        if (strcmp(entry->mnt_dir, "/sys") == 0)
            text_copy(source, SOURCE_SIZE, entry->mnt_fsname);
}

static bool shares_root(const char *process)
{
    AUTO_FREE char *path = format_text("%s/root", process);
    struct stat theirs, ours;

    return !stat(path, &theirs) && !stat("/", &ours) && theirs.st_dev == ours.st_dev &&
           theirs.st_ino == ours.st_ino;
}

/* The mount namespace from which `ip netns exec` was run, or -1. Never one outside a container. */
static int open_outer_namespace(void)
{
    char ours[SOURCE_SIZE], theirs[SOURCE_SIZE];

    read_sys_source("/proc/self", ours);
    for (pid_t pid = getppid(); pid > 0; pid = parent_of(pid)) {
        AUTO_FREE char *process = format_text("/proc/%d", pid);
        AUTO_FREE char *namespace = format_text("%s/ns/mnt", process);

        if (!shares_root(process))
            break;
        read_sys_source(process, theirs);
        if (*theirs && strcmp(ours, theirs) != 0)
            return open(namespace, O_RDONLY | O_CLOEXEC);
    }
    return -1;
}

struct loan {
    int namespace;
    bool may_mount;
    int tree;
    int error;
};

/* A thread of its own, because entering a mount namespace resets the root and working directory. */
static void *borrow(void *argument)
{
    struct loan *loan = argument;

    if (unshare(CLONE_FS) || setns(loan->namespace, CLONE_NEWNS))
        loan->error = errno;
    else if (loan->may_mount)
        loan->error = mount_once();
    if (!loan->error && is_on_bpffs(BPFFS_PATH)) {
        loan->tree = open_tree(AT_FDCWD, BPFFS_PATH, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
        loan->error = loan->tree < 0 ? errno : 0;
    }
    return NULL;
}

static int bring_in(int namespace, bool may_mount)
{
    struct loan loan = {.namespace = namespace, .may_mount = may_mount, .tree = -1};
    pthread_t thread;
    const int error = pthread_create(&thread, NULL, borrow, &loan);

    if (error)
        return error;
    pthread_join(thread, NULL);

    AUTO_CLOSE const int tree = loan.tree;

    if (tree >= 0 && move_mount(tree, "", AT_FDCWD, BPFFS_PATH, MOVE_MOUNT_F_EMPTY_PATH))
        return errno;
    return loan.error;
}

/*
 * Makes a lasting bpffs show at BPFFS_PATH, if there is one or `may_mount` allows a new one.
 * `ip netns exec` hides it behind a /sys that vanishes with the command, so there the one outside
 * is brought in.
 */
static enum result bpffs_reach(bool may_mount)
{
    if (is_on_bpffs(BPFFS_PATH))
        return RESULT_OK;

    AUTO_CLOSE const int outer = open_outer_namespace();

    if (outer >= 0)
        errno = bring_in(outer, may_mount);
    else
        errno = may_mount ? mount_once() : 0;
    if (errno)
        return FAIL("cannot mount the BPF file system at " BPFFS_PATH
                    ": %m; mount one and name a folder in it with --pin-dir");
    return RESULT_OK;
}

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
