#include "policy/keys.h"

#include <sodium.h>

#include "util/memory.h"
#include "util/text.h"

struct xl_address key_digest(const char *key, size_t length)
{
    uint8_t digest[sizeof(struct xl_address)];

    /* Neither fails with these arguments, short of a broken process. */
    if (sodium_init() < 0 ||
        crypto_generichash(digest, sizeof(digest), (const uint8_t *)key, length, NULL, 0) != 0)
        abort();
    return prefix_from_bytes(XL_IPV6, digest).address;
}

static int compare_digest(const void *digest, const void *key)
{
    return address_compare(*(const struct xl_address *)digest,
                           ((const struct api_key *)key)->digest);
}

const struct api_key *key_list_find(const struct key_list *list, struct xl_address digest)
{
    if (!list->count)
        return NULL;
    return bsearch(&digest, list->keys, list->count, sizeof(*list->keys), compare_digest);
}

const char *key_name(const struct policy *policy, struct xl_address digest,
                     char text[KEY_LABEL_SIZE])
{
    for (size_t i = 0; i < policy->key_list_count; i++) {
        const struct api_key *key = key_list_find(&policy->key_lists[i], digest);

        if (key && *key->label) {
            text_copy(text, KEY_LABEL_SIZE, key->label);
            return text;
        }
    }
    snprintf(text, KEY_LABEL_SIZE, "key:%016llx", digest.high);
    return text;
}

void key_list_clear(struct key_list *list)
{
    free(list->keys);
    list->keys = NULL;
    list->count = 0;
}
