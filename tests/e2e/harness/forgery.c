#include "forgery.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "assertions.h"
#include "command.h"
#include "json.h"

enum {
    SOURCES = 1 << 16,
    /* Odd, so that it reaches every source, and neighbours in time are far apart. */
    SOURCE_STEP = 257,
    FIRST_SOURCE_PORT = 20000,
    SOURCE_PORTS = 10000,
};

static struct frame vary(struct frame frame, uint32_t number)
{
    const enum xl_family either = number % 2 ? XL_IPV6 : XL_IPV4;

    /* From the second /16, as the fleet has the first. */
    if (!frame.from.length)
        frame.from = nth_source(frame.to_address.length ? frame.to_address.family : either,
                                SOURCES + number * SOURCE_STEP % SOURCES);
    if (!frame.source_port)
        frame.source_port = FIRST_SOURCE_PORT + number % SOURCE_PORTS;
    frame.sequence = number;
    frame.icmp_type = frame.from.family == XL_IPV4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST;
    return frame;
}

void forge(unsigned count, struct frame model)
{
    static struct sender sender;
    static uint32_t number;

    if (!number)
        sender = sender_open(HOST_PEER, "wire", lab_server_end(LINK_FIRST));
    for (unsigned sent = 1; sent <= count; sent++) {
        MUST(sender_send(&sender, vary(model, ++number)));
        if (sent % MOST_BATCH == 0 || sent == count)
            lab_settle(LINK_FIRST);
    }
}

void forge_through_gateway(void)
{
    /* A new address empties the peer's table of neighbours. */
    run("ip -n peer link set wire address %1$s; server=$(cat /sys/class/net/wan/address);"
        "ip -n peer neighbour replace " SERVER4 " dev wire lladdr $server;"
        "ip -n peer neighbour replace " SERVER6 " dev wire lladdr $server;"
        "ip neighbour replace " GATEWAY4 " dev wan lladdr %1$s;"
        "ip neighbour replace " GATEWAY6 " dev wan lladdr %1$s",
        "02:00:00:00:00:02");
}

long long packets_received(enum host host)
{
    lab_enter(host);

    const char *counts = run("nstat -aszj IpInReceives Ip6InReceives");

    lab_enter(HOST_SERVER);
    return json_integer_at(counts, "kernel.IpInReceives") +
           json_integer_at(counts, "kernel.Ip6InReceives");
}
