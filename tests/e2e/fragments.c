/* Fragments that can never be joined must not fill the kernel's reassembly memory. */
#include "harness.h"
#include "lab/flooder.h"

enum {
    ROUNDS = 40,
    REFLECTED = 40, /* datagrams in a round; all rounds overfill the kernel's 4 MB */
    PIECE = 1440,
    PAYLOAD = PIECE - 8, /* each piece is built with a UDP header */
    PIECES = 3,
};

enum arrival {
    IN_ORDER,
    LAST_FIRST,
    WITHOUT_FIRST, /* as behind a provider's filter on ports */
};

LAB_SUITE(fragments);

static void reflect(const struct sender *wire, enum xl_family family, enum arrival arrival)
{
    static uint32_t serial;

    serial++;
    for (unsigned i = arrival == WITHOUT_FIRST; i < PIECES; i++) {
        const unsigned piece = arrival == LAST_FIRST ? PIECES - 1 - i : i;

        MUST(sender_send(wire, UDP(nth_source(family, serial % 500), 4444, .source_port = 53,
                                   .fragment = piece ? LATER_FRAGMENT : FIRST_FRAGMENT,
                                   .datagram = serial, .fragment_offset = piece * PIECE,
                                   .more_fragments = piece + 1 < PIECES, .payload_size = PAYLOAD)));
    }
}

static unsigned count_large_datagrams_in_flood(const struct family *f, enum arrival arrival)
{
    const struct sender wire = sender_open(HOST_PEER, "wire", lab_server_end(LINK_FIRST));
    unsigned delivered = 0;

    for (unsigned round = 0; round < ROUNDS; round++) {
        for (unsigned i = 0; i < REFLECTED; i++)
            reflect(&wire, ip(f->remote).family, arrival);
        lab_settle(LINK_FIRST);
        delivered += DATAGRAMS(1, .from = f->remote, .size = 4000);
    }
    close(wire.fd);
    return delivered;
}

static void assert_client_gets_through(const char *mode, enum arrival arrival)
{
    attach_with(mode, "limit reflected 0/s udp sport 53\nlimit svc 1k/s udp port 9000\n");
    FOR_EACH_FAMILY(f)
        ASSERT_COUNT(count_large_datagrams_in_flood(f, arrival), ROUNDS);
}

TEST_ON_BOTH_HOOKS(fragments, a_refused_flood_takes_its_later_fragments_along)
{
    assert_client_gets_through(mode, IN_ORDER);
    ASSERT_COUNT(counter("dropped.packets"), 2LL * ROUNDS * REFLECTED * PIECES);
}

TEST_ON_BOTH_HOOKS(fragments, a_refused_flood_in_reverse)
{
    assert_client_gets_through(mode, LAST_FIRST);
}

TEST_ON_BOTH_HOOKS(fragments, a_flood_with_no_first_fragments)
{
    assert_client_gets_through(mode, WITHOUT_FIRST);
}

Test(fragments, with_no_limiter_that_flood_shuts_the_client_out)
{
    FOR_EACH_FAMILY(f)
        cr_assert_lt(count_large_datagrams_in_flood(f, WITHOUT_FIRST), ROUNDS);
}

static long long count_refused_orphans(const struct sender *wire, const char *source)
{
    static uint32_t serial;
    const long long before = counter("reasons.fragments.packets");

    for (unsigned i = 0; i < 25; i++)
        MUST(sender_send(wire, UDP(ip(source), 0, .fragment = LATER_FRAGMENT, .datagram = ++serial,
                                   .fragment_offset = PIECE, .payload_size = PAYLOAD)));
    lab_settle(LINK_FIRST);
    return counter("reasons.fragments.packets") - before;
}

TEST_ON_BOTH_HOOKS(fragments, the_guard_holds_each_source)
{
    const struct sender wire = sender_open(HOST_PEER, "wire", lab_server_end(LINK_FIRST));

    attach_with(mode, "limit dns 1000/h udp port 53\nguard fragments 10/h\n");
    FOR_EACH_FAMILY(f)
        ASSERT_COUNT(count_refused_orphans(&wire, f->remote), 15);
    run("xdplimit guard fragments off");
    ASSERT_COUNT(count_refused_orphans(&wire, CLIENT4), 0);
}
