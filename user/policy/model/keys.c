#include "policy/model/keys.h"

#include <sodium.h>
#include <string.h>
#include <sys/param.h>

#include "util/memory.h"
#include "util/text.h"

#define KEY_MARK      "key:"
#define CUSTOMER_MARK "customer "
#define SUBJECT_MARK  "subject "

enum {
    NAME_DIGITS = 16,
    SUBJECT_TAG = 0x7375626a, /* the last 32 bits of a subject's digest */
};

struct xl_address key_digest(const char *key, size_t length)
{
    uint8_t digest[sizeof(struct xl_address)];
    static _Thread_local bool is_ready;

    /* Neither fails with these arguments, short of a broken process. The first takes a lock. */
    if ((!is_ready && sodium_init() < 0) ||
        crypto_generichash(digest, sizeof(digest), (const uint8_t *)key, length, NULL, 0) != 0)
        abort();
    is_ready = true;
    return prefix_from_bytes(XL_IPV6, digest).address;
}

void label_mend(char mended[KEY_LABEL_SIZE], const char *label)
{
    static const size_t mark_size = sizeof("~0123456789ab") - 1;

    text_copy_printable(mended, KEY_LABEL_SIZE, label);
    if (!strcmp(mended, label))
        return;
    text_copy_printable(mended, KEY_LABEL_SIZE - mark_size, label);
    snprintf(strchr(mended, '\0'), mark_size + 1, "~%012llx",
             key_digest(label, strlen(label)).high >> 16);
}

void key_label_set(struct api_key *key, const char *label, const char *comment)
{
    AUTO_FREE char *spaced = format_text("%s", label);

    for (char *tab = spaced; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    label_mend(key->label, spaced);
    key->comment = *label && *comment ? key_digest(comment, strlen(comment)).high : 0;
}

void key_list_add(struct key_list *list, struct api_key key, const struct key_amount *amounts)
{
    key.row = list->amount_count ? list->amounts_size / list->amount_count : 0;
    for (size_t i = 0; i < list->amount_count; i++)
        APPEND(list->amounts, list->amounts_size, amounts[i]);
    APPEND(list->keys, list->count, key);
}

const struct key_amount *key_amounts(const struct key_list *list, const struct api_key *key)
{
    return list->amounts ? list->amounts + key->row * list->amount_count : NULL;
}

void key_list_copy(struct key_list *to, const struct key_list *from)
{
    for (const struct api_key *key = from->keys; key < from->keys + from->count; key++)
        key_list_add(to, *key, key_amounts(from, key));
}

static size_t amount_column(const struct key_list *list, const char *rule)
{
    size_t column = 0;

    while (column < list->amount_count && strcmp(list->amount_rules[column], rule) != 0)
        column++;
    return column;
}

uint64_t key_amount_under(const struct key_list *list, const struct api_key *key,
                          const struct rule *rule)
{
    const size_t column = amount_column(list, rule->name);

    if (column == list->amount_count)
        return NO_AMOUNT;

    const struct key_amount *amount = key_amounts(list, key) + column;
    const uint64_t own = rule->per_key == XL_BY_CUSTOMER ? amount->of_customer : amount->of_key;

    return own != NO_AMOUNT && rule->sharing == XL_SHARED_STRICT ? xl_min(own, STRICT_MAX_AMOUNT)
                                                                 : own;
}

bool policy_has_amounts(const struct policy *policy, const char *rule)
{
    for (size_t i = 0; i < policy->key_list_count; i++)
        if (amount_column(&policy->key_lists[i], rule) < policy->key_lists[i].amount_count)
            return true;
    return false;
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

void key_list_index(struct key_list *list)
{
    size_t range = 0;

    list->starts = allocate(list->count + 2, sizeof(*list->starts));
    for (size_t i = 0; i <= list->count; i++)
        while (range <= (i < list->count ? xl_scale(list->keys[i].digest.high, list->count) : i))
            list->starts[range++] = i;
}

static const uint32_t *range_of(const struct key_list *list, struct xl_address digest)
{
    return list->starts ? list->starts + xl_scale(digest.high, list->count) : NULL;
}

void key_list_prefetch_start(const struct key_list *list, struct xl_address digest)
{
    __builtin_prefetch(range_of(list, digest));
}

void key_list_prefetch_keys(const struct key_list *list, struct xl_address digest)
{
    const uint32_t *range = range_of(list, digest);

    for (size_t at = 0; range && at < (range[1] - range[0]) * sizeof(*list->keys); at += 48)
        __builtin_prefetch((const char *)(list->keys + range[0]) + at);
}

const struct api_key *key_list_find(const struct key_list *list, struct xl_address digest)
{
    const uint32_t *range = range_of(list, digest) ?: (const uint32_t[]){0, list->count};

    return range[0] < range[1] ? bsearch(&digest, list->keys + range[0], range[1] - range[0],
                                         sizeof(*list->keys), compare_digest)
                               : NULL;
}

struct xl_address key_customer(const struct api_key *key)
{
    if (!key->customer.high)
        ((struct api_key *)key)->customer = label_digest(key->label);
    return key->customer;
}

const char *key_label(const struct policy *policy, struct xl_address digest)
{
    for (size_t i = 0; i < policy->key_list_count; i++) {
        const struct api_key *key = key_list_find(&policy->key_lists[i], digest);

        if (key && *key->label)
            return key->label;
    }
    return NULL;
}

/* A mark ends in a blank, which no key holds. */
static struct xl_address marked_digest(const char *mark, const char *name)
{
    char text[sizeof(CUSTOMER_MARK) + KEY_LABEL_SIZE];
    const char *end = mempcpy(stpcpy(text, mark), name, strnlen(name, KEY_LABEL_SIZE - 1));

    return key_digest(text, end - text);
}

struct xl_address label_digest(const char *label)
{
    return marked_digest(CUSTOMER_MARK, label);
}

static struct xl_address subject_digest(const char *name)
{
    const struct xl_address digest = marked_digest(SUBJECT_MARK, name);

    return (struct xl_address){digest.high, digest.low << 32 | SUBJECT_TAG};
}

struct xl_address subject_identify(const char *text, char name[KEY_LABEL_SIZE])
{
    char cut[SUBJECT_MAX_LENGTH + 1];

    text_copy(cut, sizeof(cut), text);
    label_mend(name, cut);
    return subject_digest(name);
}

bool is_subject_digest(struct xl_address digest)
{
    return (uint32_t)digest.low == SUBJECT_TAG;
}

void subject_names_put(struct subject_names *names, struct xl_address digest, const char *name,
                       uint64_t wanted_until_ms)
{
    struct subject_name *set = names->sets[digest.high % SUBJECT_NAME_SETS], *victim = set;

    for (struct subject_name *each = set; each < set + SUBJECT_NAME_WAYS; each++) {
        if (each->digest_high == digest.high) {
            each->wanted_until_ms = xl_max(each->wanted_until_ms, wanted_until_ms);
            return;
        }
        if (each->wanted_until_ms < victim->wanted_until_ms)
            victim = each;
    }
    *victim = (struct subject_name){digest.high, wanted_until_ms, ""};
    text_copy(victim->text, sizeof(victim->text), name);
}

/* The digest vouches for a name that may have been changing while it was read. */
bool subject_names_find(const struct subject_names *names, struct xl_address digest,
                        char name[KEY_LABEL_SIZE])
{
    for (size_t way = 0; names && way < SUBJECT_NAME_WAYS; way++) {
        const struct subject_name *each = &names->sets[digest.high % SUBJECT_NAME_SETS][way];

        if (each->digest_high != digest.high)
            continue;
        *(char *)mempcpy(name, each->text, KEY_LABEL_SIZE - 1) = '\0';
        return !address_compare(subject_digest(name), digest);
    }
    return false;
}

struct xl_address customer_digest(const struct policy *policy, struct xl_address key)
{
    const char *label = key_label(policy, key);

    return label ? label_digest(label) : key;
}

/* From digests back to labels, by open addressing. Over a third of the places stay free. */
struct customers {
    size_t size;
    struct customer_place {
        uint64_t digest_high;
        const char *label;
    } places[];
};

static struct customer_place *place_of(struct customers *customers, struct xl_address digest)
{
    size_t at = digest.low % customers->size;

    while (customers->places[at].label && customers->places[at].digest_high != digest.high)
        at = (at + 1) % customers->size;
    return &customers->places[at];
}

static struct customers *index_customers(const struct policy *policy)
{
    const struct key_list *end = policy->key_lists + policy->key_list_count;
    size_t size = 1;

    for (const struct key_list *list = policy->key_lists; list < end; list++)
        size += list->count + list->count / 2 + 1;

    struct customers *customers =
        allocate(1, sizeof(*customers) + size * sizeof(*customers->places));

    customers->size = size;
    for (const struct key_list *list = policy->key_lists; list < end; list++) {
        for (size_t i = 0; i < list->count; i++) {
            const char *label = list->keys[i].label;

            if (*label) {
                const struct xl_address digest = label_digest(label);

                *place_of(customers, digest) = (struct customer_place){digest.high, label};
            }
        }
    }
    return customers;
}

static const char *customer_label(const struct policy *policy, struct xl_address digest)
{
    if (!policy->key_list_count)
        return NULL;
    if (!policy->customers)
        ((struct policy *)policy)->customers = index_customers(policy);
    return place_of(policy->customers, digest)->label;
}

bool digest_is_key(const struct policy *policy, struct xl_address digest)
{
    for (size_t i = 0; i < policy->key_list_count; i++)
        if (key_list_find(&policy->key_lists[i], digest))
            return true;
    return false;
}

bool digest_is_listed(const struct policy *policy, struct xl_address digest)
{
    return digest_is_key(policy, digest) || customer_label(policy, digest);
}

const char *digest_name(const struct policy *policy, struct xl_address digest,
                        char text[KEY_LABEL_SIZE])
{
    const char *label = key_label(policy, digest);

    if (!label && is_subject_digest(digest)) {
        if (!subject_names_find(policy->subjects, digest, text))
            snprintf(text, KEY_LABEL_SIZE, "subject:%016llx", digest.high);
        return text;
    }
    if (!label && !digest_is_key(policy, digest))
        label = customer_label(policy, digest);
    if (label)
        text_copy(text, KEY_LABEL_SIZE, label);
    else
        snprintf(text, KEY_LABEL_SIZE, KEY_MARK "%016llx", digest.high);
    return text;
}

static int compare_digests(const void *a, const void *b)
{
    return address_compare(*(const struct xl_address *)a, *(const struct xl_address *)b);
}

static void digests_settle(struct digests *digests)
{
    size_t distinct = 1;

    if (!digests->count)
        return;
    qsort(digests->items, digests->count, sizeof(*digests->items), compare_digests);
    for (size_t i = 1; i < digests->count; i++)
        if (address_compare(digests->items[i], digests->items[distinct - 1]))
            digests->items[distinct++] = digests->items[i];
    digests->count = distinct;
}

bool digests_hold(const struct digests *digests, struct xl_address digest)
{
    return digests->count && bsearch(&digest, digests->items, digests->count,
                                     sizeof(*digests->items), compare_digests);
}

void digests_free(struct digests *digests)
{
    free(digests->items);
    *digests = (struct digests){0};
}

static bool digest_name_parse(const char *name, uint64_t *high)
{
    if (strncmp(name, KEY_MARK, strlen(KEY_MARK)) != 0)
        return false;
    name += strlen(KEY_MARK);
    *high = strtoull(name, NULL, 16);
    return strspn(name, "0123456789abcdefABCDEF") == NAME_DIGITS && !name[NAME_DIGITS];
}

struct digests keys_named(const struct policy *policy, const char *name)
{
    uint64_t high = 0;
    const bool by_digest = digest_name_parse(name, &high);
    struct digests keys = {0};

    for (size_t i = 0; *name && i < policy->key_list_count; i++) {
        const struct key_list *list = &policy->key_lists[i];

        for (const struct api_key *key = list->keys; key < list->keys + list->count; key++)
            if (strcmp(key->label, name) == 0 || (by_digest && key->digest.high == high))
                APPEND(keys.items, keys.count, key->digest);
    }
    digests_settle(&keys);
    return keys;
}

struct digests customers_of(const struct policy *policy, const struct digests *keys)
{
    struct digests customers = {0};

    for (size_t i = 0; i < keys->count; i++)
        APPEND(customers.items, customers.count, customer_digest(policy, keys->items[i]));
    digests_settle(&customers);
    return customers;
}

void key_list_clear(struct key_list *list)
{
    free(list->keys);
    free(list->amounts);
    free(list->starts);
    list->starts = NULL;
    list->keys = NULL;
    list->amounts = NULL;
    list->count = list->amounts_size = 0;
}
