#include "policy/readers/list_file.h"

#include "policy/readers/json_reader.h"
#include "policy/readers/list_format.h"
#include "util/memory.h"

enum result list_read_stream(FILE *in, const char *name, struct selection *selection,
                             struct ranges *out)
{
    CLEANUP(line_reader_free) struct line_reader reader = line_reader_open(in, name);

    *out = (struct ranges){0};

    const enum result result =
        (json_comes_next(&reader) ? list_read_json : list_read_text)(&reader, selection, out);
    if (result != RESULT_OK || reader.result != RESULT_OK)
        ranges_free(out);
    ranges_sort(out);
    return line_reader_verdict(&reader, result);
}

enum result list_read_file(const char *path, struct selection *selection, struct ranges *out)
{
    AUTO_FCLOSE FILE *in = fopen(path, "re");
    AUTO_FREE char *words = selection_text(selection);

    *out = (struct ranges){0};
    if (!in)
        return BAD_INPUT("cannot open the list %s: %m; check its path and permissions", path);
    TRY(list_read_stream(in, path, selection, out));
    if (!out->count && *words)
        return BAD_INPUT("%s: the list has no entry with%s; check how the file spells that", path,
                         words);
    if (!out->count)
        return BAD_INPUT("%s: the list has no entry; if its download failed, fetch it again", path);
    selection_warn_of_unseen(selection, path);
    return RESULT_OK;
}
