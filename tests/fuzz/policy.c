/* Policy files. What is accepted must print as text that reads back the same. */
#include "checks.h"
#include "policy/grammar/difference.h"
#include "policy/grammar/print.h"
#include "util/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(policy_free) struct policy *policy = NULL;
    CLEANUP(policy_free) struct policy *reread = NULL;
    const enum result result = read_policy_text(data, size, &policy);

    if (result != RESULT_OK) {
        check_refusal(result);
        CHECK(!policy);
        return 0;
    }

    AUTO_FREE char *text = NULL;
    size_t text_size = 0;
    FILE *out = memory_stream(&text, &text_size);

    policy_print(policy, out);
    fclose(out);
    CHECK(read_policy_text(text, text_size, &reread) == RESULT_OK);
    CHECK(!policy_print_difference(policy, reread, NULL));
    CHECK(policy->interface_count == reread->interface_count);
    CHECK(policy->sources == reread->sources);
    check_storable(policy);
    return 0;
}
