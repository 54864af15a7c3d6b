#include "lab/attack.h"

#include <string.h>
#include <sys/param.h>

enum {
    UDP_HEADER_SIZE = 8,
    MOST_WHOLE_PAYLOAD = 1440,
    FRAGMENT_SIZE = 1448, /* a multiple of 8 that fits both families */
};

static const struct vector *choose_vector(struct attacker *attacker)
{
    const struct vector *vectors = attacker->attack->vectors;
    unsigned total = 0;

    if (attacker->attack->changes)
        return &vectors[attacker->has_changed];
    for (size_t i = 0; i < MOST_VECTORS; i++)
        total += vectors[i].weight;
    for (unsigned left = dice_between(&attacker->mix.dice, 0, total - 1); left >= vectors->weight;)
        left -= vectors++->weight;
    return vectors;
}

static struct frame next_fragment(struct attacker *attacker)
{
    struct frame *frame = &attacker->last;

    frame->fragment = LATER_FRAGMENT;
    frame->fragment_offset += FRAGMENT_SIZE;
    frame->payload_size = MIN(attacker->bytes_left, FRAGMENT_SIZE);
    attacker->bytes_left -= frame->payload_size;
    frame->more_fragments = attacker->bytes_left;
    return *frame;
}

/* A first fragment's payload replaces the transport header, so it starts with one. */
static void start_fragments(struct attacker *attacker, struct frame *frame, uint32_t size)
{
    const uint16_t header[] = {htons(frame->source_port), htons(frame->port),
                               htons(UDP_HEADER_SIZE + size), 0};
    uint8_t *payload = attacker->mix.payload;

    memmove(payload + sizeof(header), payload, FRAGMENT_SIZE - sizeof(header));
    memcpy(payload, header, sizeof(header));
    frame->fragment = FIRST_FRAGMENT;
    frame->datagram = dice_roll(&attacker->mix.dice);
    frame->payload_size = FRAGMENT_SIZE;
    attacker->bytes_left = UDP_HEADER_SIZE + size - FRAGMENT_SIZE;
}

static struct frame frame_of(struct attacker *attacker, const struct vector *vector)
{
    struct dice *dice = &attacker->mix.dice;
    const uint32_t size =
        dice_between(dice, vector->least_size, MAX(vector->most_size, vector->least_size));
    uint8_t *payload = attacker->mix.payload;
    struct frame frame = {
        .protocol =
            vector->protocol == ANY_PROTOCOL ? dice_between(dice, 0, 254) : vector->protocol,
        .tcp_flags = vector->tcp_flags == ANY_FLAGS ? dice_between(dice, 1, 63) : vector->tcp_flags,
        .icmp_type = vector->icmp_type,
        .source_port = vector->source_port ?: dice_between(dice, 1024, UINT16_MAX),
        .port = vector->port
                    ? dice_between(dice, vector->port, MAX(vector->last_port, vector->port))
                    : dice_between(dice, 1, UINT16_MAX),
        .sequence = dice_roll(dice),
        .acknowledgment = dice_roll(dice),
        .payload = payload,
        .payload_size = MIN(size, MOST_WHOLE_PAYLOAD),
    };

    /* No rule sees past the first 64 bytes. */
    memset(payload, 0, MOST_PAYLOAD);
    dice_fill(dice, payload, vector->is_zeroed ? 0 : 128);
    if (vector->start)
        memcpy(payload + vector->start_offset, vector->start, vector->start_size);
    if (size > MOST_WHOLE_PAYLOAD)
        start_fragments(attacker, &frame, size);
    return frame;
}

struct frame attacker_next(struct attacker *attacker)
{
    if (attacker->bytes_left)
        return next_fragment(attacker);

    const struct vector *vector = choose_vector(attacker);
    const uint64_t number = dice_roll(&attacker->mix.dice);
    const struct frame sender =
        frame_from_host(vector->is_ipv6 ? XL_IPV6 : XL_IPV4,
                        vector->sources ? 1ULL << 40 | number % vector->sources : number);
    struct frame *frame = &attacker->last;

    *frame = vector->copies_calm ? mix_next_of(&attacker->mix, vector->kind)
                                 : frame_of(attacker, vector);
    frame->from = sender.from;
    frame->hop_limit = vector->ttl ?: sender.hop_limit;
    frame->traffic_class = ATTACK_CLASS;
    return vector->loses_firsts ? next_fragment(attacker) : *frame;
}
