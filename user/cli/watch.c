/*
 * An event only says that it is time to look: each round opens the limiter anew, and compares its
 * roster with the interfaces that exist. So lost events, reloads and resizes need no care.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "cli/enact.h"
#include "host/netlink.h"
#include "kernel/attach/roster.h"
#include "kernel/change/find.h"
#include "kernel/load/snapshot.h"
#include "usage/meter.h"
#include "util/memory.h"
#include "util/uptime.h"

enum {
    OPTION_BACKUP = OPTION_FIRST,
    PERIOD_MS = 30000,
    RETRY_MS = 1000,
    FIRST_PAUSE_MS = 250,
};

struct watcher {
    const char *pin_dir;
    bool is_loaded;
    bool is_failing;
    pid_t backup;
    /* They wait ever longer for the next attempt, which may itself cause events. */
    struct device *failed;
    size_t failed_count;
    uint64_t pause_ms;
    uint64_t retry_ms;                /* 0 if none is due */
    struct device seen[XL_MAX_LINKS]; /* by link */
};

static bool has_failed(const struct watcher *watcher, const struct wanted_interface *wanted)
{
    for (size_t i = 0; i < watcher->failed_count; i++)
        if (watcher->failed[i].ifindex == wanted->ifindex &&
            !strcmp(watcher->failed[i].name, wanted->name))
            return true;
    return false;
}

/* The programs know the Ethernet address, which udev or a hypervisor sets just after creation. */
static void follow_address(struct watcher *watcher, struct limiter *limiter,
                           const struct link_status *link)
{
    struct device now, *seen = &watcher->seen[link->link];
    bool same_code;

    if (link->elsewhere || !link_has_program(link) || device_find(link->name, &now) != RESULT_OK)
        return;
    if (now.ifindex == seen->ifindex && now.station != seen->station &&
        link_upgrade(limiter, link, &same_code) != RESULT_OK)
        warning("%s", error_message());
    *seen = now;
}

/* A shadowed interface is left so, or two programs could fight over the first place for ever. */
static enum result find_changes(struct watcher *watcher, struct limiter *limiter,
                                struct link_changes *changes)
{
    CLEANUP(roster_free) struct roster roster = {0};
    CLEANUP(wanted_interfaces_free) struct wanted_interfaces wanted = {0};
    struct link_status links[XL_MAX_LINKS];
    size_t count;

    TRY(roster_read(limiter, &roster));
    TRY(roster_resolve(&roster, &wanted));
    TRY(links_status(limiter, links, &count));
    for (size_t i = 0; i < count; i++)
        follow_address(watcher, limiter, &links[i]);
    for (size_t i = 0; i < wanted.count; i++) {
        const struct wanted_interface *each = &wanted.items[i];
        const struct link_status *link = link_of_wanted(links, count, each);
        struct device device = {.ifindex = each->ifindex};

        if (!each->ifindex || has_failed(watcher, each) ||
            (link && link_has_program(link) && !strcmp(link_name(limiter, link->link), each->name)))
            continue;
        memcpy(device.name, each->name, sizeof(device.name));
        if (!link_changes_offer(changes, each->name, link ? MODE_AUTO : each->entry->mode))
            APPEND(watcher->failed, watcher->failed_count, device);
    }
    return RESULT_OK;
}

static enum result attach_wanted(struct watcher *watcher)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(link_changes_free) struct link_changes changes = {0};
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};

    watcher->is_loaded = false;
    TRY(limiter_find(watcher->pin_dir, ACCESS_CHANGE, &limiter));
    watcher->is_loaded = limiter_is_loaded(limiter);
    if (!watcher->is_loaded)
        return RESULT_OK;
    TRY(links_reclaim(limiter));
    TRY(find_changes(watcher, limiter, &changes));
    if (!changes.count)
        return RESULT_OK;
    /* Long lists take a while to read, and are needed only if the policy is compiled again. */
    TRY(snapshot_take(limiter, SNAPSHOT_OUTLINE, &snapshot));
    if (rules_name_interfaces(snapshot.written)) {
        snapshot_free(&snapshot);
        TRY(snapshot_take(limiter, SNAPSHOT_WRITTEN, &snapshot));
        policy_drop_rules(snapshot.written, rule_has_ended);
    }
    TRY(change_make(limiter, snapshot.written, false, &changes));
    for (size_t i = 0; i < changes.count; i++) {
        if (changes.items[i].link == NO_LINK)
            APPEND(watcher->failed, watcher->failed_count, changes.items[i].device);
        else
            watcher->seen[changes.items[i].link] = changes.items[i].device;
    }
    report_links(limiter, &changes);
    return RESULT_OK;
}

static void look(struct watcher *watcher)
{
    const bool was_failing = watcher->is_failing;

    if (watcher->retry_ms && uptime_ms() >= watcher->retry_ms)
        watcher->failed_count = watcher->retry_ms = 0;
    watcher->is_failing = attach_wanted(watcher) != RESULT_OK;
    if (!watcher->failed_count) {
        watcher->pause_ms = 0;
    } else if (!watcher->retry_ms) {
        watcher->pause_ms = xl_min(2 * watcher->pause_ms ?: FIRST_PAUSE_MS, PERIOD_MS);
        watcher->retry_ms = uptime_ms() + watcher->pause_ms;
    }
    if (watcher->is_failing && !was_failing)
        warning("%s", error_message());
    fflush(stdout);
}

/* In a process of its own, as the disk may be slow. It reports its own failure. */
static void start_backup(struct watcher *watcher)
{
    char *const arguments[] = {"xdplimit", "backup", "--pin-dir", (char *)watcher->pin_dir, NULL};
    posix_spawn_file_actions_t files;

    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);

    const int fault =
        posix_spawn(&watcher->backup, "/proc/self/exe", &files, NULL, arguments, environ);

    posix_spawn_file_actions_destroy(&files);
    if (fault) {
        warning("cannot start a backup: %s", strerror(fault));
        watcher->backup = 0;
    }
}

/* ENOBUFS says that some were lost. */
static void discard_events(int fd)
{
    while (recv(fd, NULL, 0, MSG_DONTWAIT | MSG_TRUNC) >= 0 || errno == ENOBUFS)
        continue;
}

/* Held back until a round is over. */
static int open_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

static enum result run(const struct call *call)
{
    CLEANUP(netlink_close) struct mnl_socket *events = NULL;
    struct watcher watcher = {.pin_dir = call->pin_dir};
    struct pins pins;
    const enum result reachable = pins_open(call->pin_dir, ACCESS_READ, &pins);

    pins_close(&pins);
    TRY(reachable);

    AUTO_CLOSE const int signals = open_signals();

    if (signals < 0 || netlink_open(NETLINK_ROUTE, &events) != RESULT_OK ||
        mnl_socket_bind(events, RTMGRP_LINK, MNL_SOCKET_AUTOPID))
        return FAIL("cannot listen for interfaces: %m");

    struct pollfd sources[] = {{signals, POLLIN, 0}, {mnl_socket_get_fd(events), POLLIN, 0}};

    puts("watching for interfaces");
    for (uint64_t due_ms = 0; !sources[0].revents;) {
        const bool is_due = uptime_ms() >= due_ms;

        if (is_due) {
            due_ms = uptime_ms() + PERIOD_MS;
            watcher.is_failing = false;
        }
        discard_events(sources[1].fd);
        look(&watcher);
        if (watcher.backup && waitpid(watcher.backup, NULL, WNOHANG))
            watcher.backup = 0;
        if (is_due && option(call, OPTION_BACKUP) && watcher.is_loaded && !watcher.backup)
            start_backup(&watcher);
        if (watcher.is_failing)
            poll(sources, 1, RETRY_MS);
        else
            poll(sources, ARRAY_SIZE(sources),
                 (int)xl_excess(xl_min(due_ms, watcher.retry_ms ?: due_ms), uptime_ms()));
    }
    if (watcher.backup)
        waitpid(watcher.backup, NULL, 0);
    free(watcher.failed);
    return RESULT_OK;
}

const struct command watch_command = {
    .name = "watch",
    .summary = "Attach the policy's interfaces as they appear",
    .help = "Keep running, and attach each interface of this network namespace that the policy "
            "names or matches as soon as it appears. xdplimit.service runs this for you, as "
            "xdplimit-watch.service.\vExample:\n"
            "  xdplimit attach 'tap*' && xdplimit watch",
    .options =
        (const struct argp_option[]){
            {"backup", OPTION_BACKUP, NULL, 0,
             "Also back up bans and budgets to " DEFAULT_STATE_DIR ", now and every 30 s", 0},
            {0},
        },
    .run = run,
};
