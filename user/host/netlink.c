#include "host/netlink.h"

#include <string.h>

#include "util/memory.h"

enum {
    DUMP_SIZE = 32768 /* the most that the kernel sends at once */
};

static void close_socket(struct mnl_socket **socket)
{
    if (*socket)
        mnl_socket_close(*socket);
}

enum result netlink_dump(struct netlink_query query, mnl_cb_t visit, void *state)
{
    CLEANUP(close_socket) struct mnl_socket *socket = mnl_socket_open2(query.bus, SOCK_CLOEXEC);
    AUTO_FREE char *buffer = allocate(DUMP_SIZE, 1);
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    int status = MNL_CB_ERROR;

    request->nlmsg_type = query.type;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    memcpy(mnl_nlmsg_put_extra_header(request, query.header_size), query.header, query.header_size);
    if (socket && mnl_socket_sendto(socket, request, request->nlmsg_len) >= 0)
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
