#include "rig/sink.h"

#include <stdlib.h>
#include <string.h>

#include "lab/command.h"
#include "lab/fail.h"

void sink_install(enum xl_family family)
{
    /* iptables' raw table is at priority -300. */
    run("nft -f - <<END\n"
        "table inet sink {\n"
        "  chain sink {\n"
        "    type filter hook prerouting priority -299\n"
        "    %1$s %2$d counter drop\n"
        "    %1$s %3$d drop\n"
        "  }\n"
        "}\nEND",
        family == XL_IPV4 ? "ip ttl" : "ip6 hoplimit", MARK_FLOOD, MARK_WARM_UP);
}

uint64_t sink_count(void)
{
    return counter_of("sink");
}

uint64_t counter_of(const char *table)
{
    static const char label[] = "counter packets ";
    /* Not `list counters`, which fetches every set of every table: minutes, under a long list. */
    const char *counter = strstr(run("nft list table inet %s", table), label);

    REQUIRE(counter, "the table %s has no counter", table);
    return strtoull(counter + strlen(label), NULL, 10);
}
