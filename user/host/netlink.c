#include "host/netlink.h"

#include <errno.h>
#include <string.h>

#include "util/memory.h"

enum {
    DUMP_SIZE = 32768 /* the most that the kernel sends at once */
};

enum result netlink_open(int bus, struct mnl_socket **socket)
{
    *socket = mnl_socket_open2(bus, SOCK_CLOEXEC);
    return *socket ? RESULT_OK : FAIL("%m");
}

void netlink_close(struct mnl_socket **socket)
{
    if (*socket)
        mnl_socket_close(*socket);
    *socket = NULL;
}

static bool send_request(const struct mnl_socket *socket, uint16_t type, uint16_t flags,
                         const void *body, size_t size, char *buffer)
{
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);

    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | flags;
    memcpy(mnl_nlmsg_put_extra_header(request, size), body, size);
    return mnl_socket_sendto(socket, request, request->nlmsg_len) >= 0;
}

/* The kernel queues its one answer before the request's system call returns. */
int netlink_get(struct mnl_socket *socket, uint16_t type, const void *body, size_t size,
                mnl_cb_t visit, void *state)
{
    _Alignas(struct nlmsghdr) char buffer[DUMP_SIZE];

    if (!send_request(socket, type, 0, body, size, buffer))
        return errno;

    const ssize_t received = recv(mnl_socket_get_fd(socket), buffer, sizeof(buffer), MSG_DONTWAIT);

    return received < 0 || mnl_cb_run(buffer, (size_t)received, 0, 0, visit, state) < 0 ? errno : 0;
}

enum result netlink_dump(struct netlink_query query, mnl_cb_t visit, void *state)
{
    CLEANUP(netlink_close) struct mnl_socket *socket = NULL;
    AUTO_FREE char *buffer = allocate(DUMP_SIZE, 1);
    int status = MNL_CB_ERROR;

    TRY(netlink_open(query.bus, &socket));
    if (send_request(socket, query.type, NLM_F_DUMP, query.header, query.header_size, buffer))
        status = MNL_CB_OK;
    while (status == MNL_CB_OK) {
        const ssize_t size = mnl_socket_recvfrom(socket, buffer, DUMP_SIZE);

        status = size < 0 ? MNL_CB_ERROR : mnl_cb_run(buffer, (size_t)size, 0, 0, visit, state);
    }
    return status == MNL_CB_STOP ? RESULT_OK : FAIL("%m");
}

static const struct nlattr *find_attribute(const void *start, size_t size, uint16_t type)
{
    const struct nlattr *attr;

    mnl_attr_for_each_payload(start, size) if (mnl_attr_get_type(attr) == type) return attr;
    return NULL;
}

const struct nlattr *netlink_attribute(const struct nlmsghdr *message, size_t header_size,
                                       uint16_t type)
{
    return find_attribute(mnl_nlmsg_get_payload_offset(message, header_size),
                          mnl_nlmsg_get_payload_len(message) - MNL_ALIGN(header_size), type);
}

const struct nlattr *netlink_nested(const struct nlattr *nest, uint16_t type)
{
    return nest ? find_attribute(mnl_attr_get_payload(nest), mnl_attr_get_payload_len(nest), type)
                : NULL;
}
