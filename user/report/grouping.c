#include "report/grouping.h"

#include <string.h>

#include "policy/keyword.h"
#include "policy/quantity.h"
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
