/* Stored policies. Whatever opens must be fit to store again. */
#include "policy/document/document.h"

#include "checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(policy_free) struct policy *policy = NULL;
    const enum result result =
        document_read((struct document){(void *)data, size}, DOCUMENT_WHOLE, &policy);

    if (result == RESULT_OK)
        check_storable(policy);
    else
        CHECK(result == RESULT_FAILED && !policy);
    return 0;
}
