/* Each recipe of docs/under-attack.md, typed as the page gives it, against its flood. */
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>

#include "harness.h"
#include "lab/clock.h"
#include "lab/flooder.h"
#include "support/skip.h"

#define VICTIM4 "198.51.100.131"

/* Keeps the real client well under every ceiling. */
#define VISIT_GAP_SECONDS 0.02

/* The emulated machines have no checkout. */
__asm__(
    ".pushsection .rodata\nattack_page: .incbin \"docs/under-attack.md\"\n.byte 0\n.popsection");
extern const char attack_page[] __attribute__((visibility("hidden")));

enum {
    BATCH = 30, /* holds as many of each kind, for floods of two, three or five */
    VISITS = 20,
    WEB_PORT = 80,
    DNS_PORT = 53,
    GAME_PORT = 27015,
    FRAGMENT_BYTES = 1480,
};

struct attack {
    const char *heading;
    struct frame (*frame)(struct prefix from, uint32_t serial);
    unsigned rate;               /* that the recipe lets in, a second and at once */
    void (*visit)(unsigned nth); /* a real client, who must be served */
    unsigned further_burst;
};

static struct sender sender;
static int tap; /* sees the IPv4 packets that pass the limiter */
static struct connection open_connection;

static void open_lab(void)
{
    lab_open();
    run("xdplimit attach wan");
    sender = sender_open(HOST_PEER, "wire", lab_server_end(LINK_FIRST));
    tap = socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    const struct sockaddr_ll address = {.sll_family = AF_PACKET,
                                        .sll_protocol = htons(ETH_P_IP),
                                        .sll_ifindex = (int)if_nametoindex("wan")};

    MUST(bind(tap, (const struct sockaddr *)&address, sizeof(address)) == 0);
}

TestSuite(under_attack, .init = open_lab);

static void type_recipe(const char *heading)
{
    static const char fence[] = "```conf\n";
    const char *section = strstr(attack_page, text("\n## %s\n", heading));
    const char *recipe = section ? strstr(section, fence) : NULL;

    REQUIRE(recipe, "the page has no recipe for '%s'", heading);
    recipe += strlen(fence);
    run("while read -r line; do xdplimit $line; done <<END\n%.*sEND", (int)strcspn(recipe, "`"),
        recipe);
}

/* Since the last call. */
static unsigned count_tapped(void)
{
    struct tpacket_stats stats;
    socklen_t size = sizeof(stats);

    lab_settle(LINK_FIRST);
    MUST(getsockopt(tap, SOL_PACKET, PACKET_STATISTICS, &stats, &size) == 0);
    return stats.tp_packets;
}

/* Returns how many got in. The sources fill a /16. */
static unsigned send_batch(const struct attack *attack)
{
    static uint32_t serial;

    count_tapped();
    for (unsigned i = 0; i < BATCH; i++, serial++)
        cr_assert(
            sender_send(&sender, attack->frame(nth_source(XL_IPV4, serial / 3 % 65536), serial)));
    return count_tapped();
}

/* Each visit but the first follows a batch that was mostly dropped, and meets a spent budget. */
static void assert_recipe_holds(struct attack attack)
{
    unsigned sent = 0, got_in = 0, visits = 0;
    double elapsed = 0, most = 0, next_visit = 0;

    ASSERT_COUNT(send_batch(&attack), BATCH);

    const double start = clock_seconds();

    type_recipe(attack.heading);
    attack.visit(0);
    while ((visits < VISITS || sent < 4 * most) && elapsed * 1000 < patience_ms()) {
        const unsigned passed = send_batch(&attack);

        sent += BATCH;
        got_in += passed;
        elapsed = clock_seconds() - start;
        if (passed < BATCH / 2 && visits < VISITS && elapsed >= next_visit) {
            attack.visit(++visits);
            next_visit = elapsed + VISIT_GAP_SECONDS;
        }
        most = attack.further_burst + attack.rate * (1 + elapsed);
    }
    ASSERT_BETWEEN(got_in, 0, (long long)most);
    if (visits < VISITS)
        SKIP("this machine cannot send well over %u a second", attack.rate);
}

static struct frame syn(struct prefix from, uint32_t serial)
{
    return SYN(from, WEB_PORT, .sequence = serial + 1);
}

/* It stays open, so that no packet of its end is taken for the flood's. */
static void connect_anew(unsigned nth)
{
    tcp_join(open_connection.listener, ON_PEER(text("203.0.113.%u", 100 + nth), 0),
             ON_SERVER(SERVER4, WEB_PORT));
}

Test(under_attack, syn_flood)
{
    open_connection.listener = tcp_listen(ON_SERVER(SERVER4, WEB_PORT));
    assert_recipe_holds((struct attack){"SYN flood", syn, 1000, .visit = connect_anew});
    cr_assert_gt(counter("answers"), 0);
}

static struct frame stray(struct prefix from, uint32_t serial)
{
    static const uint8_t flags[] = {TH_ACK, TH_RST, TH_SYN | TH_ACK};

    return TCP(from, WEB_PORT, .tcp_flags = flags[serial % ARRAY_SIZE(flags)],
               .sequence = serial + 1);
}

/* TCP would hide a loss by sending again. */
static void use_connections(unsigned nth)
{
    struct tcp_info info;
    socklen_t size = sizeof(info);

    ASSERT_COUNT(tcp_transfer(open_connection.client, open_connection.server, 1, patience_ms()), 1);
    MUST(getsockopt(open_connection.client, SOL_TCP, TCP_INFO, &info, &size) == 0);
    ASSERT_COUNT(info.tcpi_total_retrans, 0);
    connect_anew(nth);
}

Test(under_attack, ack_rst_and_syn_ack_flood)
{
    open_connection = tcp_connect(ON_PEER(CLIENT4, 0), ON_SERVER(SERVER4, WEB_PORT));
    assert_recipe_holds(
        (struct attack){"ACK, RST or SYN-ACK flood", stray, 1000, .visit = use_connections});
}

/* In turn: a first fragment, the rest of it, and the rest of a datagram whose first was lost. */
static struct frame reflected(struct prefix from, uint32_t serial)
{
    return UDP(from, CLIENT_PORT, .source_port = DNS_PORT, .size = 20 + FRAGMENT_BYTES,
               .fragment = serial % 3 ? LATER_FRAGMENT : FIRST_FRAGMENT,
               .datagram = serial - (serial % 3 == 1));
}

static void look_up_a_name(unsigned nth)
{
    cr_assert(
        udp_query(ON_SERVER(SERVER4, 0), ON_PEER(CLIENT4, DNS_PORT), false, nth % 2 ? 4000 : 100));
}

Test(under_attack, reflection)
{
    /* 100 datagrams of two fragments, and the guard's 8 a second after 512. */
    assert_recipe_holds((struct attack){"Reflection", reflected, 208, .visit = look_up_a_name,
                                        .further_burst = 512});
}

static struct frame ping(struct prefix from, uint32_t serial __attribute__((unused)))
{
    return PING(from);
}

static void monitor(unsigned nth __attribute__((unused)))
{
    const struct prefix from = ip(CLIENT4);

    cr_assert(sender_send(&sender, PING(from)));
    ASSERT_COUNT(count_tapped(), 1);
}

Test(under_attack, ping_flood)
{
    assert_recipe_holds((struct attack){"Ping flood", ping, 100, .visit = monitor});
}

static struct frame query(struct prefix from, uint32_t serial __attribute__((unused)))
{
    return UDP(from, DNS_PORT, .payload_size = 32);
}

static void resolve(unsigned nth __attribute__((unused)))
{
    ASSERT_COUNT(DATAGRAMS(3, .port = DNS_PORT), 3);
}

Test(under_attack, forged_queries)
{
    assert_recipe_holds(
        (struct attack){"Forged queries at a real service", query, 1000, .visit = resolve});
}

static struct frame at_guest(struct prefix from, uint32_t serial __attribute__((unused)))
{
    return UDP(from, GAME_PORT, .to = VICTIM4);
}

static void reach_other_guest(unsigned nth __attribute__((unused)))
{
    cr_assert(udp_query(ON_PEER(CLIENT4, 0), ON_INNER(INNER4, GAME_PORT), true, 100));
}

Test(under_attack, flood_at_one_guest)
{
    lab_add_host(HOST_SERVER);
    run("ip -n inner address add " VICTIM4 "/26 dev outside\n"
        "ip -n peer route add " INNER4 " via " SERVER4);
    assert_recipe_holds(
        (struct attack){"A flood at one guest", at_guest, 1000, .visit = reach_other_guest});
}

static struct frame odd(struct prefix from, uint32_t serial)
{
    switch (serial % 5) {
    case 0:
        return TCP(from, WEB_PORT, .tcp_flags = TH_SYN | TH_FIN);
    case 1:
        return TCP(from, WEB_PORT, .tcp_flags = TH_FIN | TH_PUSH | TH_URG);
    case 2:
        return UDP(from, GAME_PORT, .size = 1300);
    case 3:
        return UDP(from, GAME_PORT, .hop_limit = 5);
    default:
        return UDP(from, GAME_PORT, .payload = "1234\xde\xad\xbe\xef", .payload_size = 8);
    }
}

static void play_and_connect(unsigned nth)
{
    ASSERT_COUNT(DATAGRAMS(3, .port = GAME_PORT, .size = 1200), 3);
    use_connections(nth);
}

Test(under_attack, odd_packets)
{
    open_connection = tcp_connect(ON_PEER(CLIENT4, 0), ON_SERVER(SERVER4, WEB_PORT));
    assert_recipe_holds(
        (struct attack){"Odd flags, lengths, TTLs or payloads", odd, 0, .visit = play_and_connect});
}
