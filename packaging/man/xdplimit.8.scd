xdplimit(8)

# NAME

xdplimit - limit the rate of each source, in the kernel

# SYNOPSIS

*xdplimit* [_OPTION_...] [_COMMAND_ [_ARGUMENT_...]]

# DESCRIPTION

*xdplimit* limits the packets, bytes, connections and requests of each source.
Its BPF programs see incoming packets at XDP or TC, before NAT and the firewall,
and go on with no process running. One limiter serves all the interfaces that it
is attached to, with one policy and one budget for each source.

A change is in force when its command returns, and lasts until the next boot
unless it is saved. A command that fails changes nothing, and one that finds
nothing to do prints *unchanged*. All commands need root, except *check* and
*usage*.

# OPTIONS

*--pin-dir* _DIR_
	Where the limiter is pinned. Another folder is another limiter.

*--verbose*
	Show what libbpf, libxdp and the verifier say.

*-?*, *--help*, *--usage*
	Show help: in full and with examples, or the syntax alone. Each command has
	its own.

*-V*, *--version*
	Print the version.

A _TIME_ is a duration ago (*10min*, *2h*), a month (*2026-01*), a day, a time
(*2026-01-31T12:00*), or *@*_SECONDS_ since 1970. It is UTC unless it has an
offset.

# COMMANDS

## Interfaces

*attach* _IFACE_... [*--limit* _RATE_] [*--policy* _FILE_] [*--mode* _MODE_] [*--sources* _N_] [*--force*]
	Load the limiter if need be, and attach it. *--limit* means *limit default*
	_RATE_ *otherwise*, and *--policy* replaces the policy, with *--force* as for
	*apply*. _MODE_ is *native*,
	*generic*, *tc* or *auto*, the default, which takes native XDP, or TC on a
	veth and where XDP is not to be had. Without *--mode*, an attached interface
	keeps its mode. *--sources* is as for *resize*. Attaching again puts the
	limiter back before other TC programs. A name must exist; a pattern such as
	'tap\*' also stands for interfaces that appear later.

*detach* _IFACE_... | *--all* | *--vanished*
	Leave interfaces or patterns, and stop waiting for them. The policy, bans, budgets and counters stay. *--all* means
	every one of this network namespace, and *--vanished* those of any namespace
	that are gone or have lost their program.

*watch* [*--backup*]
	Keep running, and attach each interface of this network namespace that the
	policy names or matches as soon as it appears. *--backup* also backs up bans
	and budgets to the state folder, at once and every 30 s. *xdplimit.service*
	runs it as *xdplimit-watch.service*.

*upgrade*
	Swap in this binary's BPF programs, with no gap. All state stays, and is
	converted if an earlier release loaded it. It names any key file that would
	lose keys when it is next read.

*resize* _N_
	Track _N_ pairs of a source and a rule, with no gap. All state stays. A new
	limiter tracks as many as the policy's *sources* says, or 262144.

*unload* [*--force*]
	Detach everywhere and remove all state, even if it is damaged. Files stay.
	*--force* also detaches, in this network namespace, a limiter that was pinned
	at the same path in another mount namespace.

## Statements

*xdplimit.conf*(5) describes these.

*limit* _NAME_ _RATE_ [_WORD_...]
	Add a rule, or change the one of that name. With no _WORD_, a rule that exists
	keeps its words.

*allow* [_ENTRY_...] [_MATCH_...]
	Pass all that these sources send, or only the packets that match.

*deny* _ENTRY_... [*--force*]
	Drop all that they send. To cover this host's own address, its gateway or
	the caller's SSH address takes *--force*.

*tier* _NAME_ _ENTRY_... | *keys* _PATH_ | *empty* [*--force*]
	Add sources or API keys to a tier. A key file that would revoke all of its
	keys, or over half of ten or more, takes *--force*.

*guard* _NAME_ _RATE_|*off*
	Change a built-in protection.

*nat64* _PREFIX_
	Name a translator whose clients count as IPv4.

*sampling* *on*|*off*
	Keep samples of packets, which only root can read, or stop and erase them.

*remove* *limit*|*allow*|*deny*|*tier*|*nat64* ...
	Take a statement back.

## Floods

*suggest* [*--apply* _DURATION_] [*--flood* _CAPTURE_ *--calm* _CAPTURE_] [*--json*]
	Print the statements that stop the flood under way, or the recorded one, with
	the share that each drops of it and of calm traffic. The output is a valid
	policy, with no rule if there is no flood or no safe one. *--apply* also puts
	them in force for that long.

*suggest* *--policy* [*--json*]
	Print a first policy for this host, from what listens on it, what NAT
	publishes and the peaks seen.

*defend* _RATE_|*off*
	A statement. While more than _RATE_ of unsolicited packets gets in, *serve*
	does as *suggest --apply 30s* would, and renews the rules while they drop.

*floods* [*--since* _TIME_] [*--json*]
	Show the last 256 floods: when and what each was, what held it, how much got
	in, and what regulars and new clients lost. A flood is 500 or more drops in
	a second, and ends after 10 seconds with fewer.

*notify* _PROGRAM_|*off*
	A statement. *serve* runs _PROGRAM_ when a flood starts, grows by half,
	outgrows its rules or ends. Its input is the record of *floods --json*, with an
	*event*. It gets no shell and no arguments, and is killed after 10 seconds.

*capture* [*--dropped*|*--passed*] [*--rule* _NAME_] [*--filter* _EXPRESSION_] [*--count* _N_] [*--seconds* _S_|*--recent*|*--calm*] _FILE_|*-*
	Write samples of the traffic as pcapng, each with its verdict and rule as a
	comment: from now on, or those of the last 10 seconds, or of calm traffic.

## Policy files

*apply* _FILE_ [*--dry-run*] [*--observe*] [*--sources* _N_] [*--boot*] [*--force*] [*--json*]
	Replace the whole policy in one step, loading the limiter if need be, and
	attach the interfaces that the file names or matches; one that is absent is a warning. Bans, budgets, counters and automatic rules stay.
	The _FILE_ *-* is standard input. *--json* gives _changed_, _differences_ and _notes_.
	*--dry-run* only prints the difference, and *--observe* counts what would be
	dropped and drops nothing. *--sources* is as for *attach*, and *--force* as
	for *deny* and *tier*; it also lets a file with no statement remove the policy.
	With *--boot*, a list or key file that is unreadable or empty is a warning, here and
	in *status*: the rest holds, but shuts nobody out whom that file might have
	let in. If _FILE_ itself is bad, the last policy that was applied from it holds.

*check* _FILE_
	Validate a policy and the files that it names. The _FILE_ *-* is standard input.

*show*
	Print the policy in force, as a file that *apply* takes.

*save*
	Write that, less any temporary rule, to _/etc/xdplimit/policy.conf_, for the next boot. Its comments
	stay. The file that was there becomes _policy.conf.bak_. It fails if a list or key file of the
	policy can no longer be read. Statements of included files stay there, so it also
	fails while such a file holds one that a command has removed.

*replay* _CAPTURE_ *--policy* _FILE_ [*--filter* _EXPRESSION_] [*--interface* _IFACE_] [*--per* _LENGTHS_] [*--rows* _N_|*all*] [*--sources* _N_] [*--json*]
	Show what a policy would have done to a pcap or pcapng capture, or to *-*
	for standard input. It touches no live state. *--filter* takes a tcpdump
	filter, and *--interface* says where the capture was taken, for rules with
	*on*. *--per* and *--rows* are as for *top*, and *--sources* as for *attach*.

## Bans and credits

*ban* _PREFIX_|*-* _DURATION_ [*--reason* _TEXT_] [*--holder* _NAME_] [*--shared*] [*--force*]
	Ban on all ports for a time such as *3600*, *3h59m58s* or *forever*. A bare
	IPv6 address means its /64, and *-* reads a list from standard input.
	*--shared* bans on every server that shares this one's Redis. *--force* is
	as for *deny*. A ban with *--holder* neither replaces nor is replaced by
	anyone else's, and cannot be shared.

*unban* _PREFIX_ | *--customer* _NAME_ | *--subject* _NAME_ | *--holder* _NAME_ _PREFIX_|*--all*
	Lift every ban within a prefix, or on a customer or a subject, and clear
	what was spent, banned or not.
	With *--holder*, lift only that holder's ban on the address or prefix as it
	was typed, or all of its bans, and clear nothing.

*bans* [*--json*]
	List the bans in force.

*credit* _CUSTOMER_ _RULE_ _AMOUNT_ [*--id* _TEXT_] [*--state-dir* _DIR_] [*--json*]
	Raise one customer's or subject's limit under a rule or a budget,
	until the period ends. A credit that was given with this *--id* is not given again.
	Credits add up, outlast a reboot, and hold on all servers
	if the rule is shared. _DIR_ is that of *serve*, and is needed only if none has run
	since the limiter was loaded.

*backup* [_FILE_] [*--state-dir* _DIR_]
	Write all bans, credits and spent budgets to a file. The policy is not in it.
	With no _FILE_, bring the store in _DIR_ up to date.

*restore* [_FILE_] [*--once*] [*--state-dir* _DIR_]
	Add a backup's bans and spent budgets, less the time that has passed. Rules
	are matched by name, so apply the policy first. Nothing is lifted or refunded.
	*--once* passes over a file that is missing or is of this very limiter, and
	removes the file afterwards. With no _FILE_, add what earlier limiters have left
	in the store in _DIR_.

## Reports

*status* [*--json*]
	Show the present rates, any flood, what regulars and new clients are losing,
	and the interfaces, table use and memory. This is the default command. An
	interface is *attached*, *shadowed* by a TC program or filter that runs
	first, *detached* by something else, or *vanished*. It warns of a missing
	list, and of rules for which the table is too small.

*stats* [*--watch*] [*--json*]
	Show what passed and what was dropped, by reason and rule; with *--watch*,
	again each second.

*top* [*--by* _FIELD_,...] [*--per* _LENGTHS_] [*--rows* _N_|*all*] [*--json*]
	Show the sources seen in the last 10 seconds, the most dropped first. On a
	terminal it is a live screen, unless *--rows* is given. Otherwise it lists 50
	rows and sums the rest, and JSON has all. *--per /24,/48*
	groups by prefix. *--by* groups all traffic by any of *proto*, *port*, *sport*,
	*flags*, *length*, *ttl*, *source*, *destination* and *verdict*.

*events* [*--since* _TIME_] [*--follow*] [*--json*]
	Show the last 10,000 floods, bans, first refusals and changes; with *--follow*, wait
	for more.

*explain* _ADDRESS_|_CUSTOMER_|[*--subject*] _SUBJECT_ [*--json*]
	Show the lists, bans and rules that apply to a source, what is left of its
	budgets, and when room returns.

*usage* [*--since* _TIME_] [*--until* _TIME_] [*--customer* _NAME_] [*--by* *hour*|*day*|*month*] [*--credits*] [*--csv*] [*--json*] [*--state-dir* _DIR_]...
	Show each customer's admitted and refused requests, and the units that they
	cost, or with *--credits* the credits given. Repeat *--state-dir* to sum over
	servers. The table sums the whole period, and CSV and JSON have a row for each
	hour and host, unless *--by* says otherwise. A time stands for
	the start of its hour, and the hour of *--until* is left out.

## Daemon

*serve* [*--listen* _HOST_:_PORT_] [*--caller* _USER_]... [*--redis* _URL_] [*--redis-ca* _FILE_] [*--state-dir* _DIR_] [*--trust-request-id*]
	Answer */metrics* for Prometheus, */check*, */settle* and */quota* for web servers and
	*/health* for monitors, on 127.0.0.1:9464 by default, or on the socket that
	systemd passes and any *--listen*. It stores usage in _DIR_, and what is spent
	under request rules of an hour or more, which it puts back into a newly loaded
	limiter. It keeps shared rules in step through Redis or a Redis Cluster. A
	*rediss://* URL uses TLS, and trusts the authorities in the PEM _FILE_, or else
	the system's. Packet limits do not need it. With
	*--trust-request-id* a repeated *X-Request-Id* is answered free of charge;
	give it only if no client can choose that header.

	On this host, */check*, */settle* and */quota* believe only root, system accounts (numbers
	below 1000), whoever started the daemon, and each *--caller*, which takes a
	name or a number. Other local users get 403. Other hosts are all believed.
	The daemon exits with status 1 if it stops with usage that it could not store.

# NGINX

The module *ngx_http_xdplimit_module* asks *serve* about each request, and
refuses or delays it. *make deb* packages it as *libnginx-mod-http-xdplimit*.

*xdplimit on*|*off*;
	At any level; off by default. *include snippets/xdplimit.conf;* turns it on
	for a server.

*xdplimit_route* _NAME_; *xdplimit_cost* _N_; *xdplimit_key* _KEY_;
	At any level, and inherited. They give a request's route, its cost, and its
	API key in place of its headers. The values may hold variables. A *set* of the
	variable of the same name overrides the directive, where nginx runs it.

*xdplimit_subject* _VALUE_;
	Likewise: whom a *per subject* rule counts. The subject and the key may come
	from *auth_request_set*. The rules that need them then wait for *auth_request*,
	and the others run before it.

*xdplimit_settle* _VALUE_;
	At any level, and inherited. The request's final cost, which is read when it
	ends, and is charged even past the limit. An empty value leaves the cost.

*include snippets/xdplimit-json.conf;*, *include snippets/xdplimit-grpc.conf;*
	In a server block. Refusals are then JSON with CORS headers, or gRPC statuses.

*$xdplimit_customer*, *$xdplimit_tier*
	Who the request's key belongs to.

*xdplimit_fail open*|*closed*;
	At any level. While there is no daemon or no limiter, or the daemon does not
	believe nginx's user, requests pass (the default) or get 503.

*xdplimit_server* _HOST_:_PORT_; *xdplimit_timeout* _TIME_;
	In the *http* block: where *serve* listens, and how long it may take. The
	defaults are 127.0.0.1:9464 and 1s.

*xdplimit_start_timeout* _TIME_;
	Likewise: how long the first answer on a connection may take, as while *serve*
	restarts (10s).

# HAPROXY

The script _xdplimit.lua_ asks *serve* about each request. Load it with
*lua-load-per-thread*, and add *http-request lua.xdplimit* and *http-response
lua.xdplimit_response*. The example _xdplimit.cfg_ beside it shows how to give
a route, a cost, a subject and a final cost.

# EXIT STATUS

0 if done, 1 if it failed, and 2 for bad usage or bad input.

# ENVIRONMENT

*XDPLIMIT_PIN_DIR*
	The default for *--pin-dir*.

*XDPLIMIT_REDIS_URL*
	The default for *--redis*. Other users can read a command line, but not this.

*SSH_CONNECTION*, *SSH_CLIENT*
	The caller's address, which *deny* and *ban* spare.

# FILES

_/etc/xdplimit/policy.conf_
	Applied by *xdplimit.service* at boot and on reload.

_/etc/xdplimit/service.env_
	Options for that unit and for *xdplimit-serve.service*, and the Redis URL.

_/sys/fs/bpf/xdplimit_
	The pinned limiter.

_/var/lib/xdplimit_
	The default for *--state-dir*: _usage.db_, and the store _state.db_. Each
	server needs its own, so do not copy it to another.

_/var/lib/xdplimit/applied_
	The last policy that was applied from the file that a boot reads.

# EXAMPLES

```
xdplimit attach eth0
xdplimit limit web 50/s connections tcp port 80,443
xdplimit stats
xdplimit save
```

# SEE ALSO

*xdplimit.conf*(5), *bpftool*(8), and the manual in _share/doc/xdplimit_ under
the installation's prefix.
