/* What the newcomers guard remembers, and for how long. */
#include "harness/forged.h"

enum {
    SOURCES = 1024,
    CLIENTS = 200,
    EPOCH_MS = 8192,
    FEW = CLIENTS / 20,
};

#define CLOSED "limit dns 9/s port 53\nlimit slow 9/h port 54\nguard newcomers 1/31day"

struct clients {
    struct prefix source[CLIENTS];
};

static struct clients new_clients(void)
{
    struct clients clients;

    for (unsigned i = 0; i < CLIENTS; i++)
        clients.source[i] = new_source();
    return clients;
}

static unsigned send_from_each(struct rig *rig, const struct clients *clients, uint16_t port)
{
    unsigned passed = 0;

    for (unsigned i = 0; i < CLIENTS; i++)
        passed += send_frame(rig, UDP(clients->source[i], port)) == PASSED;
    return passed;
}

/* Each bit of the epoch changes at one of these edges. */
static void a_first_packet_is_remembered_until_the_next_epoch_ends(struct rig *rig)
{
    BEGIN(rig, CLOSED);
    exhaust_guard(rig);
    for (unsigned bit = 0; bit < 16; bit += scaled(1, 15)) {
        const uint64_t cycle_ms = (uint64_t)EPOCH_MS << (bit + 1);
        const struct clients prompt = new_clients(), late = new_clients();

        wait_ms(rig, 2 * cycle_ms - rig->now_ms % cycle_ms + cycle_ms / 2 - 1);
        exhaust_guard(rig);
        ASSERT_BETWEEN(send_from_each(rig, &prompt, 53), 0, FEW);
        ASSERT_BETWEEN(send_from_each(rig, &late, 53), 0, FEW);
        wait_ms(rig, EPOCH_MS);
        ASSERT_BETWEEN(send_from_each(rig, &prompt, 53), CLIENTS - FEW, CLIENTS);
        wait_ms(rig, 1);
        ASSERT_BETWEEN(send_from_each(rig, &late, 53), 0, FEW);
    }
}

/* This filter has 49,152 queues of seven, and the longer flood puts 2.6 in each. */
static void a_first_packet_outlasts_many_others(struct rig *rig)
{
    const struct clients early = new_clients(), later = new_clients(), last = new_clients();
    const unsigned sources_a_ms = 1000;

    BEGIN(rig, CLOSED);
    exhaust_guard(rig);
    send_from_each(rig, &early, 53);
    ASSERT_BETWEEN(flood(rig, 20, sources_a_ms), 0, 30);
    ASSERT_BETWEEN(send_from_each(rig, &early, 53), CLIENTS - FEW, CLIENTS);
    send_from_each(rig, &later, 53);
    ASSERT_BETWEEN(flood(rig, scaled(128, 1), sources_a_ms), 0, 128);
    ASSERT_BETWEEN(send_from_each(rig, &later, 53), CLIENTS - FEW, CLIENTS);

    /* A full filter keeps them for an epoch too. */
    send_from_each(rig, &last, 53);
    wait_ms(rig, EPOCH_MS);
    ASSERT_BETWEEN(send_from_each(rig, &last, 53), CLIENTS - FEW, CLIENTS);
}

/* A flood over all of IPv4 soon comes back to each /24, and that is no retry. */
static void a_retry_comes_from_the_same_address(struct rig *rig)
{
    BEGIN(rig, CLOSED "\nlimit net 999/s port 123 per /24,/48");
    exhaust_guard(rig);
    EXPECT(rig, "n", UDP(ip("192.0.2.1"), 123));
    EXPECT(rig, "n", UDP(ip("192.0.2.2"), 123));
    EXPECT(rig, "+", UDP(ip("192.0.2.1"), 123));
    EXPECT(rig, "+", UDP(ip("192.0.2.2"), 53));
}

/* Its entry changes too seldom to renew it, while five others get in for each line of the filter.
 */
static void a_client_under_a_long_window_stays_known(struct rig *rig)
{
    const struct clients clients = new_clients();
    const uint32_t others = scaled(5 * rig->limiter->control->geometry.filter_lines, 1);
    const char *quota = "limit quota 1M/day fixed port 80";
    unsigned lost = 0;

    BEGIN(rig, "%s\nguard newcomers off", quota);
    for (unsigned i = 0; i < scaled(64, 1); i++)
        send_from_each(rig, &clients, 80);
    apply(rig, "%s\n" CLOSED, quota);
    exhaust_guard(rig);
    for (uint32_t i = 0; i < others; i++) {
        send_many(rig, 2, UDP(new_source(), 53));
        if (i % 2048 == 0)
            lost += CLIENTS - send_from_each(rig, &clients, 80);
    }
    ASSERT_BETWEEN(lost, 0, CLIENTS / 3);
}

/* It takes no charge, which is what renews any other source. */
static void an_offender_is_known_again_once_refused(struct rig *rig)
{
    const struct prefix offender = new_source();

    BEGIN(rig, "limit slow 9/h port 54\nguard newcomers off");
    ASSERT_COUNT(send_many(rig, 10, UDP(offender, 54)), 9);
    apply(rig, CLOSED);
    exhaust_guard(rig);

    CLEANUP(mapping_close) struct mapping filter = {0};

    ASSERT_OK(mapping_open(rig->limiter->maps[MAP_FILTER], &filter));
    memset(filter.bytes, 0, filter.size);
    cr_assert_eq(send_many(rig, 2, UDP(offender, 54)), 0);
    wait_ms(rig, MINUTE_MS);
    EXPECT(rig, "l", UDP(offender, 54));
}

ON_BOTH_HOOKS(filter, remembers_first_packets_and_tracked_sources, .sources = SOURCES)
{
    a_retry_comes_from_the_same_address(rig);
    a_first_packet_is_remembered_until_the_next_epoch_ends(rig);
    a_first_packet_outlasts_many_others(rig);
    a_client_under_a_long_window_stays_known(rig);
    an_offender_is_known_again_once_refused(rig);
}
