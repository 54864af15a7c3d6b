#include "policy/grammar/allows.h"

#include <string.h>

#include "policy/grammar/match.h"
#include "policy/grammar/print.h"
#include "policy/grammar/rule.h"
#include "policy/text/words.h"
#include "util/memory.h"

bool allow_is_scoped(const struct words *words)
{
    for (size_t i = words->next; i < words->count; i++) {
        if (keyword_is(words->items[i], "file") || keyword_is(words->items[i], "keys"))
            return false;
        if (is_rule_word(words->items[i]))
            return true;
    }
    return false;
}

/* The index of the one that `allow` would be kept with, or allow_count. */
static size_t find_scope(const struct policy *policy, const struct rule *allow)
{
    AUTO_FREE char *wanted = allow_scope_words(allow);

    for (size_t i = 0; i < policy->allow_count; i++) {
        AUTO_FREE char *scope = allow_scope_words(&policy->allows[i]);

        if (!strcmp(scope, wanted) &&
            addresses_given(&policy->allows[i].from) == addresses_given(&allow->from))
            return i;
    }
    return policy->allow_count;
}

static enum result join_sources(struct address_match *all, const struct address_match *more)
{
    const size_t known = all->ranges.count;

    for (size_t i = 0; i < more->ranges.count; i++)
        if (!ranges_find(&(struct ranges){all->ranges.items, known}, more->ranges.items[i]))
            TRY(addresses_add_range(all, more->ranges.items[i]));
    ranges_sort(&all->ranges);
    for (size_t i = 0; i < more->tier_count; i++)
        TRY(addresses_add_tier(all, more->tiers[i]));
    return RESULT_OK;
}

enum result allows_add(struct policy *policy, struct words *words, size_t *index)
{
    CLEANUP(rule_free) struct rule allow = {0};

    TRY(allow_parse(words, &allow));

    AUTO_FREE char *scope = allow_scope_words(&allow);
    if (!*scope)
        return BAD_INPUT("that allow matches all packets; list its addresses with no other word, "
                         "or add a match, like 'tcp port 53'");
    *index = find_scope(policy, &allow);
    if (*index < policy->allow_count)
        return join_sources(&policy->allows[*index].from, &allow.from);
    if (policy->rule_count + policy->allow_count == XL_MAX_RULES)
        return BAD_INPUT("no room for that allow, as a policy holds %d rules and allows with a "
                         "match; remove or merge some",
                         XL_MAX_RULES);
    policy->allows[policy->allow_count++] = allow;
    allow = (struct rule){0};
    return RESULT_OK;
}

static void drop_sources(struct address_match *all, const struct address_match *unwanted)
{
    size_t kept = 0;

    for (size_t i = 0; i < all->ranges.count; i++)
        if (!ranges_find(&unwanted->ranges, all->ranges.items[i]))
            all->ranges.items[kept++] = all->ranges.items[i];
    all->ranges.count = kept;
    kept = 0;
    for (size_t i = 0; i < all->tier_count; i++)
        if (!addresses_name_tier(unwanted, all->tiers[i]))
            memmove(all->tiers[kept++], all->tiers[i], sizeof(*all->tiers));
    all->tier_count = kept;
}

enum result allows_remove(struct policy *policy, struct words *words)
{
    CLEANUP(rule_free) struct rule unwanted = {0};

    TRY(allow_parse(words, &unwanted));

    const size_t index = find_scope(policy, &unwanted);
    struct rule *allow = &policy->allows[index];

    if (index == policy->allow_count) {
        warning("no allow has just that match; 'xdplimit show' lists them");
        return RESULT_OK;
    }
    drop_sources(&allow->from, &unwanted.from);
    if (!addresses_given(&allow->from)) {
        rule_free(allow);
        policy->allow_count--;
        memmove(allow, allow + 1, (policy->allow_count - index) * sizeof(*allow));
        policy->allows[policy->allow_count] = (struct rule){0};
    }
    for (size_t i = 0; i < unwanted.from.ranges.count; i++)
        allows_warn_of_remainder(policy, unwanted.from.ranges.items[i]);
    return RESULT_OK;
}

void allows_warn_of_remainder(const struct policy *policy, struct range range)
{
    char text[RANGE_TEXT_SIZE];

    for (size_t i = 0; i < policy->allow_count; i++) {
        if (!ranges_overlap(&policy->allows[i].from.ranges, range))
            continue;

        AUTO_FREE char *words = allow_words(&policy->allows[i]);
        warning("%s is still in 'allow %.200s'", range_format(range, text), words);
    }
}

static bool holds(const struct policy *policy, const struct rule *allow, const char *words)
{
    const size_t index = find_scope(policy, allow);
    AUTO_FREE char *own = index < policy->allow_count ? allow_words(&policy->allows[index]) : NULL;

    return own && !strcmp(own, words);
}

void allows_print(const struct policy *policy, const struct policy *other, const char *margin,
                  FILE *out)
{
    for (size_t i = 0; i < policy->allow_count; i++) {
        AUTO_FREE char *words = allow_words(&policy->allows[i]);

        if (!holds(other, &policy->allows[i], words))
            fprintf(out, "%sallow %s\n", margin, words);
    }
}
