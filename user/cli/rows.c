#include "cli/rows.h"

#include "policy/keyword.h"
#include "policy/quantity.h"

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
