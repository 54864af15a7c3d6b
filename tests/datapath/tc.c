/* The TC hook in both directions: on tcx, or as a filter where the kernel has none. */
#include "kernel/attach/tc.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "harness/rig.h"
#include "support/privilege.h"
#include "support/tcx.h"

enum {
    LOOPBACK = 1
};

static bool datagram_arrives(void)
{
    AUTO_CLOSE const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const struct sockaddr_in self = {
        .sin_family = AF_INET, .sin_port = htons(9000), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    char byte = 0;

    MUST(bind(fd, (const struct sockaddr *)&self, sizeof(self)) == 0);
    sendto(fd, &byte, 1, 0, (const struct sockaddr *)&self, sizeof(self));
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 200) == 1;
}

static size_t count_on(enum tc_direction direction, struct tc_entry *first)
{
    CLEANUP(tc_entries_free) struct tc_entries entries = {0};

    ASSERT_OK(tc_list((struct tc_hook){LOOPBACK, direction}, &entries));
    if (entries.count)
        *first = entries.items[0];
    return entries.count;
}

static void try_direction(enum tc_direction direction, enum tc_direction other)
{
    const struct tc_hook hook = {LOOPBACK, direction};
    AUTO_CLOSE const int drop = load_foreign_program(BPF_PROG_TYPE_SCHED_CLS, TC_ACT_SHOT);
    AUTO_CLOSE const int pass = load_foreign_program(BPF_PROG_TYPE_SCHED_CLS, TC_ACT_OK);
    struct tc_entry first = {0};

    ASSERT_OK(tc_attach(hook, drop));
    cr_assert(!datagram_arrives());
    ASSERT_COUNT(count_on(other, &first), 0);
    ASSERT_OK(tc_attach(hook, pass));
    cr_assert(datagram_arrives());
    ASSERT_COUNT(count_on(direction, &first), 2);
    ASSERT_OK(tc_detach(hook, &first));
    cr_assert(!datagram_arrives());
    ASSERT_COUNT(count_on(direction, &first), 1);
    ASSERT_OK(tc_replace(hook, &first, pass));
    cr_assert(datagram_arrives());
    ASSERT_COUNT(count_on(direction, &first), 1);
    ASSERT_OK(tc_detach(hook, &first));
    ASSERT_COUNT(count_on(direction, &first), 0);
}

static void try_both_directions(void)
{
    require_privilege();
    MUST(unshare(CLONE_NEWNET) == 0);

    AUTO_CLOSE const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    MUST(ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}) == 0);
    try_direction(TC_INGRESS, TC_EGRESS);
    try_direction(TC_EGRESS, TC_INGRESS);
}

Test(tc, each_direction_has_its_own_programs)
{
    try_both_directions();
}

Test(tc, so_it_is_without_tcx)
{
    require_privilege();
    hide_tcx();
    try_both_directions();
}
