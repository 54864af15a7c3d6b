#include "policy/keys.h"

#include <sodium.h>
#include <string.h>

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

void key_label_set(struct api_key *key, const char *label, const char *comment)
{
    static const size_t mark_size = sizeof("~0123456789ab") - 1;
    AUTO_FREE char *spaced = format_text("%s", label);

    for (char *tab = spaced; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    text_copy_printable(key->label, sizeof(key->label), spaced);
    if (strcmp(key->label, spaced) != 0) {
        text_copy_printable(key->label, sizeof(key->label) - mark_size, spaced);
        snprintf(strchr(key->label, '\0'), mark_size + 1, "~%012llx",
                 key_digest(spaced, strlen(spaced)).high >> 16);
    }
    key->comment = *label && *comment ? key_digest(comment, strlen(comment)).high : 0;
}

static int compare_labels(const void *a, const void *b)
{
    return strcmp((*(const struct api_key *const *)a)->label,
                  (*(const struct api_key *const *)b)->label);
}

const char *label_merged_by_comment(const struct key_list lists[], size_t count)
{
    AUTO_FREE const void **keys = NULL;
    size_t total = 0;
    bool any = false;

    for (const struct key_list *list = lists; count--; list++) {
        for (size_t i = 0; i < list->count; i++) {
            any |= list->keys[i].comment != 0;
            APPEND(keys, total, &list->keys[i]);
        }
    }
    if (!any)
        return NULL;
    qsort(keys, total, sizeof(*keys), compare_labels);
    for (size_t i = 1; i < total; i++) {
        const struct api_key *a = keys[i - 1], *b = keys[i];

        if (a->comment != b->comment && strcmp(a->label, b->label) == 0)
            return a->label;
    }
    return NULL;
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
