#include "kernel/attach/attachments.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/if_link.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <xdp/libxdp.h>

#include "host/netlink.h"
#include "kernel/load/programs.h"
#include "util/memory.h"
#include "util/text.h"

#define DISPATCHER_NAME "xdp_dispatcher"

enum {
    MAX_PROGRAM_MAPS = 64
};

struct search {
    const struct limiter *limiter;
    uint32_t ifindex;
    enum claim claim;
    struct attachments *found;
};

uint32_t xdp_mode_flags(enum attach_mode mode)
{
    return mode == MODE_NATIVE ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE;
}

/* What has gone since it was listed is no error. `status` is libbpf's. */
static enum result unless_gone(int status)
{
    if (status >= 0 || status == -ENOENT || status == -ENODEV)
        return RESULT_OK;
    return FAIL("%s", strerror(-status));
}

/* With the instance and the link that the program has on this interface, if it is shared. */
static enum result read_identity(uint32_t id, uint32_t ifindex, struct xl_identity *identity)
{
    AUTO_CLOSE const int fd = bpf_map_get_fd_by_id(id);
    const struct bpf_map_info info = map_info(fd);
    const uint32_t key = 0;

    if (strcmp(info.name, SETUP_MAP_NAME) != 0 || info.value_size < sizeof(*identity))
        return unless_gone(fd);

    AUTO_FREE struct xl_identity *value = allocate(1, info.value_size);

    TRY(unless_gone(bpf_map_lookup_elem(fd, &key, value)));
    if (value->magic != XL_MAGIC)
        return RESULT_OK;
    *identity = *value;
    if (info.value_size == sizeof(struct xl_setup)) {
        const struct xl_served *served = served_find((const struct xl_setup *)value, ifindex);

        identity->instance = served ? served->instance : 0;
        identity->link = served ? served->link : XL_MAX_LINKS;
    }
    return RESULT_OK;
}

static bool is_claimed(const struct search *search, const struct xl_identity *identity,
                       const uint32_t *maps, size_t map_count)
{
    const struct pins *pins = &search->limiter->pins;

    return identity->pin_device == pins->device || search->claim == CLAIM_SAME_PATH ||
           (search->claim == CLAIM_ORPHANS && !pins_may_exist_elsewhere(pins, maps, map_count));
}

/* Adds the program if it is the limiter's. */
static enum result consider(struct search *search, struct attachment attachment,
                            bool *is_dispatcher)
{
    const struct pins *pins = &search->limiter->pins;
    AUTO_CLOSE const int fd = bpf_prog_get_fd_by_id(attachment.program_id);
    uint32_t maps[MAX_PROGRAM_MAPS] = {0};
    struct bpf_prog_info info = {.nr_map_ids = MAX_PROGRAM_MAPS, .map_ids = (uintptr_t)maps};
    uint32_t size = sizeof(info);
    struct xl_identity identity = {0};

    TRY(unless_gone(fd < 0 ? fd : bpf_obj_get_info_by_fd(fd, &info, &size)));
    if (is_dispatcher)
        *is_dispatcher = strcmp(info.name, DISPATCHER_NAME) == 0;
    if (strncmp(info.name, PROGRAM_NAME_PREFIX, strlen(PROGRAM_NAME_PREFIX)) != 0)
        return RESULT_OK;

    const uint32_t control = map_id(search->limiter->maps[MAP_CONTROL]);
    const uint32_t predecessor = map_id(search->limiter->predecessor);
    const size_t map_count = xl_min(info.nr_map_ids, MAX_PROGRAM_MAPS);

    for (size_t i = 0; i < map_count; i++) {
        attachment.current |= maps[i] == control || maps[i] == predecessor;
        TRY(read_identity(maps[i], search->ifindex, &identity));
    }
    if (!attachment.current && strncmp(identity.pin_path, pins->path, sizeof(pins->path)) != 0)
        return RESULT_OK;
    attachment.instance = identity.instance;
    attachment.link = identity.link;
    memcpy(attachment.tag, info.tag, sizeof(attachment.tag));
    if (attachment.current || is_claimed(search, &identity, maps, map_count))
        APPEND(search->found->items, search->found->count, attachment);
    else
        search->found->any_unclaimed = true;
    return RESULT_OK;
}

struct xdp_programs {
    uint32_t native;
    uint32_t generic;
};

static int read_xdp_programs(const struct nlmsghdr *message, void *state)
{
    const struct nlattr *xdp = netlink_attribute(message, sizeof(struct ifinfomsg), IFLA_XDP);
    const struct nlattr *native = netlink_nested(xdp, IFLA_XDP_DRV_PROG_ID);
    const struct nlattr *generic = netlink_nested(xdp, IFLA_XDP_SKB_PROG_ID);

    *(struct xdp_programs *)state = (struct xdp_programs){
        .native = native ? mnl_attr_get_u32(native) : 0,
        .generic = generic ? mnl_attr_get_u32(generic) : 0,
    };
    return MNL_CB_OK;
}

/* Not bpf_xdp_query(), which lists every interface to find one. */
static enum result query_xdp(uint32_t ifindex, struct xdp_programs *programs)
{
    CLEANUP(netlink_close) struct mnl_socket *socket = NULL;
    const struct ifinfomsg link = {.ifi_index = (int)ifindex};

    TRY(netlink_open(NETLINK_ROUTE, &socket));
    return unless_gone(
        -netlink_get(socket, RTM_GETLINK, &link, sizeof(link), read_xdp_programs, programs));
}

static enum result search_xdp(struct search *search, enum attach_mode mode, uint32_t program_id)
{
    struct attachment attachment = {.mode = mode, .program_id = program_id};
    enum result result = RESULT_OK;
    bool is_dispatcher = false;

    if (attachment.program_id)
        TRY(consider(search, attachment, &is_dispatcher));
    if (!is_dispatcher)
        return RESULT_OK;

    struct xdp_multiprog *dispatcher = xdp_multiprog__get_from_ifindex((int)search->ifindex);
    const int error = (int)-libxdp_get_error(dispatcher);

    /* Otherwise it is a dispatcher that this libxdp cannot read, and so cannot have joined. */
    if (error)
        return is_shortage(error) ? FAIL("%s", strerror(error)) : RESULT_OK;
    attachment.dispatched = true;
    for (struct xdp_program *member = NULL;
         result == RESULT_OK && (member = xdp_multiprog__next_prog(member, dispatcher));) {
        attachment.program_id = xdp_program__id(member);
        result = consider(search, attachment, NULL);
    }
    xdp_multiprog__close(dispatcher);
    return result;
}

static enum result search_tc(struct search *search, enum tc_direction direction)
{
    CLEANUP(tc_entries_free) struct tc_entries entries = {0};

    TRY(tc_list((struct tc_hook){search->ifindex, direction}, &entries));

    const struct tc_entry *rival = tc_first_rival(&entries);

    for (size_t i = 0; i < entries.count; i++) {
        const struct tc_entry *entry = &entries.items[i];
        struct attachment attachment = {.mode = MODE_TC,
                                        .program_id = entry->program_id,
                                        .tc = *entry,
                                        .is_egress = direction == TC_EGRESS};

        if (rival && rival < entry)
            text_copy(attachment.behind, sizeof(attachment.behind), rival->label);
        if (entry->program_id)
            TRY(consider(search, attachment, NULL));
    }
    return RESULT_OK;
}

static enum result search_hooks(struct search *search)
{
    struct xdp_programs xdp = {0};

    TRY(query_xdp(search->ifindex, &xdp));
    TRY(search_xdp(search, MODE_NATIVE, xdp.native));
    TRY(search_xdp(search, MODE_GENERIC, xdp.generic));
    TRY(search_tc(search, TC_INGRESS));
    return search_tc(search, TC_EGRESS);
}

enum result attachments_find(const struct limiter *limiter, uint32_t ifindex, enum claim claim,
                             struct attachments *found)
{
    struct search search = {limiter, ifindex, claim, found};

    *found = (struct attachments){0};
    if (!ifindex || search_hooks(&search) == RESULT_OK)
        return RESULT_OK;
    return FAIL("cannot list an interface's programs: %s", error_message());
}

void attachments_free(struct attachments *attachments)
{
    free(attachments->items);
    *attachments = (struct attachments){0};
}

struct attachment attachments_instance(const struct attachments *found, uint32_t link,
                                       uint32_t instance)
{
    for (size_t i = 0; i < found->count; i++)
        if (found->items[i].current && !found->items[i].is_egress && found->items[i].link == link &&
            found->items[i].instance == instance)
            return found->items[i];
    return (struct attachment){0};
}

const struct attachment *attachments_egress(const struct attachments *found)
{
    for (size_t i = 0; i < found->count; i++)
        if (found->items[i].current && found->items[i].is_egress)
            return &found->items[i];
    return NULL;
}

bool attachments_see_egress(const struct attachments *found)
{
    const struct attachment *egress = attachments_egress(found);

    return egress && !*egress->behind;
}

void warn_of_unclaimed(const char *interface)
{
    warning("%s is also limited from another mount namespace; unload that limiter there, or all "
            "of them here with 'xdplimit unload --force'",
            interface);
}
