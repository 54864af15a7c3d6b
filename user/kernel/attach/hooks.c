#include "kernel/attach/hooks.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/if_link.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <xdp/libxdp.h>

#include "host/netlink.h"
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

/* The kernel's XDP_FLAGS_ for native or generic. */
static uint32_t xdp_mode_flags(enum attach_mode mode)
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

static enum xdp_attach_mode libxdp_mode(enum attach_mode mode)
{
    return mode == MODE_NATIVE ? XDP_MODE_NATIVE : XDP_MODE_SKB;
}

static enum result xdp_refusal(int error)
{
    switch (error) {
    case EOPNOTSUPP:
        return FAIL("its driver does not support XDP as it is set up");
    case EBUSY:
    case EEXIST:
        return FAIL("another XDP program holds it");
    case EACCES:
        return FAIL("the kernel's verifier refused the program, as --verbose shows");
    case EINVAL:
    case ERANGE:
    case ENOSPC:
        return FAIL("its driver refused XDP (%s), often for a large MTU or too few free queues",
                    strerror(error));
    default:
        return FAIL("%s", strerror(error));
    }
}

enum result hook_attach(uint32_t ifindex, const struct interface_program *program)
{
    if (!program->xdp)
        return tc_attach((struct tc_hook){ifindex, TC_INGRESS}, program->fd);

    const int error =
        -xdp_program__attach(program->xdp, (int)ifindex, libxdp_mode(program->first_need.mode), 0);

    if (error)
        return xdp_refusal(error);
    program_report(xdp_program__fd(program->xdp));
    return RESULT_OK;
}

/* Only if the old program is still the one there. An `fd` of -1 detaches it. */
static int swap_xdp(uint32_t ifindex, const struct attachment *old, int fd)
{
    AUTO_CLOSE const int old_fd = bpf_prog_get_fd_by_id(old->program_id);
    LIBBPF_OPTS(bpf_xdp_attach_opts, options, .old_prog_fd = old_fd);

    if (old_fd < 0)
        return errno;
    return -bpf_xdp_attach((int)ifindex, fd, xdp_mode_flags(old->mode) | XDP_FLAGS_REPLACE,
                           &options);
}

static struct tc_hook tc_hook_of(uint32_t ifindex, const struct attachment *attachment)
{
    return (struct tc_hook){ifindex, attachment->is_egress ? TC_EGRESS : TC_INGRESS};
}

enum result hook_replace(uint32_t ifindex, const struct attachment *old, int fd)
{
    if (old->mode == MODE_TC)
        return tc_replace(tc_hook_of(ifindex, old), &old->tc, fd);

    const int error = swap_xdp(ifindex, old, fd);

    return error ? FAIL("%s", strerror(error)) : RESULT_OK;
}

static int leave_dispatcher(uint32_t ifindex, const struct attachment *attachment)
{
    struct xdp_program *program = xdp_program__from_id(attachment->program_id);
    int error = (int)-libxdp_get_error(program);

    if (!error) {
        error = -xdp_program__detach(program, (int)ifindex, libxdp_mode(attachment->mode), 0);
        xdp_program__close(program);
    }
    return error;
}

static enum result take_off(uint32_t ifindex, const struct attachment *attachment)
{
    if (attachment->mode == MODE_TC)
        return tc_detach(tc_hook_of(ifindex, attachment), &attachment->tc);

    const int error = attachment->dispatched ? leave_dispatcher(ifindex, attachment)
                                             : swap_xdp(ifindex, attachment, -1);

    return error ? FAIL("%s", strerror(error)) : RESULT_OK;
}

enum result hook_detach(uint32_t ifindex, const struct attachment *attachment)
{
    char name[IF_NAMESIZE];

    if (take_off(ifindex, attachment) == RESULT_OK)
        return RESULT_OK;
    TRY(interface_name(ifindex, name));

    /* An interface that is gone took its programs with it. */
    if (!*name)
        return RESULT_OK;
    return FAIL("cannot detach from %s: %s; try again with --verbose", name, error_message());
}
