#include "kernel/state/subject.h"

#include <sys/param.h>

#include "kernel/load/clock.h"
#include "policy/model/keys.h"
#include "xdplimit/algorithm.h"

struct subject subject_of_prefix(struct prefix prefix)
{
    return (struct subject){prefix.address, (enum xl_key_kind)prefix.family,
                            .length = prefix.length};
}

struct subject subject_of_digest(struct xl_address digest)
{
    return (struct subject){digest, XL_KEY_API, .length = XL_API_KEY_BITS};
}

struct prefix subject_prefix(struct subject subject)
{
    return (struct prefix){subject.address, (enum xl_family)subject.kind, subject.length};
}

uint8_t subject_key_length(const struct xl_rule *rule, struct subject subject)
{
    if (subject.kind == XL_KEY_API)
        return XL_API_KEY_BITS;
    return rule->key_length[xl_scope_of((enum xl_family)subject.kind, subject.address.high)];
}

struct subject subject_under(const struct xl_rule *rule, struct prefix source,
                             const struct xl_address *api_key)
{
    if (rule->per_key && api_key)
        return subject_of_digest(*api_key);
    source.length = subject_key_length(rule, subject_of_prefix(source));
    source.address = xl_masked(source.address, xl_netmask(source.length));
    return subject_of_prefix(source);
}

struct subject subject_of_entry(const struct xl_rule *rule, const struct xl_entry *entry)
{
    struct subject subject = {entry->address, entry->owner & XL_KEY_KIND_MASK, .length = 0};

    if (subject.kind == XL_KEY_CREDIT)
        subject.kind = XL_KEY_API;
    subject.length = subject_key_length(rule, subject);
    return subject_with_amount(subject, rule->varies ? entry->terms / 2 : 0);
}

struct subject subject_with_amount(struct subject subject, uint64_t amount)
{
    subject.has_amount = amount;
    subject.amount = amount;
    return subject;
}

struct xl_limit subject_limit(const struct xl_rule *rule, struct subject subject)
{
    const struct xl_limit *limit = &rule->limit;

    if (!subject.has_amount || subject.amount == limit->amount)
        return *limit;
    if (!subject.amount)
        return (struct xl_limit){.period_ms = limit->period_ms, .algorithm = limit->algorithm};
    return xl_limit_of(
        limit->algorithm, subject.amount, limit->period_ms,
        rule->has_burst ? limit->capacity : subject.amount,
        limit->algorithm == XL_BUCKET && !rule->leaky ? howmany(clock_tick_ns(), XL_NS_PER_MS) : 0);
}

const char *subject_format(struct subject subject, const struct policy *policy,
                           char text[SUBJECT_TEXT_SIZE])
{
    static struct policy no_labels;

    if (subject.kind == XL_KEY_API)
        return digest_name(policy ? policy : &no_labels, subject.address, text);
    return prefix_format(subject_prefix(subject), text);
}

int subject_compare(const struct subject *a, const struct subject *b)
{
    const int order =
        xl_address_below(b->address, a->address) - xl_address_below(a->address, b->address);

    if (a->kind != b->kind)
        return (int)a->kind - (int)b->kind;
    return order ? order : a->length - b->length;
}
