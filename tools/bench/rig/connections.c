#include "rig/connections.h"

#include <linux/if_packet.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lab/clock.h"
#include "lab/fail.h"

enum {
    /* A millisecond's handshakes. They stay under `guard syn`, so that none is challenged. */
    HANDSHAKES_AT_ONCE = 8
};

/* What it sends passes the interface's egress hook, where the limiter looks. */
static struct sender open_egress(void)
{
    const struct sender sender =
        sender_open(HOST_SERVER, rig_interface(), lab_server_end(LINK_FIRST));

    MUST(setsockopt(sender.fd, SOL_PACKET, PACKET_QDISC_BYPASS, &(int){0}, sizeof(int)) == 0);
    return sender;
}

/* The receiving is not threaded yet, so each frame has been handled when its send returns. */
static void shake_hands(const struct sender *egress, struct prefix client, uint16_t port)
{
    const struct sender *ingress = relay_sender(0);
    struct frame inward = SYN(client, port, .source_port = FIRST_EPHEMERAL_PORT,
                              .sequence = CLIENT_SEQUENCE, .hop_limit = MARK_WARM_UP);

    sender_send(ingress, inward);
    sender_send(egress, TCP(client.family == XL_IPV4 ? ingress->to_ipv4 : ingress->to_ipv6,
                            FIRST_EPHEMERAL_PORT, .source_port = port, .to_address = client,
                            .tcp_flags = TH_SYN | TH_ACK, .sequence = SERVER_SEQUENCE,
                            .acknowledgment = CLIENT_SEQUENCE + 1, .from_mac = ingress->to_mac,
                            .to_mac = PEER_MAC));
    inward.tcp_flags = TH_ACK;
    inward.sequence++;
    inward.acknowledgment = SERVER_SEQUENCE + 1;
    sender_send(ingress, inward);
}

void connections_open(const struct traffic *traffic)
{
    const struct sender egress = open_egress();
    struct sources sources = sources_start(traffic->pool, traffic->sources, 0);

    for (uint32_t n = 0; n < traffic->sources; n++) {
        if (n % HANDSHAKES_AT_ONCE == 0)
            clock_nap_ms(1);
        shake_hands(&egress, source_address(traffic->family, sources_next(&sources)),
                    traffic->port);
    }
    close(egress.fd);
}
