#include "kernel/attach/tc_filters.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <string.h>

#include "host/netlink.h"
#include "util/memory.h"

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

enum result tc_filters_possible(struct tc_hook hook, bool *possible)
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

/*
 * The `ingress` qdisc gives its filters for any class, even one that clsact lacks. That tells the
 * two apart without a list of every interface's qdiscs.
 */
enum result tc_filters_append(struct tc_hook hook, struct tc_entries *entries)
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
