#include "report/client.h"

#include <string.h>

#include "policy/grammar/match.h"
#include "policy/model/lists.h"
#include "util/memory.h"
#include "util/text.h"

struct client client_of_prefix(struct prefix prefix)
{
    struct client client = {.prefix = prefix};

    prefix_format(prefix, client.name);
    return client;
}

bool client_of_customer(const struct policy *policy, const char *name, struct client *client)
{
    *client = (struct client){.keys = keys_named(policy, name)};
    client->customers = customers_of(policy, &client->keys);
    text_copy(client->name, sizeof(client->name), name);
    return client->keys.count;
}

bool client_of_subject(const struct policy *policy, const char *text, struct client *client)
{
    bool has_rule = false;

    *client = (struct client){0};
    for (size_t i = 0; i < policy->rule_count; i++)
        has_rule |= policy->rules[i].per_key == XL_BY_SUBJECT;
    if (!has_rule || !*text || digest_is_key(policy, key_digest(text, strlen(text))))
        return false;
    APPEND(client->customers.items, client->customers.count, subject_identify(text, client->name));
    return true;
}

struct subject client_budget(const struct client *client, const struct policy *policy,
                             const struct xl_rule *rule, struct xl_address digest)
{
    struct subject subject = subject_of_digest(digest);
    uint64_t greatest = NO_AMOUNT;

    for (const struct key_list *list = policy->key_lists;
         list < policy->key_lists + policy->key_list_count; list++) {
        for (size_t i = 0; i < client->keys.count; i++) {
            const struct api_key *key =
                key_list_find(list, rule->per_key == XL_BY_KEY ? digest : client->keys.items[i]);
            const uint64_t amount =
                key ? key_amount_under(list, key, &policy->rules[rule->position]) : NO_AMOUNT;

            if (amount != NO_AMOUNT && (greatest == NO_AMOUNT || amount > greatest))
                greatest = amount;
        }
    }
    subject.has_amount = rule->varies;
    if (rule->varies)
        subject.amount = greatest == NO_AMOUNT ? rule->limit.amount : greatest;
    return subject;
}

void client_free(struct client *client)
{
    digests_free(&client->keys);
    digests_free(&client->customers);
    *client = (struct client){0};
}

static enum cover client_in_range(const struct client *client, struct range range)
{
    const struct range own = prefix_range(client->prefix);

    if (!client_is_address(client) || !range_overlaps(range, own))
        return COVERS_NONE;
    return range_contains(range, own) ? COVERS_ALL : COVERS_PART;
}

static enum cover share_of_keys(const struct client *client, size_t keys)
{
    return !keys ? COVERS_NONE : (keys == client->keys.count ? COVERS_ALL : COVERS_PART);
}

enum cover client_in_subject(const struct client *client, struct subject subject)
{
    if (subject.kind != XL_KEY_API)
        return client_in_range(client, prefix_range(subject_prefix(subject)));
    if (digests_hold(&client->customers, subject.address))
        return client->customers.count == 1 ? COVERS_ALL : COVERS_PART;
    return share_of_keys(client, digests_hold(&client->keys, subject.address));
}

enum cover client_in_keys(const struct client *client, const struct key_list *list)
{
    size_t found = 0;

    for (size_t i = 0; i < client->keys.count; i++)
        found += key_list_find(list, client->keys.items[i]) != NULL;
    return share_of_keys(client, found);
}

enum cover client_in_ranges(const struct client *client, const struct ranges *ranges,
                            const struct range **entry)
{
    enum cover best = COVERS_NONE;

    *entry = NULL;
    for (size_t i = 0; i < ranges->count; i++) {
        const struct range *range = &ranges->items[i];
        const enum cover cover = client_in_range(client, *range);

        if (cover > best || (cover == COVERS_ALL && range_contains(**entry, *range))) {
            best = cover;
            *entry = range;
        }
    }
    return best;
}

static enum cover client_in_tier(const struct client *client, const struct policy *policy,
                                 const char *tier)
{
    /* A customer may come from any address. */
    enum cover cover =
        client->keys.count && tier_has_addresses(policy, tier) ? COVERS_PART : COVERS_NONE;
    const struct range *entry = NULL;

    for (size_t i = 0; i < policy->list_count; i++) {
        const struct list *list = &policy->lists[i];

        if (list->kind == LIST_TIER && strcmp(list->tier, tier) == 0)
            cover = xl_max(cover, client_in_ranges(client, &list->entries, &entry));
    }
    for (size_t i = 0; i < policy->key_list_count; i++)
        if (strcmp(policy->key_lists[i].tier, tier) == 0)
            cover = xl_max(cover, client_in_keys(client, &policy->key_lists[i]));
    return cover;
}

static bool can_reach(const struct client *client, const struct address_match *to)
{
    for (size_t i = 0; i < to->ranges.count; i++)
        if (to->ranges.items[i].family == client->prefix.family)
            return true;
    return !to->ranges.count || to->tier_count;
}

static enum cover client_in_addresses(const struct client *client, const struct policy *policy,
                                      const struct address_match *match)
{
    const struct range *entry = NULL;
    enum cover cover = client->keys.count && match->ranges.count
                           ? COVERS_PART
                           : client_in_ranges(client, &match->ranges, &entry);

    for (size_t i = 0; i < match->tier_count; i++)
        cover = xl_max(cover, client_in_tier(client, policy, match->tiers[i]));
    return match->negated ? COVERS_ALL - cover : cover;
}

enum cover client_in_rule(const struct client *client, const struct policy *policy,
                          const struct rule *rule)
{
    /* A subject may come with any key, and from any address. */
    if (!client_is_address(client) && !client->keys.count) {
        if (rule->per_key != XL_BY_SUBJECT)
            return COVERS_NONE;
        return addresses_given(&rule->from) ? COVERS_PART : COVERS_ALL;
    }
    if (client->keys.count ? rule->unit != XL_REQUESTS : !can_reach(client, &rule->to))
        return COVERS_NONE;

    const enum cover from = addresses_given(&rule->from)
                                ? client_in_addresses(client, policy, &rule->from)
                                : COVERS_ALL;
    const enum cover rest = COVERS_ALL - client_in_addresses(client, policy, &rule->except);

    return xl_min(from, rest);
}
