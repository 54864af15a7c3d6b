#include "kernel/attach/tc.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <string.h>

#include "host/netlink.h"
#include "util/memory.h"

/* Reading an interface's TC filters through netlink. libbpf can ask only for one that it knows. */

static enum result dump(uint16_t type, struct tcmsg subject, mnl_cb_t visit, void *state)
{
    return netlink_dump((struct netlink_query){NETLINK_ROUTE, type, &subject, sizeof(subject)},
                        visit, state);
}

static const struct nlattr *attribute_of(const struct nlmsghdr *message, uint16_t type)
{
    return netlink_attribute(message, sizeof(struct tcmsg), type);
}

static const char *kind_of(const struct nlmsghdr *message)
{
    const struct nlattr *kind = attribute_of(message, TCA_KIND);

    return kind ? mnl_attr_get_str(kind) : "";
}

struct qdisc_search {
    struct tc_hook hook;
    bool found;
};

/* The older `ingress` qdisc would take a filter meant for egress, and run it on ingress. */
static int visit_qdisc(const struct nlmsghdr *message, void *state)
{
    const struct tcmsg *qdisc = mnl_nlmsg_get_payload(message);
    struct qdisc_search *search = state;

    if (qdisc->tcm_ifindex == (int)search->hook.ifindex && qdisc->tcm_parent == TC_H_CLSACT)
        search->found = search->hook.direction == TC_INGRESS || !strcmp(kind_of(message), "clsact");
    return MNL_CB_OK;
}

/* Whether the interface has a qdisc that takes filters in this direction. */
static enum result tc_filters_possible(struct tc_hook hook, bool *possible)
{
    struct qdisc_search search = {hook, false};

    TRY(dump(RTM_GETQDISC, (struct tcmsg){0}, visit_qdisc, &search));
    *possible = search.found;
    return RESULT_OK;
}

static bool may_carry_ip(uint16_t protocol)
{
    return protocol == ETH_P_ALL || protocol == ETH_P_IP || protocol == ETH_P_IPV6 ||
           protocol == ETH_P_8021Q || protocol == ETH_P_8021AD || protocol == ETH_P_PPP_SES;
}

static uint32_t program_of(const struct nlmsghdr *message)
{
    const struct nlattr *id = netlink_nested(attribute_of(message, TCA_OPTIONS), TCA_BPF_ID);

    return id ? mnl_attr_get_u32(id) : 0;
}

static int visit_filter(const struct nlmsghdr *message, void *state)
{
    const struct tcmsg *filter = mnl_nlmsg_get_payload(message);
    const struct nlattr *chain = attribute_of(message, TCA_CHAIN);
    const bool is_bpf = !strcmp(kind_of(message), "bpf");
    struct tc_entries *entries = state;
    struct tc_entry entry = {
        .program_id = is_bpf ? program_of(message) : 0,
        .priority = TC_H_MAJ(filter->tcm_info) >> 16,
        .handle = filter->tcm_handle,
        .may_shadow = may_carry_ip(ntohs(TC_H_MIN(filter->tcm_info))),
    };

    /* A message with no handle heads each priority. Other kinds may match by that alone. */
    if ((chain && mnl_attr_get_u32(chain)) || (is_bpf && !entry.handle))
        return MNL_CB_OK;
    snprintf(entry.label, sizeof(entry.label), "the %s filter at priority %u", kind_of(message),
             entry.priority);
    APPEND(entries->items, entries->count, entry);
    return MNL_CB_OK;
}

static enum result append_class(uint32_t ifindex, uint32_t minor, struct tc_entries *entries)
{
    const struct tcmsg subject = {.tcm_ifindex = (int)ifindex,
                                  .tcm_parent = TC_H_MAKE(TC_H_CLSACT, minor)};

    return dump(RTM_GETTFILTER, subject, visit_filter, entries);
}

/* Those of chain 0, where each packet starts, in the order in which they run. The `ingress` qdisc
 * gives its filters for any class, even one that clsact lacks. That tells the two apart without a
 * list of every interface's qdiscs. */
static enum result tc_filters_append(struct tc_hook hook, struct tc_entries *entries)
{
    enum {
        CLASS_THAT_CLSACT_LACKS = 1
    };
    CLEANUP(tc_entries_free) struct tc_entries of_any_class = {0};

    if (hook.direction == TC_INGRESS)
        return append_class(hook.ifindex, TC_H_MIN_INGRESS, entries);
    TRY(append_class(hook.ifindex, CLASS_THAT_CLSACT_LACKS, &of_any_class));
    return of_any_class.count ? RESULT_OK : append_class(hook.ifindex, TC_H_MIN_EGRESS, entries);
}

/* Of Linux 6.6's <linux/bpf.h>, under names that do not clash with it. */
enum {
    TCX_TYPE_INGRESS = 46,
    TCX_TYPE_EGRESS = 47,
    TCX_FLAG_BEFORE = 1 << 3, /* with no program named, before all */
    TCX_MOST_PROGRAMS = 64,
};

enum {
    /* Far from the small handles under which other programs replace their own filters. */
    HANDLE_BASE = 0x78000000,
    LAST_PRIORITY = UINT16_MAX,
};

struct tcx_programs {
    bool supported;
    uint32_t count;
    uint32_t ids[TCX_MOST_PROGRAMS];
};

static enum bpf_attach_type tcx_type(struct tc_hook hook)
{
    return (enum bpf_attach_type)(hook.direction == TC_INGRESS ? TCX_TYPE_INGRESS
                                                               : TCX_TYPE_EGRESS);
}

static struct bpf_tc_hook clsact_of(struct tc_hook hook)
{
    LIBBPF_OPTS(bpf_tc_hook, clsact, .ifindex = (int)hook.ifindex,
                .attach_point = hook.direction == TC_INGRESS ? BPF_TC_INGRESS : BPF_TC_EGRESS);

    return clsact;
}

/* `status` is libbpf's: 0, or a negative errno. */
static enum result outcome(int status)
{
    return status ? FAIL("%s", strerror(-status)) : RESULT_OK;
}

static enum result tcx_query(struct tc_hook hook, struct tcx_programs *programs)
{
    *programs = (struct tcx_programs){.count = TCX_MOST_PROGRAMS};

    const int status =
        bpf_prog_query((int)hook.ifindex, tcx_type(hook), 0, NULL, programs->ids, &programs->count);

    programs->supported = status != -EINVAL;
    if (status)
        programs->count = 0;
    return status == -EINVAL || status == -ENODEV ? RESULT_OK : outcome(status);
}

static struct bpf_prog_info program_info(int fd)
{
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);

    bpf_obj_get_info_by_fd(fd, &info, &size);
    return info;
}

static enum result identify_program(struct tc_entry *entry)
{
    AUTO_CLOSE const int fd = bpf_prog_get_fd_by_id(entry->program_id);

    if (fd < 0 && fd != -ENOENT)
        return outcome(fd);

    const struct bpf_prog_info info = program_info(fd);

    if (fd < 0 || !strncmp(info.name, PROGRAM_NAME_PREFIX, strlen(PROGRAM_NAME_PREFIX)))
        entry->may_shadow = false;
    if (!entry->priority)
        snprintf(entry->label, sizeof(entry->label), "the tcx program '%s' (id %u)", info.name,
                 entry->program_id);
    return RESULT_OK;
}

enum result tc_list(struct tc_hook hook, struct tc_entries *entries)
{
    struct tcx_programs programs;

    *entries = (struct tc_entries){0};
    TRY(tcx_query(hook, &programs));
    for (size_t i = 0; i < programs.count; i++)
        APPEND(entries->items, entries->count,
               ((struct tc_entry){.program_id = programs.ids[i], .may_shadow = true}));
    TRY(tc_filters_append(hook, entries));
    for (size_t i = 0; i < entries->count; i++)
        if (entries->items[i].program_id)
            TRY(identify_program(&entries->items[i]));
    return RESULT_OK;
}

void tc_entries_free(struct tc_entries *entries)
{
    free(entries->items);
    *entries = (struct tc_entries){0};
}

const struct tc_entry *tc_first_rival(const struct tc_entries *entries)
{
    for (size_t i = 0; i < entries->count; i++)
        if (entries->items[i].may_shadow)
            return &entries->items[i];
    return NULL;
}

static int put_filter(struct tc_hook hook, uint32_t priority, uint32_t handle, int fd,
                      uint32_t flags)
{
    const struct bpf_tc_hook clsact = clsact_of(hook);
    LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = fd, .flags = flags, .handle = handle,
                .priority = priority);

    return bpf_tc_attach(&clsact, &filter);
}

/* The qdisc is never destroyed: others may have put filters on it since. */
static enum result add_qdisc(struct tc_hook hook)
{
    struct bpf_tc_hook clsact = clsact_of(hook);
    const int status = bpf_tc_hook_create(&clsact);
    bool usable;

    if (status && status != -EEXIST)
        return FAIL("the kernel gave it no clsact qdisc: %s", strerror(-status));
    TRY(tc_filters_possible(hook, &usable));
    return usable ? RESULT_OK
                  : FAIL("its ingress qdisc has no egress side; replace it with clsact");
}

/* A priority holds filters of one kind and protocol only, and runs its newest BPF filter first. */
static enum result attach_filter(struct tc_hook hook, int fd)
{
    CLEANUP(tc_entries_free) struct tc_entries entries = {0};
    int status = -EINVAL;

    TRY(add_qdisc(hook));
    TRY(tc_list(hook, &entries));

    const struct tc_entry *rival = tc_first_rival(&entries);
    const uint32_t handle = HANDLE_BASE ^ program_info(fd).id;
    const uint32_t last = rival ? rival->priority : LAST_PRIORITY;

    for (uint32_t priority = 1; status == -EINVAL && priority <= last; priority++)
        status = put_filter(hook, priority, handle, fd, 0);
    if (status == -EINVAL && rival)
        return FAIL("%s would take packets first; give that filter a higher priority number",
                    rival->label);
    return status ? FAIL("the kernel refused the filter: %s", strerror(-status)) : RESULT_OK;
}

/* Not through a BPF link, which would end with its pin, and so with the BPF file system. */
enum result tc_attach(struct tc_hook hook, int fd)
{
    struct tcx_programs programs;

    TRY(tcx_query(hook, &programs));
    if (!programs.supported)
        return attach_filter(hook, fd);
    return outcome(bpf_prog_attach(fd, (int)hook.ifindex, tcx_type(hook), TCX_FLAG_BEFORE));
}

enum result tc_replace(struct tc_hook hook, const struct tc_entry *old, int fd)
{
    if (old->priority)
        return outcome(put_filter(hook, old->priority, old->handle, fd, BPF_TC_F_REPLACE));

    AUTO_CLOSE const int old_fd = bpf_prog_get_fd_by_id(old->program_id);
    LIBBPF_OPTS(bpf_prog_attach_opts, options, .flags = BPF_F_REPLACE, .replace_prog_fd = old_fd);

    return outcome(old_fd < 0
                       ? old_fd
                       : bpf_prog_attach_opts(fd, (int)hook.ifindex, tcx_type(hook), &options));
}

enum result tc_detach(struct tc_hook hook, const struct tc_entry *entry)
{
    const struct bpf_tc_hook clsact = clsact_of(hook);
    LIBBPF_OPTS(bpf_tc_opts, filter, .handle = entry->handle, .priority = entry->priority);

    if (entry->priority)
        return outcome(bpf_tc_detach(&clsact, &filter));

    AUTO_CLOSE const int fd = bpf_prog_get_fd_by_id(entry->program_id);

    return outcome(fd < 0 ? fd : bpf_prog_detach2(fd, (int)hook.ifindex, tcx_type(hook)));
}
