/*
 * Connects with lwIP over a packet socket, and sends a text. None of lwIP's timers runs, so it gets
 * in at once or never. A program of its own, as lwIP's functions have the names of the lab's.
 */
#include <lwip/init.h>
#include <lwip/ip.h>
#include <lwip/tcp.h>

#include <err.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <string.h>
#include <sys/socket.h>

#define MUST(condition) ((condition) ? (void)0 : errx(1, "failed: %s", #condition))

enum argument {
    INTERFACE = 1,
    SERVER_MAC,
    SOURCE,
    SERVER,
    TEXT,
    ARGUMENTS
};

enum {
    SERVER_PORT = 80
};

static int wire;
static struct sockaddr_ll server_station = {.sll_family = AF_PACKET, .sll_halen = ETH_ALEN};

static err_t transmit(const struct pbuf *packet, uint16_t protocol)
{
    char bytes[ETH_DATA_LEN];
    const size_t size = pbuf_copy_partial(packet, bytes, sizeof(bytes), 0);

    server_station.sll_protocol = lwip_htons(protocol);
    MUST(sendto(wire, bytes, size, 0, (struct sockaddr *)&server_station, sizeof(server_station)) >
         0);
    return ERR_OK;
}

static err_t transmit4(struct netif *interface, struct pbuf *packet, const ip4_addr_t *to)
{
    (void)interface, (void)to;
    return transmit(packet, ETH_P_IP);
}

static err_t transmit6(struct netif *interface, struct pbuf *packet, const ip6_addr_t *to)
{
    (void)interface, (void)to;
    return transmit(packet, ETH_P_IPV6);
}

static err_t set_up(struct netif *interface)
{
    interface->output = transmit4;
    interface->output_ip6 = transmit6;
    interface->mtu = ETH_DATA_LEN;
    return ERR_OK;
}

static ip_addr_t address_of(const char *name)
{
    ip_addr_t address = {0};

    MUST(ipaddr_aton(name, &address));
    return address;
}

static void open_wire(const char *name, const char *server_mac)
{
    MUST(ether_aton_r(server_mac, (struct ether_addr *)server_station.sll_addr));
    server_station.sll_protocol = lwip_htons(ETH_P_ALL);
    server_station.sll_ifindex = (int)if_nametoindex(name);
    wire = socket(AF_PACKET, SOCK_DGRAM, 0);
    MUST(bind(wire, (struct sockaddr *)&server_station, sizeof(server_station)) == 0);
}

static void start_stack(struct netif *interface, ip_addr_t own)
{
    lwip_init();
    MUST(netif_add_noaddr(interface, NULL, set_up, ip_input));
    if (IP_IS_V4_VAL(own)) {
        netif_set_ipaddr(interface, ip_2_ip4(&own));
    } else {
        netif_ip6_addr_set(interface, 0, ip_2_ip6(&own));
        netif_ip6_addr_set_state(interface, 0, IP6_ADDR_PREFERRED);
    }
    netif_set_default(interface);
    netif_set_link_up(interface);
    netif_set_up(interface);
}

static void receive(struct netif *interface)
{
    struct pbuf *packet = pbuf_alloc(PBUF_RAW, ETH_DATA_LEN, PBUF_RAM);
    const ssize_t size = recv(wire, packet->payload, packet->len, 0);

    MUST(size > 0);
    pbuf_realloc(packet, (uint16_t)size);
    if (ip_input(packet, interface) != ERR_OK)
        pbuf_free(packet);
}

int main(int count, char **arguments)
{
    static struct netif interface;

    if (count != ARGUMENTS)
        errx(2, "usage: lwip-client INTERFACE SERVER_MAC SOURCE SERVER TEXT");
    open_wire(arguments[INTERFACE], arguments[SERVER_MAC]);
    start_stack(&interface, address_of(arguments[SOURCE]));

    const ip_addr_t server = address_of(arguments[SERVER]);
    struct tcp_pcb *client = tcp_new();

    MUST(tcp_connect(client, &server, SERVER_PORT, NULL) == ERR_OK);
    while (client->state == SYN_SENT)
        receive(&interface);
    MUST(tcp_write(client, arguments[TEXT], strlen(arguments[TEXT]), 0) == ERR_OK);
    MUST(tcp_output(client) == ERR_OK);
    return 0;
}
