#include "sections/forged.h"

#include "lab/command.h"
#include "rig/clients.h"

/* In Linux's default range for outgoing connections. No socket has it. */
enum {
    EPHEMERAL_PORT = 50000
};

static const struct label labels[FORGED_FLOODS] = {
    [FORGED_ONCE] = {"once", "Every source new"},
    [FORGED_TWICE] = {"twice", "Each source twice"},
    [FORGED_IPV6] = {"ipv6", "IPv6, through a /32"},
    [FORGED_EPHEMERAL] = {"ephemeral", "At an ephemeral port"},
};

const char *forged_title(size_t flood)
{
    return labels[flood].title;
}

struct traffic forged_traffic(size_t flood)
{
    return (struct traffic){
        .port = flood == FORGED_EPHEMERAL ? EPHEMERAL_PORT : SERVICE_PORT,
        .family = flood == FORGED_IPV6 ? XL_IPV6 : XL_IPV4,
        .twice = flood == FORGED_TWICE,
        .two_cpus = true,
    };
}

struct scene forged_scene(const char *section, size_t flood, unsigned packets, enum period period)
{
    return (struct scene){
        text("%s/%s", section, labels[flood].name), WITH(XDPLIMIT_XDP),
        .setup = {POLICY_ONE, forged_traffic(flood).family, packets, .period = period}};
}

void forged_prepare(size_t flood)
{
    relay_open();
    relay_take_answers();
    sink_install(forged_traffic(flood).family);
}
