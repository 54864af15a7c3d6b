#include "traffic.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "assertions.h"
#include "lab/machine.h"
#include "util/memory.h"

/* Well within a veth's ring and a CPU's backlog, so that only the limiter loses packets. */
#define BATCH 32

#define FILE_SIZE 300000

const struct family lab_families[2] = {
    {SERVER4, SECOND4, INNER4, CLIENT4},
    {SERVER6, SECOND6, INNER6, CLIENT6},
};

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

static unsigned count_over(enum link link, int sender, int receiver, unsigned count, size_t size)
{
    for (unsigned sent = 1; sent <= count; sent++) {
        udp_send(sender, size);
        if (sent % BATCH == 0 || sent == count)
            lab_settle(link);
    }
    return udp_drain(receiver);
}

unsigned count_delivered(int sender, int receiver, unsigned count, size_t size)
{
    return count_over(LINK_FIRST, sender, receiver, count, size);
}

unsigned count_datagrams(unsigned count, struct flow flow)
{
    AUTO_CLOSE const int receiver = udp_open(target_of(flow));
    AUTO_CLOSE const int sender = udp_connect(source_of(flow), target_of(flow));

    return count_over(flow.link, sender, receiver, count, flow.size ? flow.size : 32);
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

void assert_carries(int from, int to)
{
    ASSERT_COUNT(tcp_transfer(from, to, FILE_SIZE, patience_ms()), FILE_SIZE);
}

void assert_carries_nothing(int from, int to)
{
    ASSERT_COUNT(tcp_transfer(from, to, FILE_SIZE, 300), 0);
}

void assert_replies_reach(struct endpoint local, const char *remote)
{
    const struct connection web = tcp_connect(local, ON_PEER(remote, 443));

    assert_carries(web.server, web.client);
    tcp_close(web);
    for (int connected = 0; connected <= 1; connected++) {
        cr_assert(udp_query(local, ON_PEER(remote, 53), connected, 100), "to %s", local.address);
        cr_assert(udp_query(local, ON_PEER(remote, 53), connected, 4000), "fragments to %s",
                  local.address);
    }
}
