#include "cluster/names.h"

#include <endian.h>
#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#define API_KEY_MARK "key:"

static uint64_t digest_of(const void *bytes, size_t size)
{
    uint64_t words[crypto_generichash_BYTES_MIN / sizeof(uint64_t)];

    crypto_generichash((uint8_t *)words, sizeof(words), bytes, size, NULL, 0);
    return be64toh(words[0]);
}

uint64_t rule_fingerprint(const struct xl_rule *rule)
{
    char text[XL_NAME_SIZE + 64];

    snprintf(text, sizeof(text), "%s %u %u %u %u %u %u %u%s", rule->budget, rule->unit,
             rule->limit.algorithm, rule->limit.period_ms, rule->per_total, rule->per_key,
             rule->key_length[XL_IPV4], rule->key_length[XL_IPV6],
             rule->per_destination ? " to" : "");
    return digest_of(text, strlen(text));
}

struct subject subject_in_cluster(const struct xl_rule *rule, struct subject subject)
{
    return rule->per_total
               ? (struct subject){.has_amount = subject.has_amount, .amount = subject.amount}
               : subject;
}

void sender_name(uint64_t sender, char name[SENDER_SIZE])
{
    snprintf(name, SENDER_SIZE, "%016" PRIx64, sender);
}

const char *subject_name(struct subject subject, char name[SUBJECT_NAME_SIZE])
{
    if (subject.kind != XL_KEY_API)
        return prefix_format(subject_prefix(subject), name);
    snprintf(name, SUBJECT_NAME_SIZE, API_KEY_MARK "%016llx%016llx", subject.address.high,
             subject.address.low);
    return name;
}

bool subject_from_name(const char *name, struct subject *subject)
{
    struct prefix prefix;
    uint64_t words[2];
    size_t size = 0;

    if (strncmp(name, API_KEY_MARK, strlen(API_KEY_MARK)) != 0) {
        if (prefix_parse(name, &prefix) != RESULT_OK)
            return false;
        *subject = subject_of_prefix(prefix);
        return true;
    }
    name += strlen(API_KEY_MARK);
    if (sodium_hex2bin((uint8_t *)words, sizeof(words), name, strlen(name), NULL, &size, NULL) ||
        size != sizeof(words))
        return false;
    *subject = subject_of_digest((struct xl_address){be64toh(words[0]), be64toh(words[1])});
    return true;
}

bool rule_counts(const struct xl_rule *rule, struct subject subject)
{
    if (subject.kind == XL_KEY_API)
        return rule->per_key;
    return !rule->per_total && subject_key_length(rule, subject) == subject.length;
}
