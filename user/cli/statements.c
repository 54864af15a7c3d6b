/* The commands that are statements, which differ only in their help, and `remove`. */
#include "cli/enact.h"
#include "util/memory.h"

const struct command limit_command = {
    .name = "limit",
    .summary = "Add or change a rule",
    .usage = "NAME RATE [WORD...]",
    .help = "Add a rule, or change the one of that name. What sources have spent stays. With no "
            "word after the rate, a rule that exists keeps its words."
            "\vWords, in any order:\n"
            "  rate       100/s 600/min 5/10s 1M/day 1M/month 0/s 10MB/s 100mbit/s\n"
            "  or a cap   N open, for TCP connections that are open at once\n"
            "  unit       packets | connections | requests\n"
            "  match      [not] tcp | udp | tcp,udp | icmp | proto N, [not] port LIST,\n"
            "             [not] sport LIST, [not] from PREFIX,@TIER, to PREFIX,@TIER,\n"
            "             [not] flags SYN,FIN, [not] length 513-, [not] ttl 1-5,\n"
            "             icmp type NAME|N, payload HEX [at N], fragment, stray,\n"
            "             on IFACE, [not] route LIST, [not] method GET,HEAD,\n"
            "             otherwise | also\n"
            "  key        per source | per /24,/48 | per total | per key |\n"
            "             per customer | per subject | per destination [/24,/48],\n"
            "             budget NAME\n"
            "  algorithm  sliding | fixed | anchored | bucket [burst N] | leaky queue N\n"
            "  action     drop | reject | truncate | observe,\n"
            "             ban DURATION [all] [after N], verified | unverified\n"
            "  reach      replies, shared [strict]\n"
            "  term       for DURATION, automatic\n\n"
            "Examples:\n"
            "  xdplimit limit web 50/s connections tcp port 80,443\n"
            "  xdplimit limit ssh 10/min connections tcp port 22 ban 1h\n"
            "  xdplimit limit web-open 100 open tcp port 443\n"
            "  xdplimit limit dns-net 5k/s udp port 53 per /24,/48\n"
            "  xdplimit limit ntp 0/s udp sport 123 for 10min\n"
            "  xdplimit limit upload 20mbit/s tcp port 443 not from @paid\n"
            "  xdplimit limit pro 1M/month requests from @paid per customer",
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .run = enact_statement,
};

#define FILE_WORDS                                                                                 \
    "\vWords after a path:\n"                                                                      \
    "  column NAME       the column or JSON field to read, by name or number\n"                    \
    "  where NAME=A,B    only these rows\n"

const struct command allow_command = {
    .name = "allow",
    .summary = "Exempt sources from all lists, bans and rules",
    .usage = "PREFIX...\nfile PATH\n[PREFIX|@TIER...] MATCH...",
    .help = "Pass all that these sources send, or with the matches of 'xdplimit limit --help' only "
            "those packets. Naming a file again replaces its entries." FILE_WORDS "\nExamples:\n"
            "  xdplimit allow 192.0.2.10 2001:db8:aa::/48\n"
            "  xdplimit allow 192.0.2.53 tcp port 53\n"
            "  xdplimit allow file /etc/xdplimit/offices.txt",
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .run = enact_statement,
};

const struct command deny_command = {
    .name = "deny",
    .summary = "Drop all that some sources send",
    .usage = "PREFIX...\nfile PATH",
    .help = "Drop all that these sources send, replies too. Naming a file again replaces its "
            "entries." FILE_WORDS "\nExamples:\n"
            "  xdplimit deny 203.0.113.0/24\n"
            "  xdplimit deny file /etc/xdplimit/drop.txt",
    .options = (const struct argp_option[]){FORCE_OPTION, {0}},
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .run = enact_statement,
};

const struct command tier_command = {
    .name = "tier",
    .summary = "Put sources or API keys in a tier that rules can name",
    .usage = "NAME PREFIX...\nNAME file PATH\nNAME keys PATH",
    .help =
        "Add to a tier, which rules match with 'from @NAME'. Naming a file again replaces its "
        "entries." FILE_WORDS "  label NAME        the column that names the customer of each key\n"
        "  amount RULE=NAME  the column that gives each customer's N under a rule\n"
        "  shortest N        the fewest characters that a key may have (12)\n\nExamples:\n"
        "  xdplimit tier paid 198.51.100.0/24\n"
        "  xdplimit tier asia file countries.csv where country=JP,KR\n"
        "  xdplimit tier paid keys customers.txt\n"
        "  xdplimit limit free 1000/h requests not from @paid",
    .options =
        (const struct argp_option[]){
            {"force", OPTION_FORCE, NULL, 0,
             "Even if a key file revokes all of its keys, or over half of ten or more", 0},
            {0},
        },
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .run = enact_statement,
};

const struct command guard_command = {
    .name = "guard",
    .summary = "Change a built-in protection",
    .usage = "NAME RATE|off",
    .help = "Change one of the limits on traffic that rules cannot hold."
            "\vGuards:\n"
            "  control     neighbour discovery, ICMP errors and DHCP, per source (1000/s)\n"
            "  fragments   later fragments, which show no port, per source (10k/s)\n"
            "  newcomers   sources not yet tracked, in total (10k/s)\n"
            "  syn         SYNs of unproven sources, past which they are challenged (10k/s)\n"
            "  strays      TCP packets of no connection, in total (10k/s)\n"
            "  challenges  challenges and truncated DNS replies, in total (1M/s)\n\n"
            "Examples:\n"
            "  xdplimit guard newcomers 20k/s\n"
            "  xdplimit guard fragments off",
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .run = enact_statement,
};

const struct command nat64_command = {
    .name = "nat64",
    .summary = "Name a translator whose clients count as IPv4",
    .usage = "PREFIX",
    .help = "Treat each source in a NAT64 or SIIT prefix as the IPv4 address that it embeds, in "
            "rules, lists, bans and /check. 64:ff9b::/96 needs no statement. The length is 32, 40, "
            "48, 56, 64 or 96.\vExample:\n"
            "  xdplimit nat64 2001:db8:64::/96",
    .least_arguments = 1,
    .most_arguments = 1,
    .run = enact_statement,
};

const struct command defend_command = {
    .name = "defend",
    .summary = "Have 'serve' answer floods by itself",
    .usage = "RATE|off",
    .help =
        "While more than RATE of unsolicited packets gets in, 'serve' does as 'suggest --apply' "
        "would. It renews those rules while they drop, and they end 30 s after the flood, or "
        "after 'serve' does. Replies and open connections do not count.\vExamples:\n"
        "  xdplimit defend 50k/s\n"
        "  xdplimit defend off",
    .least_arguments = 1,
    .most_arguments = 1,
    .run = enact_statement,
};

const struct command notify_command = {
    .name = "notify",
    .summary = "Have 'serve' run a program for each flood",
    .usage = "PROGRAM|off",
    .help = "'serve' runs PROGRAM when a flood starts, grows by half, outgrows its rules or ends. "
            "Its input is the record that 'floods --json' shows, with an \"event\". It gets no "
            "shell and no arguments, and is killed after 10 s.\vExamples:\n"
            "  xdplimit notify /etc/xdplimit/webhook\n"
            "  xdplimit notify off",
    .least_arguments = 1,
    .most_arguments = 1,
    .run = enact_statement,
};

const struct command sampling_command = {
    .name = "sampling",
    .summary = "Turn the sampling of packets on or off",
    .usage = "on|off",
    .help = "The limiter keeps samples of packets for 'top', 'capture', 'floods', 'suggest' and "
            "'defend': their "
            "headers, and up to 64 bytes of unsolicited TCP and UDP payload. Only root can read "
            "them. 'off' also erases them.\vExample:\n"
            "  xdplimit sampling off",
    .least_arguments = 1,
    .most_arguments = 1,
    .run = enact_statement,
};

static enum result run(const struct call *call)
{
    CLEANUP(change_request_free)
    struct change_request request = {
        .words = call->arguments, .word_count = call->count, .removes = true};

    return enact(call, &request);
}

const struct command remove_command = {
    .name = "remove",
    .summary = "Take back a limit, allow, deny, tier or nat64",
    .usage =
        "limit NAME\nallow|deny PREFIX...|file PATH\ntier NAME [PREFIX...|file PATH|keys PATH]\n"
        "allow [PREFIX|@TIER...] MATCH...\nnat64 PREFIX",
    .help = "Take back a statement.\vExamples:\n"
            "  xdplimit remove limit web\n"
            "  xdplimit remove deny 203.0.113.0/24\n"
            "  xdplimit remove deny file /etc/xdplimit/drop.txt\n"
            "  xdplimit remove tier paid",
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .run = run,
};
