#include "policy/grammar/nat64.h"

#include <string.h>

#include "util/memory.h"
#include "xdplimit/policy.h"

enum {
    RESERVED_BYTE = 8, /* bits 64 to 71 are 0, and the IPv4 address goes around them */
};

/* `nat64_count` if it is not there. */
static size_t nat64_find(const struct policy *policy, struct prefix prefix)
{
    size_t at = 0;

    while (at < policy->nat64_count && prefix_order(policy->nat64[at], prefix))
        at++;
    return at;
}

static enum result nat64_parse(struct words *words, struct prefix *prefix)
{
    const char *text = NULL;
    uint8_t bytes[16];

    TRY(words_need(words, "a translator's prefix, like 2001:db8:64::/96", &text));
    TRY(prefix_parse(text, prefix));
    if (prefix->family != XL_IPV6 ||
        (prefix->length != 96 &&
         (prefix->length < 32 || prefix->length > 64 || prefix->length % 8)))
        return BAD_INPUT("'%s' cannot be a translator's prefix; give one of IPv6 with the length "
                         "32, 40, 48, 56, 64 or 96",
                         text);
    address_to_bytes(prefix->address, bytes);
    if (bytes[RESERVED_BYTE])
        return BAD_INPUT("'%s' cannot be a translator's prefix, as bits 64 to 71 must be 0", text);
    return words_end(words, "nat64 PREFIX");
}

static enum result overlap_check(struct prefix prefix, struct prefix other)
{
    char text[PREFIX_TEXT_SIZE], other_text[PREFIX_TEXT_SIZE];

    if (!range_overlaps(prefix_range(prefix), prefix_range(other)))
        return RESULT_OK;
    return BAD_INPUT(
        "%s overlaps the translator's prefix %s; give the one that the translator uses",
        prefix_format(prefix, text), prefix_format(other, other_text));
}

enum result nat64_add(struct policy *policy, struct words *words)
{
    size_t at = policy->nat64_count;
    struct prefix prefix;

    TRY(nat64_parse(words, &prefix));
    if (!prefix_order(prefix, NAT64_WELL_KNOWN) || nat64_find(policy, prefix) < at)
        return RESULT_OK;
    TRY(overlap_check(prefix, NAT64_WELL_KNOWN));
    for (size_t i = 0; i < policy->nat64_count; i++)
        TRY(overlap_check(prefix, policy->nat64[i]));
    if (at == POLICY_MAX_NAT64)
        return BAD_INPUT("a policy holds %d nat64 prefixes; remove one", POLICY_MAX_NAT64);
    for (; at && xl_address_below(prefix.address, policy->nat64[at - 1].address); at--)
        policy->nat64[at] = policy->nat64[at - 1];
    policy->nat64[at] = prefix;
    policy->nat64_count++;
    return RESULT_OK;
}

enum result nat64_remove(struct policy *policy, struct words *words)
{
    struct prefix prefix;

    TRY(nat64_parse(words, &prefix));
    if (!prefix_order(prefix, NAT64_WELL_KNOWN))
        return BAD_INPUT("64:ff9b::/96 is reserved for translators, and cannot be removed");

    const size_t at = nat64_find(policy, prefix);
    if (at < policy->nat64_count)
        memmove(policy->nat64 + at, policy->nat64 + at + 1,
                (--policy->nat64_count - at) * sizeof(prefix));
    return RESULT_OK;
}

void nat64_print(const struct policy *policy, const struct policy *other, const char *margin,
                 FILE *out)
{
    char text[PREFIX_TEXT_SIZE];

    for (size_t i = 0; i < policy->nat64_count; i++)
        if (!other || nat64_find(other, policy->nat64[i]) == other->nat64_count)
            fprintf(out, "%snat64 %s\n", margin, prefix_format(policy->nat64[i], text));
}

static struct prefix embedded(struct prefix prefix, uint8_t start)
{
    const uint64_t ipv4 = xl_embedded_ipv4(&prefix.address, start);
    const uint64_t reserved =
        start <= 8 * RESERVED_BYTE ? xl_min(xl_excess(prefix.length, 8ULL * RESERVED_BYTE), 8) : 0;
    const uint8_t length = xl_min(xl_excess(prefix.length, start + reserved), 32);

    return length ? prefix_widen((struct prefix){{ipv4 << 32, 0}, XL_IPV4, 32}, length) : prefix;
}

struct prefix nat64_untranslate(struct prefix translator, struct prefix prefix)
{
    if (prefix.family != XL_IPV6 ||
        prefix_order(prefix_widen(prefix, translator.length), translator))
        return prefix;
    return embedded(prefix, translator.length);
}
