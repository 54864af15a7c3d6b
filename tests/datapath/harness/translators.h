/* A translator of each prefix length, and two neighbouring IPv4 clients behind it (RFC 6052). */
#pragma once

#define TRANSLATED_CLIENT    "198.51.100.129"
#define TRANSLATED_NEIGHBOUR "198.51.100.130"

static const struct translation {
    const char *statement;
    const char *client;
    const char *neighbour;
} translations[] = {
    {"# well known", "64:ff9b::c633:6481", "64:ff9b::c633:6482"},
    {"nat64 3fff:a::/32", "3fff:a:c633:6481::", "3fff:a:c633:6482::"},
    {"nat64 3fff:a:b00::/40", "3fff:a:bc6:3364:81::", "3fff:a:bc6:3364:82::"},
    {"nat64 3fff:a:b::/48", "3fff:a:b:c633:64:8100::", "3fff:a:b:c633:64:8200::"},
    {"nat64 3fff:a:b:c00::/56", "3fff:a:b:cc6:33:6481::", "3fff:a:b:cc6:33:6482::"},
    {"nat64 3fff:a:b:c::/64", "3fff:a:b:c:c6:3364:8100:0", "3fff:a:b:c:c6:3364:8200:0"},
    {"nat64 3fff:a:b:c:0:d::/96", "3fff:a:b:c:0:d:c633:6481", "3fff:a:b:c:0:d:c633:6482"},
};
