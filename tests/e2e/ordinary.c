/* Traffic that real hosts have, with no flood, beside nftables: see comparison.h. */
#include <arpa/inet.h>
#include <netinet/udp.h>
#include <poll.h>
#include <sys/socket.h>

#include "comparison.h"

enum {
    WEB_PORT = 443,
    FTP_DATA_PORT = 20,
    VPN_PORT = 51820,
    /* More than any policy's `rest` lets in at once, and less than a service's budget. */
    PACKETS = 150,
};

TestSuite(ordinary, .init = open_lab_with_real_wire);

/* Far past `rest`. */
static long long file_size(void)
{
    return (long long)scaled(4, 1) << 20;
}

/* Past the burst of the strays guard too. */
static long long archive_size(void)
{
    return (long long)scaled(24, 1) << 20;
}

static long long transfer_and_close(struct connection connection, int from, long long size)
{
    const int to = from == connection.client ? connection.server : connection.client;
    const size_t arrived = tcp_transfer(from, to, size, patience_ms());

    tcp_close(connection);
    return (long long)arrived;
}

static struct connection fetch(const struct round *round, struct endpoint local)
{
    local.port = round->free_port;
    return tcp_connect(local, ON_PEER(round->family->remote, WEB_PORT));
}

static struct connection fetch_here(const struct round *round)
{
    return fetch(round, ON_SERVER(round->family->server, 0));
}

#define CALM_TEST(name, amount, ...)                                                               \
    static long long name(const struct round *round);                                              \
    Test(ordinary, name)                                                                           \
    {                                                                                              \
        compare_with_nftables((struct calm_case){.play = name, amount, __VA_ARGS__});              \
    }                                                                                              \
    static long long name(const struct round *round)

CALM_TEST(a_half_closed_download_after_idling, file_size())
{
    const struct connection download = fetch_here(round);

    MUST(shutdown(download.client, SHUT_WR) == 0);
    pass_idle_time(round);
    return transfer_and_close(download, download.server, file_size());
}

CALM_TEST(a_download_after_a_stale_reset_and_idling, file_size())
{
    const struct connection download = fetch_here(round);

    forge(1, RST_FLOOD(.from = ip(round->family->remote), .source_port = WEB_PORT,
                       .port = round->free_port));
    pass_idle_time(round);
    return transfer_and_close(download, download.server, file_size());
}

CALM_TEST(a_download_that_was_pushed_out, file_size())
{
    const struct connection download = fetch_here(round);

    forget_flows(round);
    return transfer_and_close(download, download.server, file_size());
}

CALM_TEST(a_simultaneous_open, file_size())
{
    const struct endpoint near = ON_SERVER(round->family->server, round->free_port);
    const struct endpoint far = ON_PEER(round->family->remote, round->free_port);

    /* The first SYN must draw no reset. */
    run("ip -n peer route add blackhole %s", near.address);

    const int dialled = tcp_dial(near, far);

    lab_settle(LINK_FIRST);
    run("ip -n peer route delete blackhole %s", near.address);

    const struct connection both = {tcp_dial(far, near), dialled, -1};

    return transfer_and_close(both, both.client, file_size());
}

/* Or any service that was started after the policy was written. */
CALM_TEST(a_passive_ftp_upload, file_size())
{
    const struct connection data = tcp_connect(ON_PEER(round->family->remote, 0),
                                               ON_SERVER(round->family->server, round->free_port));

    return transfer_and_close(data, data.client, file_size());
}

CALM_TEST(an_active_ftp_download, file_size())
{
    const struct connection data = tcp_connect(ON_PEER(round->family->remote, FTP_DATA_PORT),
                                               ON_SERVER(round->family->server, round->free_port));

    return transfer_and_close(data, data.client, file_size());
}

static long long upload_to_guest(const struct round *round, long long size,
                                 void (*pause)(const struct round *round))
{
    const struct connection upload = tcp_connect(ON_PEER(round->family->remote, 0),
                                                 ON_INNER(round->family->inner, round->free_port));

    pause(round);
    return transfer_and_close(upload, upload.client, size);
}

static long long upload_after_being_pushed_out(const struct round *round)
{
    return upload_to_guest(round, file_size(), forget_flows);
}

Test(ordinary, a_forwarded_upload_that_was_pushed_out)
{
    add_routed_guest();
    compare_with_nftables((struct calm_case){.play = upload_after_being_pushed_out, file_size()});
}

static long long through_one_way_router(const struct round *round)
{
    const struct connection download = fetch(round, ON_INNER(round->family->inner, 0));
    struct round next = *round;

    next.free_port++;
    return transfer_and_close(download, download.server, archive_size()) +
           upload_to_guest(&next, archive_size(), pass_idle_time);
}

Test(ordinary, a_router_that_sees_one_direction)
{
    add_routed_guest();
    leave_by_second_link();
    compare_with_nftables((struct calm_case){.play = through_one_way_router, 2 * archive_size()});
}

/* The near end speaks first. */
static long long stream_back(struct endpoint near, struct endpoint seen_as, struct endpoint far)
{
    AUTO_CLOSE const int asking = udp_connect(near, far);
    AUTO_CLOSE const int answering = udp_connect(far, seen_as);

    udp_send(asking, 32);
    lab_settle(LINK_FIRST);
    return count_delivered(answering, asking, PACKETS, 1200);
}

static long long behind_ebpf_nat(const struct round *round)
{
    const struct connection first = fetch(round, ON_INNER(INNER4, 0));
    struct round next = *round;

    next.free_port += 2;

    const long long whole = transfer_and_close(first, first.server, file_size());
    const struct connection second = fetch(&next, ON_INNER(INNER4, 0));

    forget_flows(round);
    return whole + transfer_and_close(second, second.server, file_size()) +
           stream_back(ON_INNER(INNER4, round->free_port), ON_SERVER(SERVER4, round->free_port),
                       ON_PEER(CLIENT4, WEB_PORT));
}

__asm__(".pushsection .rodata\ntranslator: .incbin \"" TRANSLATOR_OBJECT "\"\n"
        "translator_end:\n.popsection");
extern const char translator[] __attribute__((visibility("hidden")));
extern const char translator_end[] __attribute__((visibility("hidden")));

Test(ordinary, a_pod_behind_ebpf_nat)
{
    FILE *object = fopen("/run/translator.o", "w");

    MUST(object && fwrite(translator, translator_end - translator, 1, object) == 1);
    MUST(fclose(object) == 0);
    lab_add_host(HOST_SERVER);
    run("tc qdisc add dev wan clsact; for hook in ingress egress; do"
        " tc filter add dev wan $hook priority 1 bpf da object-file /run/translator.o"
        " section $hook || exit; done");
    compare_with_nftables(
        (struct calm_case){behind_ebpf_nat, 2 * file_size() + PACKETS, .is_ipv4_only = true});
}

static void protect_with_ipsec(const char *host, const char *near, const char *far)
{
    const char *cipher = "mode tunnel enc 'ecb(cipher_null)' '' auth 'hmac(sha256)' 0x0123";

    require_feature(attempt("ip -n %s xfrm state add src " SERVER4 " dst " GATEWAY4
                            " proto esp spi 1 %s",
                            host, cipher)
                            .status == 0,
                    "ESP");
    run("ip -n %s xfrm state add src " GATEWAY4 " dst " SERVER4 " proto esp spi 2 %s", host,
        cipher);
    run("ip -n %1$s xfrm policy add src %2$s dst %3$s dir out tmpl src %4$s dst %5$s proto esp "
        "mode tunnel &&"
        "for way in in fwd; do ip -n %1$s xfrm policy add src %3$s dst %2$s dir $way"
        " tmpl src %5$s dst %4$s proto esp mode tunnel || exit; done",
        host, near, far, strcmp(host, "peer") ? SERVER4 : GATEWAY4,
        strcmp(host, "peer") ? GATEWAY4 : SERVER4);
}

static void add_ipsec_to_guest(void)
{
    add_routed_guest();
    protect_with_ipsec("server", INNER4, CLIENT4);
    protect_with_ipsec("peer", CLIENT4, INNER4);
}

static long long inside_ipsec(const struct round *round)
{
    const struct connection download = fetch(round, ON_INNER(INNER4, 0));

    return transfer_and_close(download, download.server, file_size()) +
           stream_back(ON_INNER(INNER4, round->free_port), ON_INNER(INNER4, round->free_port),
                       ON_PEER(CLIENT4, WEB_PORT));
}

Test(ordinary, forwarded_inside_ipsec)
{
    add_ipsec_to_guest();
    compare_with_nftables(
        (struct calm_case){inside_ipsec, file_size() + PACKETS, .is_ipv4_only = true});
}

Test(ordinary, no_challenge_leaves_ipsec_in_the_clear)
{
    add_ipsec_to_guest();
    attach_with("tc", "limit all 1M/s tcp\nguard syn 0/s\n");
    tcp_close(tcp_connect(ON_PEER(CLIENT4, 0), ON_INNER(INNER4, WEB_PORT)));
    ASSERT_COUNT(counter("challenges"), 0);
}

static int open_gre(enum host host, const char *near, const char *far)
{
    struct sockaddr_in address = {.sin_family = AF_INET};

    lab_enter(host);

    const int fd = socket(AF_INET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_GRE);

    lab_enter(HOST_SERVER);
    MUST(inet_pton(AF_INET, near, &address.sin_addr) == 1);
    MUST(bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0);
    MUST(inet_pton(AF_INET, far, &address.sin_addr) == 1);
    MUST(connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0);
    return fd;
}

CALM_TEST(a_tunnel_that_no_rule_names, PACKETS, .is_ipv4_only = true)
{
    AUTO_CLOSE const int near = open_gre(HOST_SERVER, round->family->server, GATEWAY4);
    AUTO_CLOSE const int far = open_gre(HOST_PEER, GATEWAY4, round->family->server);
    long long arrived = count_delivered(far, near, 1, 32);

    udp_send(near, 32);
    while (arrived < PACKETS && count_delivered(far, near, 1, 32))
        arrived++;
    return arrived;
}

CALM_TEST(a_vpn_whose_peer_speaks_first_after_idling, 1 + PACKETS)
{
    const struct endpoint near = ON_SERVER(round->family->server, round->free_port);
    const struct endpoint far = ON_PEER(round->family->remote, VPN_PORT);
    AUTO_CLOSE const int opener = udp_connect(near, far);
    AUTO_CLOSE const int peer = udp_connect(far, near);

    udp_send(opener, 32);
    ASSERT_COUNT(count_delivered(peer, opener, 1, 32), 1);
    pass_idle_time(round);

    const unsigned first = count_delivered(peer, opener, 1, 32);

    udp_send(opener, 32);
    return first + count_delivered(peer, opener, PACKETS, 1200);
}

/* Each from a network of its own, to stay under the limits of one source. */
CALM_TEST(clients_whose_nat_has_chosen_a_reflectors_port, 3LL * PACKETS)
{
    static const uint16_t ports[] = {1900, 3702, 11211};
    static unsigned client;
    const struct endpoint near = ON_SERVER(round->family->server, round->service_port);
    AUTO_CLOSE const int service = udp_open(near);
    long long arrived = 0;

    for (size_t i = 0; i < ARRAY_SIZE(ports); i++) {
        const char *address = is_ipv6(near.address) ? text("2001:db8:c%03x::1", ++client)
                                                    : text("203.0.113.%u", ++client);
        AUTO_CLOSE const int sender = udp_connect(ON_PEER(address, ports[i]), near);

        arrived += count_delivered(sender, service, PACKETS, 64);
    }
    return arrived;
}

static void send_reversed(uint16_t port, uint16_t datagram)
{
    enum {
        PIECES = 3,
        PIECE = 1200,
        IP_HEADER = 20
    };
    const struct udphdr header = {
        .source = htons(53), .dest = htons(port), .len = htons(PIECES * PIECE)};

    for (unsigned piece = PIECES; piece--;)
        forge(1, UDP_FLOOD(.from = ip(CLIENT4), .size = IP_HEADER + PIECE, .datagram = datagram,
                           .fragment = piece ? LATER_FRAGMENT : FIRST_FRAGMENT,
                           .fragment_offset = piece * PIECE, .more_fragments = piece < PIECES - 1,
                           .payload = &header, .payload_size = sizeof(header)));
}

/* More orphans than their guard holds at once. */
CALM_TEST(large_replies_with_fragments_reversed, 2LL * PACKETS, .is_ipv4_only = true)
{
    static uint16_t datagram;
    AUTO_CLOSE const int asking =
        udp_connect(ON_SERVER(SERVER4, round->free_port), ON_PEER(CLIENT4, 53));
    AUTO_CLOSE __attribute__((unused)) const int resolver = udp_open(ON_PEER(CLIENT4, 53));

    udp_send(asking, 32);
    for (unsigned i = 0; i < 2 * PACKETS; i++)
        send_reversed(round->free_port, ++datagram);
    return udp_drain(asking);
}

/* Past half of the examples' budget for SSH. */
static long long log_in_often(const struct round *round)
{
    static unsigned client;
    const char *address = is_ipv6(round->family->server) ? text("2001:db8:c%03x::1", ++client)
                                                         : text("203.0.113.%u", ++client);

    return HANDSHAKES(55, .from = address, .port = 22).accepted;
}

Test(ordinary, a_client_that_no_challenge_reaches)
{
    eat_challenges();
    compare_with_nftables((struct calm_case){.play = log_in_often, 55});
}
