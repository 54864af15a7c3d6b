#include "cli/enact.h"
#include "util/memory.h"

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
