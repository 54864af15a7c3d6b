#include "serve/callers.h"

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pwd.h>
#include <string.h>

#include "host/netlink.h"
#include "util/memory.h"
#include "util/uptime.h"

#define NO_USER ((uid_t)-1)

enum {
    FIRST_ORDINARY_USER = 1000, /* as for adduser and systemd */
    LOOPBACK_IFINDEX = 1,
    WARNING_PAUSE_MS = 60000,
    WARNING_SLOTS = 61, /* by user, so that one cannot fill the log or hide the others */
};

struct callers {
    uid_t *named;
    size_t named_count;
    struct mnl_socket *sockets;
    struct mnl_socket *routes;
    uint64_t refused;
    uint64_t quiet_until_ms[WARNING_SLOTS];
};

/* One end of a connection. An IPv4 address is never in its mapped form. */
struct end {
    uint8_t family;
    __be16 port;
    __be32 address[4];
    uint32_t scope; /* the interface of a link-local address, or 0 */
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

static struct end end_of(const union socket_address *address)
{
    const struct sockaddr_in6 *ipv6 = &address->ipv6;

    if (address->any.sa_family == AF_INET)
        return (struct end){AF_INET, address->ipv4.sin_port, {address->ipv4.sin_addr.s_addr}, 0};
    if (IN6_IS_ADDR_V4MAPPED(&ipv6->sin6_addr))
        return (struct end){AF_INET, ipv6->sin6_port, {ipv6->sin6_addr.s6_addr32[3]}, 0};

    struct end end = {AF_INET6, ipv6->sin6_port, {0}, ipv6->sin6_scope_id};

    memcpy(end.address, &ipv6->sin6_addr, sizeof(end.address));
    return end;
}

/* False once the connection has been reset. */
static bool read_peer(int fd, union socket_address *peer)
{
    return getpeername(fd, &peer->any, &(socklen_t){sizeof(*peer)}) == 0;
}

/*
 * A socket that its process has closed has no inode, and may show as root's. Where there is no
 * such connection, the kernel gives any socket that listens on its port.
 */
static int read_owner(const struct nlmsghdr *message, void *owner)
{
    const struct inet_diag_msg *socket = mnl_nlmsg_get_payload(message);

    if (socket->idiag_inode && socket->idiag_state != TCP_LISTEN &&
        socket->idiag_state != TCP_SYN_SENT)
        *(uid_t *)owner = socket->idiag_uid;
    return MNL_CB_OK;
}

/* NO_USER unless a process in this network namespace holds the peer's socket. */
static uid_t owner_of(const struct callers *callers, struct end peer, struct end own)
{
    struct inet_diag_req_v2 request = {
        .sdiag_family = peer.family,
        .sdiag_protocol = IPPROTO_TCP,
        .id = {.idiag_sport = peer.port,
               .idiag_dport = own.port,
               .idiag_if = peer.scope ?: LOOPBACK_IFINDEX, /* unbound sockets match any */
               .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    uid_t owner = NO_USER;

    memcpy(request.id.idiag_src, peer.address, sizeof(peer.address));
    memcpy(request.id.idiag_dst, own.address, sizeof(own.address));
    netlink_get(callers->sockets, SOCK_DIAG_BY_FAMILY, &request, sizeof(request), read_owner,
                &owner);
    return owner;
}

static int read_route_type(const struct nlmsghdr *message, void *type)
{
    *(uint8_t *)type = ((const struct rtmsg *)mnl_nlmsg_get_payload(message))->rtm_type;
    return MNL_CB_OK;
}

/* By its route, because a host may own whole prefixes that no interface lists. */
static bool is_remote(const struct callers *callers, struct end peer, struct end own)
{
    const uint8_t bits = peer.family == AF_INET ? 32 : 128;
    struct {
        struct rtmsg route;
        struct rtattr interface_header;
        uint32_t interface;
        struct rtattr address_header;
        __be32 address[4];
    } request = {
        .route = {.rtm_family = peer.family, .rtm_dst_len = bits},
        .interface_header = {RTA_LENGTH(sizeof(request.interface)), RTA_OIF},
        .interface = peer.scope,
        .address_header = {RTA_LENGTH(bits / 8), RTA_DST},
    };
    const size_t size = offsetof(typeof(request), address_header) + request.address_header.rta_len;
    uint8_t type = RTN_UNSPEC;

    if (memcmp(peer.address, own.address, sizeof(peer.address)) == 0)
        return false;
    memcpy(request.address, peer.address, sizeof(peer.address));

    const int error =
        netlink_get(callers->routes, RTM_GETROUTE, &request, size, read_route_type, &type);

    /* Under policy routing, another host may have no route that this question finds. */
    return error ? !is_shortage(error) : type != RTN_LOCAL;
}

static bool is_believed(const struct callers *callers, uid_t user)
{
    for (size_t i = 0; i < callers->named_count; i++)
        if (callers->named[i] == user)
            return true;
    return user < FIRST_ORDINARY_USER;
}

struct credentials callers_judge(const struct callers *callers, int fd)
{
    const struct credentials unidentified = {CALLER_UNIDENTIFIED, NO_USER};
    union socket_address peer = {0}, own = {0};

    if (!read_peer(fd, &peer) || getsockname(fd, &own.any, &(socklen_t){sizeof(own)}))
        return unidentified;

    const uid_t owner = owner_of(callers, end_of(&peer), end_of(&own));

    if (owner == NO_USER)
        return is_remote(callers, end_of(&peer), end_of(&own))
                   ? (struct credentials){CALLER_BELIEVED, NO_USER}
                   : unidentified;
    /* After a reset, the port that was looked up may have been another user's already. */
    if (!read_peer(fd, &peer))
        return unidentified;
    return (struct credentials){is_believed(callers, owner) ? CALLER_BELIEVED : CALLER_STRANGER,
                                owner};
}

/* Users go by number here, because finding a name may wait for the network. */
char *callers_refuse(struct callers *callers, struct credentials credentials)
{
    uint64_t *quiet_until_ms = &callers->quiet_until_ms[credentials.user % WARNING_SLOTS];
    AUTO_FREE char *reason =
        credentials.standing == CALLER_STRANGER
            ? format_text("the caller is the local user %u, who may not ask in a client's name; "
                          "if that is a web server, give 'xdplimit serve' --caller %u",
                          credentials.user, credentials.user)
            : format_text("the caller is on this host, and its user cannot be told: it has closed "
                          "its connection, it comes through NAT, or the kernel lacks tcp_diag");

    callers->refused++;
    if (uptime_ms() >= *quiet_until_ms) {
        warning("refused a request: %s", reason);
        *quiet_until_ms = uptime_ms() + WARNING_PAUSE_MS;
    }
    return format_text("%s\n", reason);
}

uint64_t callers_refused(const struct callers *callers)
{
    return callers->refused;
}

/* NO_USER for NULL, and for what is no such number. */
static uid_t user_numbered(const char *text)
{
    if (!text || !*text || text[strspn(text, "0123456789")])
        return NO_USER;

    const unsigned long long number = strtoull(text, NULL, 10);

    return number < NO_USER ? (uid_t)number : NO_USER;
}

/* Whoever logged in, and then became root by any means. A service has none. */
static uid_t login_user(void)
{
    AUTO_FCLOSE FILE *file = fopen("/proc/self/loginuid", "re");
    char text[sizeof("4294967295")];

    return user_numbered(file ? fgets(text, sizeof(text), file) : NULL);
}

enum result callers_open(const char *const names[], size_t count, struct callers **callers)
{
    const uid_t starters[] = {getuid(), user_numbered(getenv("SUDO_UID")), login_user()};
    struct callers *opened = *callers = allocate(1, sizeof(*opened));

    for (size_t i = 0; i < ARRAY_SIZE(starters); i++)
        APPEND(opened->named, opened->named_count, starters[i]);
    for (size_t i = 0; i < count; i++) {
        const struct passwd *account = getpwnam(names[i]);
        const uid_t user = account ? account->pw_uid : user_numbered(names[i]);

        if (user == NO_USER)
            return BAD_INPUT("there is no user '%.100s'; give --caller the name or the number of "
                             "the account that your web server runs as",
                             names[i]);
        APPEND(opened->named, opened->named_count, user);
    }
    if (netlink_open(NETLINK_SOCK_DIAG, &opened->sockets) != RESULT_OK ||
        netlink_open(NETLINK_ROUTE, &opened->routes) != RESULT_OK)
        return FAIL("cannot ask the kernel who calls: %s; allow the daemon netlink sockets",
                    error_message());
    return RESULT_OK;
}

void callers_close(struct callers **callers)
{
    if (!*callers)
        return;
    netlink_close(&(*callers)->sockets);
    netlink_close(&(*callers)->routes);
    free((*callers)->named);
    free(*callers);
    *callers = NULL;
}
