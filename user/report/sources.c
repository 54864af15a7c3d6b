#include "report/sources.h"

#include <string.h>

#include "kernel/state/counters.h"
#include "policy/text/quantity.h"
#include "policy/text/words.h"
#include "util/memory.h"

enum result grouping_parse(const char *text, struct grouping *grouping)
{
    *grouping = (struct grouping){{SOURCE_LENGTH_IPV4, SOURCE_LENGTH_IPV6}};
    if (!text || keyword_is(text, "source"))
        return RESULT_OK;

    AUTO_FREE char *copy = format_text("%s", text);
    char *rest = copy;

    for (enum xl_family family = 0; rest; family++) {
        const char *part = strsep(&rest, ",");
        const enum xl_family widest = strchr(text, ',') ? family : XL_IPV6;
        uint32_t length = 0;

        if (family == XL_FAMILIES ||
            !integer_parse(part + strspn(part, " /"), family_bits(widest), &length))
            return BAD_INPUT("cannot group per '%.60s'; write an IPv4 length up to 32, then an "
                             "IPv6 length up to 128, like /24,/48",
                             text);
        /* As in a rule, a length alone is for IPv4, unless only IPv6 has it. */
        grouping->length[length > family_bits(XL_IPV4) ? XL_IPV6 : family] = length;
    }
    return RESULT_OK;
}

struct subject grouping_apply(struct grouping grouping, struct subject subject)
{
    if (subject.kind == XL_KEY_API)
        return subject;
    return subject_of_prefix(prefix_key(subject_prefix(subject), grouping.length[subject.kind]));
}

enum result rows_parse(const char *text, size_t *rows)
{
    uint64_t count = SIZE_MAX;

    if (!text)
        return RESULT_OK;
    if (!keyword_is(text, "all") && (count_parse(text, &count) != RESULT_OK || !count))
        return BAD_INPUT("'%.60s' is not a number of rows; write one like 20, or all", text);
    *rows = count;
    return RESULT_OK;
}

enum result names_refresh(const struct limiter *limiter, bool labels, struct snapshot *names)
{
    if (names->compiled && names->generation == generation_in_force(limiter) &&
        (names->written || !labels))
        return RESULT_OK;
    snapshot_free(names);
    return snapshot_take(limiter, labels ? SNAPSHOT_KEYS : SNAPSHOT_COMPILED, names);
}

const char *cause_name(enum xl_reason reason)
{
    static const char *const names[XL_REASONS] = {
        [XL_REASON_DENY] = "deny list",
        [XL_REASON_CONTROL] = "guard control",
        [XL_REASON_FRAGMENTS] = "guard fragments",
        [XL_REASON_NEWCOMERS] = "guard newcomers",
        [XL_REASON_SYN] = "guard syn",
        [XL_REASON_STRAYS] = "guard strays",
    };

    return names[reason] ?: reason_name(reason);
}
