#include "traffic.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "assertions.h"
#include "util/memory.h"

/* Well within a veth's ring and a CPU's backlog, so that only the limiter loses packets. */
#define BATCH 32

static struct endpoint source_of(struct flow flow)
{
    return ON_PEER(flow.from ? flow.from : CLIENT4, flow.sport);
}

static struct endpoint target_of(struct flow flow)
{
    static const char *const addresses[LINK_COUNT][2] = {{SERVER4, SERVER6}, {SECOND4, SECOND6}};
    const char *usual = addresses[flow.link][is_ipv6(source_of(flow).address)];

    return ON_SERVER(flow.to ? flow.to : usual, flow.port ? flow.port : SERVICE_PORT);
}

unsigned count_datagrams(unsigned count, struct flow flow)
{
    AUTO_CLOSE const int receiver = udp_open(target_of(flow));
    AUTO_CLOSE const int sender = udp_connect(source_of(flow), target_of(flow));

    for (unsigned sent = 1; sent <= count; sent++) {
        udp_send(sender, flow.size ? flow.size : 32);
        if (sent % BATCH == 0 || sent == count)
            lab_settle(flow.link);
    }
    return udp_drain(receiver);
}

struct handshakes count_handshakes(unsigned count, struct flow flow)
{
    AUTO_CLOSE __attribute__((unused)) const int listener = tcp_listen(target_of(flow));
    struct handshakes handshakes = {0};

    for (unsigned i = 0; i < count; i++) {
        AUTO_CLOSE const int client = tcp_dial(source_of(flow), target_of(flow));
        struct tcp_info info;
        socklen_t size = sizeof(info);

        /* Twice, because a reset sent by XDP takes another queue than the marker does. */
        lab_settle(flow.link);
        lab_settle(flow.link);
        MUST(getsockopt(client, SOL_TCP, TCP_INFO, &info, &size) == 0);
        handshakes.accepted += info.tcpi_state == TCP_ESTABLISHED;
        handshakes.reset += info.tcpi_state == TCP_CLOSE;
    }
    return handshakes;
}
