xdplimit.conf(5)

# NAME

xdplimit.conf - the policy language of xdplimit

# SYNOPSIS

_/etc/xdplimit/policy.conf_

# DESCRIPTION

A policy has one statement a line, the same as on the command line of
*xdplimit*(8). *#* starts a comment, and quotes keep a word whole. A relative
path starts at the policy file's folder.

Only incoming packets are seen. What is not IP passes; then *allow* passes and
*deny* drops. Replies on connections that this host opened skip bans and rules,
and so does control traffic such as neighbour discovery, ICMP errors and DHCP.
A banned source is dropped. Last, every matching rule is asked, from the
narrowest key to the widest, and the first refusal decides.

# STATEMENTS

*interface* _IFACE_ [*auto*|*native*|*generic*|*tc*]
	Attach to the interface, now or when *xdplimit watch* sees it appear. _IFACE_
	may be a pattern with \*, ? and [], which never matches lo. A name comes before
	patterns, and of those the first that matches gives the mode. Files only.

*include* _PATTERN_
	Read the files that match this shell pattern here, in the order of their
	names. No match is no error. Relative paths start at the folder of the file
	that they stand in. For a rule or a setting, the last statement wins. *save*
	keeps this line, and neither copies nor changes those files. Files only.

*sources* _N_
	Track _N_ pairs of a source and a rule (262144). A limiter that is running
	is resized, and keeps its state. Files only.

*limit* _NAME_ _RATE_ [_WORD_...]
	A rule, of which there may be 64. The words come in any order. Typed with
	none, it changes only the rate of a rule that exists.

*allow* _ENTRY_...
	Pass these sources, whatever else the policy says.

*allow* [_ENTRY_...] _MATCH_...
	Pass only these packets, as in *allow 192.0.2.53 tcp port 53*. Here an entry
	may be *@*_TIER_, and not a file. Each match takes the room of a rule.

*deny* _ENTRY_...
	Drop these sources. An entry that covers this host's own address, its
	gateway or the caller's SSH address is skipped with a warning. Short of /0, a
	wider entry spares 0.0.0.0, :: and fe80::/10, which DHCP and neighbour
	discovery need.

*tier* _NAME_ _ENTRY_... | *keys* _PATH_ | *empty*
	Name a group of sources or API keys. A key file has a key on each line, then
	an optional label, which names its customer. A row with a short or empty key
	is skipped with a warning. A file that would revoke all of its keys, or over
	half of ten or more, needs *--force*; at boot it counts as missing.

*guard* *control*|*fragments*|*newcomers* _RATE_|*off*
	Limit control traffic per source (1000/s), later fragments per source
	(10k/s), or sources not yet tracked, in total (10k/s).

*guard* *syn*|*strays*|*challenges* _RATE_|*off*
	Limit, in total, the SYNs of sources that are no regulars, past which they are
	challenged (10k/s), TCP packets of no connection (10k/s), or challenges sent
	(1M/s, and 200/s for each source).

*nat64* _PREFIX_
	Treat a source in this prefix, as in 64:ff9b::/96, as the IPv4 address that
	it embeds. Up to 4, of length 32, 40, 48, 56, 64 or 96.

*defend* _RATE_|*off*
	While more than this of unsolicited packets gets in, have *serve* write rules
	against the flood. Off by default.

*notify* _PROGRAM_|*off*
	Have *serve* run this program when a flood starts, grows, outgrows its rules or
	ends, with its record as JSON on standard input. Off by default.

*sampling* *on*|*off*
	Whether to keep samples of packets: headers, and up to 64 bytes of unsolicited
	TCP and UDP payload. On by default.

*observe*
	Count as usual, and drop nothing at all. Files only.

An _ENTRY_ is an address, a prefix, a range _FIRST_-_LAST_, or *file* _PATH_. A
list file is text, a table or JSON, perhaps packed with gzip, and each line or
record gives the entry that it holds. Files are read when the statement is
applied. One that leaves doubt is refused with its columns; these words after
the path settle it:

*column* _NAME_[,...]
	The column or JSON field with the addresses or keys, by name or number.
	_FIRST_-_LAST_ and _ADDRESS_/_LENGTH_ make one entry of two columns.

*label* _NAME_
	The column with the labels of a key file. Without it, that is the one named
	_customer_, _label_ or the like, or else the other of two.

*amount* _RULE_=_COLUMN_
	The column that gives each customer's N under a rule that counts *per customer*
	or *per key*. An empty cell leaves the rule's. A file may have up to 8.

*shortest* _N_
	The fewest characters that an API key may have (12).

*where* _NAME_=_VALUE_[,...]
	Only those rows, as in *where country=JP,KR*.

# RULES

## Rates and units

A _RATE_ is a count (*100/s*, *5/10s*, *1M/day*, *0/s*) or a size (*10MB/s*,
*100mbit/s*) over a period of 100 ms to 31 days. *1M/month* counts by the
calendar month of UTC, and is always *fixed*.

*packets*, *connections*, *requests*
	What a count is of: packets (the default), TCP SYNs, or requests asked
	through */check*.

_N_ *open*
	In place of a rate: at most _N_ open TCP connections for each key. Further
	SYNs are refused. Such a rule matches by address, port and interface.

## Matches

A rule applies where all its matches hold. Commas join the items of a list.

\[*not*] *tcp*, *udp*, *tcp,udp*, *icmp*, *proto* _N_
	The protocol.

\[*not*] *port* _LIST_, [*not*] *sport* _LIST_
	The destination or source port, as in *80,443,8000-8100*.

\[*not*] *from* _LIST_
	The source: prefixes, and tiers as *@*_NAME_. A rule may have both forms.

*to* _LIST_, *on* _IFACE_
	The destination, by prefixes and tiers, and the interface.

\[*not*] *flags* _LIST_
	TCP packets with all, or with *not* none, of *fin*, *syn*, *rst*, *psh*, *ack*,
	*urg*, *ece* or *cwr* as listed. A rule may have both forms.

\[*not*] *length* _LIST_, [*not*] *ttl* _LIST_
	The IP length, and the TTL or hop limit, as in *40-60,513-*.

*icmp type* _LIST_
	Numbers, or names such as *echo-request*, which cover both families.

*payload* _HEX_ [*at* _N_]
	Up to 16 bytes, within the first 64 after the TCP or UDP header.

*fragment*
	Any fragment.

*stray*
	TCP of no connection, other than a SYN.

\[*not*] *route* _LIST_
	Requests asked through */check/*_NAME_, for a name in the list.

\[*not*] *method* _LIST_
	Requests with one of these HTTP methods, as in *GET,HEAD*.

*otherwise*
	What no other enforcing rule matches. Unless it names their protocol or counts
	bytes, it leaves alone established TCP connections, and tunnels on which this
	side sends.

*also*
	Leave what this rule matches to *otherwise* rules too. A *per total* or
	*per destination* rule with no match always does.

## Keys

*per source*
	A budget for each IPv4 address and IPv6 /64. The default.

*per /24,/48*
	For each IPv4 and IPv6 prefix of these lengths.

*per destination* [*/24,/48*]
	For each address, or prefix, that packets go to.

*per total*
	For all that the rule matches.

*per key*
	For each API key. A key that is missing or in no tier counts per source.

*per customer*
	For all API keys with the same label, and otherwise as *per key*.

*per subject*
	For each value of X-Subject, such as a user or a login name. A request with none
	counts per source.

*budget* _NAME_
	Request rules with one budget name share what was spent, and credits. They must
	agree in period, algorithm, key and sharing. The default is the rule's name.

## Algorithms

For a limit of N a period:

*sliding*
	Never more than N in any span of one period. The default for counts.

*fixed*
	N in each period of the UTC clock.

*anchored*
	N in a period that starts at the source's first packet.

*bucket* [*burst* _B_]
	_B_ at once, by default N, then N a period, evenly. The default for sizes.

*leaky queue* _Q_
	Requests leave evenly and in order, and up to _Q_ wait, for at most 5 s.

## Over the limit

*drop*
	Drop the packet, or refuse the request. The default.

*reject*
	Answer SYNs with a reset, up to 1000 a second in all, and drop the rest.

*truncate*
	Answer a DNS query over UDP with the TC bit, so that a real client asks again
	over TCP, and drop the rest. A reply is no larger than its query. Each /24 or
	/48 gets up to 300 a second, and *guard challenges* bounds the total. The rule
	must match UDP.

*observe*
	Only count.

*ban* _DURATION_|*forever* [*all*] [*after* _N_]
	Also ban the key, after _N_ refusals in a period (1). The ban covers what the
	rule matches, or with *all* everything, and then *xdplimit serve* also closes
	the local TCP sockets that the source holds. What requests have earned an address
	spares a listed API key, unless the rule matches that too.

*verified*, *unverified*
	Under a *verified* rule on *connections*, SYNs that neither answer a challenge
	nor complete their handshake may spend only half of a budget, and never earn
	a ban. It is the default, except under *per total* and *per destination*.

## Reach

*replies*
	Also apply to replies on connections that this host opened.

*shared* [*strict*]
	Keep one budget across servers, through Redis. It may briefly be exceeded,
	unless it is *strict*, which is for requests.

## Temporary rules

*for* _DURATION_
	End the rule, and its bans, after that long. *save* leaves it out.

*automatic*
	Mark one that *suggest* or *defend* made, and may renew or replace.

# EXAMPLE

```
interface eth0
allow 192.0.2.10 2001:db8:aa::/48
tier paid 198.51.100.0/24
limit ssh     10/min connections tcp port 22 ban 1h
limit dns     200/s tcp,udp port 53
limit dns-net 5k/s udp port 53 per /24,/48
limit upload  20mbit/s tcp port 443 not from @paid
```

# SEE ALSO

*xdplimit*(8), and the full reference in _share/doc/xdplimit/docs/policy.md_
under the installation's prefix.
