#include "kernel/state/subject.h"

#include "policy/keys.h"

struct subject subject_of_prefix(struct prefix prefix)
{
    return (struct subject){prefix.address, (enum xl_key_kind)prefix.family, prefix.length};
}

struct subject subject_of_digest(struct xl_address digest)
{
    return (struct subject){digest, XL_KEY_API, XL_API_KEY_BITS};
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
    struct subject subject = {entry->address, entry->owner & XL_KEY_KIND_MASK, 0};

    if (subject.kind == XL_KEY_CREDIT)
        subject.kind = XL_KEY_API;
    subject.length = subject_key_length(rule, subject);
    return subject;
}

const char *subject_format(struct subject subject, const struct policy *policy,
                           char text[SUBJECT_TEXT_SIZE])
{
    static struct policy no_labels;

    if (subject.kind == XL_KEY_API)
        return key_name(policy ? policy : &no_labels, subject.address, text);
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
