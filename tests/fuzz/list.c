/* Address lists. Entries must be sorted, and each must read back from its text. */
#include "checks.h"
#include "policy/readers/list_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FCLOSE FILE *in = input_stream(data, size);
    CLEANUP(ranges_free) struct ranges entries = {0};
    const enum result result = list_read_stream(in, "fuzz", &(struct selection){0}, &entries);

    if (result != RESULT_OK) {
        check_refusal(result);
        CHECK(!entries.count);
    }
    for (size_t i = 0; i < entries.count; i++) {
        char text[RANGE_TEXT_SIZE];
        struct range reread;

        CHECK(!i || range_compare(&entries.items[i - 1], &entries.items[i]) < 0);
        CHECK(range_parse(range_format(entries.items[i], text), &reread) == RESULT_OK);
        CHECK(range_compare(&reread, &entries.items[i]) == 0);
    }
    return 0;
}
