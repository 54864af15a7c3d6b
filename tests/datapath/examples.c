/* The policies in docs/examples, on a set clock. The suite runs from the top of the checkout. */
#include "harness/sent_back.h"

static void begin_example(struct rig *rig, const char *name)
{
    AUTO_FREE char *path = format_text("docs/examples/%s.conf", name);
    AUTO_FCLOSE FILE *in = fopen(path, "re");
    AUTO_FREE char *policy = NULL;

    MUST(in && getdelim(&policy, &(size_t){0}, '\0', in) > 0);
    BEGIN(rig, "%s", policy);
}

static void steady_senders_lose_nothing(struct rig *rig, const char *example)
{
    const struct prefix sender = ip("198.51.100.7");
    const unsigned packets = scaled(1000, 300), checks = scaled(200, 130);
    unsigned passed = 0;

    begin_example(rig, example);
    for (unsigned i = 0; i < packets; i++, wait_ms(rig, 10))
        passed += send_frame(rig, UDP(sender, 5000)) == PASSED;
    ASSERT_COUNT(passed, packets);

    /* A health check of SSH, at the very rate of its rule. */
    for (unsigned i = 0; i < checks; i++, wait_ms(rig, SECOND_MS)) {
        const struct frame syn = SYN(sender, 22, .source_port = 30000 + i, .to = "192.0.2.1");
        struct frame reset = last_of_handshake(syn);

        reset.tcp_flags = TH_RST;
        passed += shake_hands(rig, syn) == PASSED && send_frame(rig, reset) == PASSED;
    }
    ASSERT_COUNT(passed, packets + checks);
}

ON_BOTH_HOOKS(examples, let_a_steady_sender_use_the_whole_rate)
{
    static const char *const examples[] = {"web", "dns", "game", "router"};

    for (size_t i = 0; i < ARRAY_SIZE(examples); i++)
        steady_senders_lose_nothing(rig, examples[i]);
}

static unsigned reflected_passes(struct rig *rig, const char *network, unsigned guests)
{
    unsigned passed = 0;

    for (unsigned i = 0; i < 5000; i++) {
        struct prefix guest = ip(network);

        guest.address.high += (uint64_t)(i % guests) << 32;
        passed += send_frame(rig, UDP(ip("198.51.100.7"), 5000, .source_port = 123,
                                      .to_address = guest)) == PASSED;
    }
    return passed;
}

ON_BOTH_HOOKS(examples, router_holds_a_flood_that_is_spread_over_a_network)
{
    begin_example(rig, "router");
    ASSERT_COUNT(reflected_passes(rig, "198.18.1.0", 256), 4000);
    ASSERT_COUNT(reflected_passes(rig, "198.18.2.1", 1), 1000);
    ASSERT_COUNT(reflected_passes(rig, "198.18.2.2", 1), 1000);
}
