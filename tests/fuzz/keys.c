/* Key files. Each key must be found, and no label may be its own key. */
#include "policy/model/keys.h"

#include <string.h>

#include "checks.h"
#include "policy/model/lists.h"
#include "policy/readers/key_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FCLOSE FILE *in = input_stream(data, size);
    CLEANUP(policy_free) struct policy *policy = policy_new();
    struct key_list *list = NULL;

    CHECK(key_lists_open(policy, (struct list_key){LIST_TIER, "tier", "/keys", ""}, &list) ==
          RESULT_OK);

    const enum result result = keys_read_stream(in, "fuzz", &(struct selection){0}, list);
    if (result != RESULT_OK) {
        check_refusal(result);
        CHECK(!list->count);
        return 0;
    }
    for (size_t i = 0; i < list->count; i++) {
        const struct api_key *key = &list->keys[i];

        CHECK(key_list_find(list, key->digest) == key);
        CHECK(key_list_find(list, key_digest(key->label, strlen(key->label))) != key);
    }
    check_storable(policy);
    return 0;
}
