#include "kernel/load/bpffs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "host/proc.h"
#include "util/memory.h"
#include "util/text.h"

enum {
    SOURCE_SIZE = 256
};

bool is_on_bpffs(const char *path)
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

enum result bpffs_reach(bool may_mount)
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
