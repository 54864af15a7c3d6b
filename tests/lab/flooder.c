#include "lab/flooder.h"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "lab/clock.h"
#include "lab/fail.h"

/* Packed end to end, so that sending displaces little of what the receiver has in cache. */
struct batch {
    struct iovec parts[MOST_BATCH];
    struct mmsghdr messages[MOST_BATCH];
    uint8_t bytes[MOST_BATCH * FRAME_CAPACITY];
};

struct sender sender_open(enum host host, const char *interface, struct link_end to)
{
    lab_enter(host);

    const int fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0), on = 1;
    const struct sockaddr_ll address = {
        .sll_family = AF_PACKET,
        .sll_ifindex = (int)if_nametoindex(interface),
    };

    REQUIRE(address.sll_ifindex, "the lab has no interface '%s'", interface);
    MUST(setsockopt(fd, SOL_PACKET, PACKET_QDISC_BYPASS, &on, sizeof(on)) == 0);
    MUST(bind(fd, (const struct sockaddr *)&address, sizeof(address)) == 0);
    lab_enter(HOST_SERVER);
    return (struct sender){fd, to.mac, ip(to.ipv4), ip(to.ipv6)};
}

static void build(const struct sender *sender, struct frame frame, struct wire *wire)
{
    if (!frame.to_mac)
        frame.to_mac = sender->to_mac;
    if (!frame.to && !frame.to_address.length)
        frame.to_address = frame.from.family == XL_IPV4 ? sender->to_ipv4 : sender->to_ipv6;
    frame_build(&frame, true, wire);
    wire->size = MAX(wire->size, ETH_ZLEN);
}

bool sender_send(const struct sender *sender, struct frame frame)
{
    struct wire wire;

    build(sender, frame, &wire);
    return send(sender->fd, wire.bytes, wire.size, 0) > 0;
}

static void fill(struct batch *batch, const struct flooder *flooder)
{
    uint8_t *end = batch->bytes;

    for (unsigned i = 0; i < flooder->batch; i++) {
        struct wire wire;

        build(flooder->sender, flooder->next_frame(flooder->context), &wire);
        batch->parts[i] = (struct iovec){end, wire.size};
        batch->messages[i].msg_hdr = (struct msghdr){.msg_iov = &batch->parts[i], .msg_iovlen = 1};
        end = mempcpy(end, wire.bytes, wire.size);
    }
}

uint64_t flooder_run(const struct flooder *flooder)
{
    const double start = clock_seconds();
    struct batch batch;
    uint64_t built = 0, sent = 0;

    MUST(flooder->batch >= 1 && flooder->batch <= MOST_BATCH);
    do {
        while (flooder->pace && clock_seconds() < start + (double)built / flooder->pace)
            if (!flooder->spins)
                clock_nap_ms(1);
        fill(&batch, flooder);

        const int taken = sendmmsg(flooder->sender->fd, batch.messages, flooder->batch, 0);

        sent += (uint64_t)MAX(taken, 0);
        built += flooder->batch;
    } while (flooder->after_batch(flooder->context, built));
    return sent;
}
