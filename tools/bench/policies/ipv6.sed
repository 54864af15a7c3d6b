# Turns the *.nft files into rules for IPv6 alone. policy.c fills in the other words in capitals.
/# IPv4$/d
s/\bIP\b/ip6/g
s/\bICMP\b/58/g
s/\bADDRESS\b/ipv6_addr/g
s/\bSOURCE\b/ip6 saddr \& ffff:ffff:ffff:ffff::/g
s/\bNETWORK\b/ip6 saddr \& ffff:ffff:ffff::/g
s/\bGUEST\b/ip6 daddr \& ffff:ffff:ffff:ffff::/g
s/\bGUESTS\b/ip6 daddr \& ffff:ffff:ffff::/g
