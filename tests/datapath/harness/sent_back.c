#include "sent_back.h"

#include <linux/if_ether.h>

static uint32_t number_at(const uint8_t *bytes, size_t size)
{
    uint32_t number = 0;

    while (size--)
        number = number << 8 | *bytes++;
    return number;
}

static void assert_swapped(const uint8_t *answer, const uint8_t *sent, size_t size)
{
    cr_assert_arr_eq(answer, sent + size, size);
    cr_assert_arr_eq(answer + size, sent, size);
}

const uint8_t *assert_returned(const struct rig *rig, struct frame sent, size_t size)
{
    const bool is_ipv4 = sent.from.family == XL_IPV4;
    const size_t address_size = is_ipv4 ? 4 : 16, header_size = is_ipv4 ? 20 : 40;
    const size_t addresses = header_size - 2 * address_size, offset = rig->sent.network;
    const uint8_t *network = rig->answer + offset, *transport = network + header_size;
    const uint16_t pseudo_sum =
        ones_sum(network + addresses, 2 * address_size, sent.protocol + size);

    ASSERT_BETWEEN(rig->result.answer_size, offset + header_size + size, rig->sent.size);
    if (offset) {
        assert_swapped(rig->answer, rig->sent.bytes, ETH_ALEN);
        cr_assert_arr_eq(rig->answer + 12, rig->sent.bytes + 12,
                         offset - 12 - (sent.pppoe ? 4 : 0));
    }
    if (offset && sent.pppoe) {
        ASSERT_COUNT(number_at(network - 4, 2), 2 + header_size + size);
        cr_assert_arr_eq(network - 2, rig->sent.bytes + offset - 2, 2);
    }
    assert_swapped(network + addresses, rig->sent.bytes + offset + addresses, address_size);
    ASSERT_COUNT(network[0], is_ipv4 ? 0x45 : 0x60);
    ASSERT_COUNT(number_at(network + (is_ipv4 ? 2 : 4), 2), (is_ipv4 ? 20 : 0) + size);
    ASSERT_COUNT(network[is_ipv4 ? 9 : 6], sent.protocol);
    ASSERT_COUNT(network[is_ipv4 ? 8 : 7], 64);
    cr_assert(!is_ipv4 || ones_sum(network, header_size, 0) == 0xffff);
    ASSERT_COUNT(number_at(transport, 2), sent.port);
    ASSERT_COUNT(number_at(transport + 2, 2), sent.source_port ? sent.source_port : CLIENT_PORT);
    ASSERT_COUNT(ones_sum(transport, size, pseudo_sum), 0xffff);
    return transport;
}

void assert_sent_back(const struct rig *rig, struct frame syn, uint8_t flags)
{
    ASSERT_COUNT(number_at(assert_returned(rig, syn, 20) + 12, 2), 0x5000 | flags);
}

static const uint8_t *transport_sent_back(const struct rig *rig)
{
    const uint8_t *network = rig->answer + rig->sent.network;

    return network + (*network >> 4 == 4 ? 20 : 40);
}

uint32_t sequence_sent_back(const struct rig *rig)
{
    return number_at(transport_sent_back(rig) + 4, 4);
}

uint32_t acknowledged(const struct rig *rig)
{
    return number_at(transport_sent_back(rig) + 8, 4);
}

struct frame answer_to(const struct rig *rig, struct frame syn)
{
    syn.tcp_flags = TH_RST;
    syn.sequence = acknowledged(rig);
    return syn;
}

enum fate send_and_answer(struct rig *rig, struct frame syn)
{
    const enum fate fate = send_frame(rig, syn);

    if (fate != CHALLENGED)
        return fate;
    if (send_frame(rig, answer_to(rig, syn)) != ANSWER)
        cr_assert_fail("%s did not take a right answer", rig->hook);
    return send_frame(rig, syn);
}

struct frame syn_ack_of(struct frame syn)
{
    syn.tcp_flags = TH_SYN | TH_ACK;
    syn.sequence = OWN_SEQUENCE;
    return reversed(syn);
}

struct frame last_of_handshake(struct frame syn)
{
    syn.tcp_flags = TH_ACK;
    syn.sequence = (syn.sequence ? syn.sequence : SEQUENCE) + 1;
    syn.acknowledgment = OWN_SEQUENCE + 1;
    return syn;
}

enum fate shake_hands(struct rig *rig, struct frame syn)
{
    const enum fate fate = send_frame(rig, syn);

    if (fate == PASSED) {
        send_out(rig, syn_ack_of(syn));
        EXPECT(rig, "+", last_of_handshake(syn));
    }
    return fate;
}
