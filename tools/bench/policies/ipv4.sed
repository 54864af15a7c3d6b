# Turns the *.nft files into rules for IPv4 alone. policy.c fills in the other words in capitals.
/# IPv6$/d
s/\bIP\b/ip/g
s/\bICMP\b/icmp/g
s/\bADDRESS\b/ipv4_addr/g
s/\bSOURCE\b/ip saddr/g
s/\bNETWORK\b/ip saddr \& 255.255.255.0/g
s/\bGUEST\b/ip daddr/g
s/\bGUESTS\b/ip daddr \& 255.255.255.0/g
