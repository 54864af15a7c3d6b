#include "host/connection_counts.h"

#include <string.h>

#include "util/memory.h"

/* Of the first line that starts with `label`, or 0. */
static uint64_t number_after(const char *label, const char *path)
{
    AUTO_FCLOSE FILE *in = fopen(path, "re");
    char line[128];

    while (in && fgets(line, sizeof(line), in))
        if (!strncmp(line, label, strlen(label)))
            return strtoull(line + strlen(label), NULL, 10);
    return 0;
}

uint64_t connection_count(enum connection_table table)
{
    if (table == TABLE_OF_CONNTRACK)
        return number_after("", "/proc/sys/net/netfilter/nf_conntrack_count");
    return number_after("TCP: inuse", "/proc/net/sockstat") +
           number_after("TCP6: inuse", "/proc/net/sockstat6");
}
