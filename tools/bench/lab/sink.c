#include "lab/sink.h"

#include <string.h>

#include "lab/command.h"
#include "lab/frame.h"
#include "lab/sandbox.h"

#define RULESET SCRATCH "/sink.nft"

enum result sink_install(void)
{
    /* iptables' raw table is at priority -300. The mark is the first byte after the UDP header. */
    TRY(file_write(RULESET,
                   "table inet sink {\n"
                   "  counter flood {}\n"
                   "  counter warm_up {}\n"
                   "  chain sink {\n"
                   "    type filter hook prerouting priority -299\n"
                   "    @th,64,8 %d counter name flood drop\n"
                   "    @th,64,8 %d counter name warm_up drop\n"
                   "  }\n"
                   "}\n",
                   MARK_FLOOD, MARK_WARM_UP));
    return command_run("nft -f " RULESET);
}

static enum result find_counter(json_t *listing, const char *wanted, uint64_t *packets)
{
    size_t index;
    json_t *item;

    json_array_foreach(json_object_get(listing, "nftables"), index, item) {
        const char *name = NULL;
        json_int_t value = 0;

        if (!json_unpack(item, "{s:{s:s,s:I}}", "counter", "name", &name, "packets", &value) &&
            !strcmp(name, wanted)) {
            *packets = (uint64_t)value;
            return RESULT_OK;
        }
    }
    return FAIL("the sink has no counter '%s'", wanted);
}

enum result sink_read(struct sink_count *count)
{
    AUTO_JSON json_t *listing = NULL;

    TRY(command_read_json("nft --json list counters table inet sink", &listing));
    TRY(find_counter(listing, "flood", &count->flood));
    return find_counter(listing, "warm_up", &count->warm_up);
}
