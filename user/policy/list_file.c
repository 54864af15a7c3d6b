#include "policy/list_file.h"

#include <string.h>

#include "policy/list_format.h"
#include "policy/policy.h"
#include "policy/words.h"
#include "util/memory.h"

enum result list_append(struct ranges *out, const char *text)
{
    struct range range;

    TRY(range_parse(text, &range));
    if (out->count >= POLICY_MAX_ENTRIES)
        return BAD_INPUT("the list has over %d entries; shorten it, or merge neighbours into "
                         "wider prefixes",
                         POLICY_MAX_ENTRIES);
    APPEND(out->items, out->count, range);
    return RESULT_OK;
}

/* A title may start with a bracket too: [Blocked networks]. */
static bool starts_json(const char *text)
{
    text += blank_span(text);
    if (*text == '[')
        return strchr("\"{[]", text[1 + blank_span(text + 1)]) != NULL;
    return *text == '{';
}

enum result list_read_stream(FILE *in, const char *name, struct ranges *out)
{
    CLEANUP(line_reader_free) struct line_reader reader = line_reader_open(in, name);
    const bool json = starts_json(line_reader_preview(&reader));

    *out = (struct ranges){0};

    const enum result result = json ? list_read_json(&reader, out) : list_read_text(&reader, out);
    if (result != RESULT_OK || reader.result != RESULT_OK)
        ranges_free(out);
    ranges_sort(out);
    return line_reader_verdict(&reader, result);
}

enum result list_read_file(const char *path, struct ranges *out)
{
    AUTO_FCLOSE FILE *in = fopen(path, "re");

    *out = (struct ranges){0};
    if (!in)
        return BAD_INPUT("cannot open the list %s: %m; check its path and permissions", path);
    TRY(list_read_stream(in, path, out));
    if (!out->count)
        return BAD_INPUT("%s: the list has no entry; if its download failed, fetch it again", path);
    return RESULT_OK;
}
