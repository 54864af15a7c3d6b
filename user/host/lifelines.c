#include "host/lifelines.h"

#include <netinet/in.h>
#include <sodium.h>
#include <string.h>

#include "host/network.h"
#include "host/proc.h"
#include "policy/text/quantity.h"
#include "util/memory.h"

struct lifelines {
    struct lifeline *items;
    size_t count;
};

static void add(struct lifelines *lifelines, struct lifeline lifeline, const char *role,
                const char *interface)
{
    if (!lifeline.address.address.high && !lifeline.address.address.low)
        return;
    snprintf(lifeline.role, sizeof(lifeline.role), "%s%s%s", role, *interface ? " on " : "",
             interface);
    APPEND(lifelines->items, lifelines->count, lifeline);
}

/* Both start with the client's address, and end with the server's port. */
static char *login_variable(void)
{
    return inherited_variable("SSH_CONNECTION") ?: inherited_variable("SSH_CLIENT");
}

uint16_t login_port(void)
{
    AUTO_FREE char *connection = login_variable();
    const char *last = connection ? strrchr(connection, ' ') : NULL;
    uint32_t port = 0;

    return last && integer_parse(last + 1, UINT16_MAX, &port) ? port : 0;
}

static void add_login(struct lifelines *lifelines)
{
    AUTO_FREE char *connection = login_variable();
    struct lifeline login = {.is_login = true};

    if (!connection)
        return;
    connection[strcspn(connection, " %")] = '\0';
    if (prefix_parse(connection, &login.address) == RESULT_OK)
        add(lifelines, login, "your SSH address", "");
}

/* Both tables give addresses in hex: IPv6 in network order, IPv4 as a number in memory. */
static void add_gateways(struct lifelines *lifelines, enum xl_family family)
{
    AUTO_FCLOSE FILE *routes =
        fopen(family == XL_IPV4 ? "/proc/net/route" : "/proc/net/ipv6_route", "re");
    char line[256], interface[IF_NAMESIZE], hex[33];

    while (routes && fgets(line, sizeof(line), routes)) {
        const int fields =
            family == XL_IPV4
                ? sscanf(line, "%15s %*s %8s", interface, hex)
                : sscanf(line, "%*s %*s %*s %*s %32s %*s %*s %*s %*s %15s", hex, interface);
        uint32_t words[4] = {0};

        if (fields != 2 ||
            sodium_hex2bin((uint8_t *)words, sizeof(words), hex, strlen(hex), NULL, NULL, NULL))
            continue;
        if (family == XL_IPV4)
            words[0] = ntohl(words[0]);
        add(lifelines, (struct lifeline){.address = prefix_from_bytes(family, words)},
            "the gateway", interface);
    }
}

static void add_own_addresses(struct lifelines *lifelines)
{
    CLEANUP(own_addresses_free) struct own_addresses own = own_addresses_find();

    for (size_t i = 0; i < own.count; i++)
        add(lifelines, (struct lifeline){own.items[i].address, .is_own = true},
            "this host's address", own.items[i].interface);
}

/* A deny spares these by itself unless it names them alone; a ban does not. */
static void add_unspecified(struct lifelines *lifelines)
{
    static const struct lifeline unspecified[] = {
        {{.family = XL_IPV4, .length = 32}, "the source of DHCP clients", .is_own = true},
        {{.family = XL_IPV6, .length = 128},
         "the source of duplicate address detection",
         .is_own = true},
    };

    for (size_t i = 0; i < ARRAY_SIZE(unspecified); i++)
        APPEND(lifelines->items, lifelines->count, unspecified[i]);
}

struct statement_context lifelines_find(bool force)
{
    struct lifelines lifelines = {0};

    add_login(&lifelines);
    add_gateways(&lifelines, XL_IPV4);
    add_gateways(&lifelines, XL_IPV6);
    add_own_addresses(&lifelines);
    add_unspecified(&lifelines);
    return (struct statement_context){lifelines.items, lifelines.count, .force = force};
}

void lifelines_free(struct statement_context *context)
{
    free((void *)context->lifelines);
    *context = (struct statement_context){0};
}
