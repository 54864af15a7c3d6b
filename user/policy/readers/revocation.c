#include "policy/readers/revocation.h"

#include <string.h>
#include <sys/stat.h>

#include "policy/model/keys.h"
#include "policy/readers/key_file.h"
#include "policy/text/path.h"
#include "util/memory.h"

enum {
    FEWEST_FOR_HALF = 10 /* among fewer keys, losing half is ordinary */
};

/* Of one file, in all the tiers that it was read for. */
struct revocation {
    size_t before;
    size_t revoked;
    size_t after;
    bool was_missing;
};

static bool is_fresh_from(const struct key_list *list, const char *path)
{
    return list->is_fresh && strcmp(list->path, path) == 0;
}

static bool is_read_again(const struct policy *policy, const struct key_list *old)
{
    for (size_t i = 0; i < policy->key_list_count; i++)
        if (is_fresh_from(&policy->key_lists[i], old->path) &&
            strcmp(policy->key_lists[i].tier, old->tier) == 0)
            return true;
    return false;
}

/* A key that `where` now puts in another tier is not revoked. */
static bool file_gives(const struct policy *policy, const char *path, struct xl_address digest)
{
    for (size_t i = 0; i < policy->key_list_count; i++)
        if (is_fresh_from(&policy->key_lists[i], path) &&
            key_list_find(&policy->key_lists[i], digest))
            return true;
    return false;
}

static struct revocation revocation_of(const struct policy *policy, const struct policy *before,
                                       const char *path)
{
    struct revocation revocation = {0};

    for (size_t i = 0; i < policy->key_list_count; i++)
        if (is_fresh_from(&policy->key_lists[i], path))
            revocation.after += policy->key_lists[i].count;
    for (size_t i = 0; i < before->key_list_count; i++) {
        const struct key_list *old = &before->key_lists[i];

        if (strcmp(old->path, path) != 0 || !is_read_again(policy, old))
            continue;
        revocation.was_missing |= old->is_missing;
        revocation.before += old->count;
        for (size_t j = 0; j < old->count; j++)
            revocation.revoked += !file_gives(policy, path, old->keys[j].digest);
    }
    return revocation;
}

static bool is_sweeping(struct revocation revocation)
{
    if (revocation.before >= FEWEST_FOR_HALF)
        return 2 * revocation.revoked > revocation.before;
    return revocation.revoked && revocation.revoked == revocation.before;
}

/* So that a file that serves several tiers is judged once. */
static bool is_first_of_its_file(const struct policy *policy, const struct key_list *list)
{
    for (const struct key_list *other = policy->key_lists; other < list; other++)
        if (is_fresh_from(other, list->path))
            return false;
    return list->is_fresh;
}

enum result revocations_refuse(const struct policy *policy, const struct policy *before)
{
    for (size_t i = 0; i < policy->key_list_count; i++) {
        const struct key_list *list = &policy->key_lists[i];

        if (!is_first_of_its_file(policy, list))
            continue;

        const struct revocation revocation = revocation_of(policy, before, list->path);

        if (is_sweeping(revocation))
            return BAD_INPUT("%s would revoke %zu of its %zu keys; check the export, and if you "
                             "mean that, add --force or run 'xdplimit remove tier %s keys %s'",
                             list->path, revocation.revoked, revocation.before, list->tier,
                             list->path);
        if (revocation.was_missing && !revocation.after)
            return BAD_INPUT("%s still has no key; check the export, and if you mean that, add "
                             "--force or run 'xdplimit remove tier %s keys %s'",
                             list->path, list->tier, list->path);
    }
    return RESULT_OK;
}

void revocations_suspend(struct policy *policy, const struct policy *before)
{
    struct key_list *end = policy->key_lists + policy->key_list_count;

    for (struct key_list *list = policy->key_lists; list && list < end; list++) {
        if (!is_first_of_its_file(policy, list))
            continue;

        const struct revocation revocation = revocation_of(policy, before, list->path);

        if (is_sweeping(revocation))
            warning("%s would revoke %zu of its %zu keys, so it counts as missing", list->path,
                    revocation.revoked, revocation.before);
        else if (revocation.after)
            continue;
        for (struct key_list *same = list; same < end; same++) {
            if (strcmp(same->path, list->path) == 0) {
                key_list_clear(same);
                same->is_missing = true;
            }
        }
    }
}

static enum result read_again(const struct key_list *old, struct key_list *list)
{
    CLEANUP(words_free) struct words words = {0};
    CLEANUP(selection_free) struct selection selection = {0};

    TRY(words_split(&words, old->selection));
    TRY(selection_parse(&words, true, &selection));
    return keys_read_file(&selection, list);
}

static void foretell(const struct key_list *old)
{
    CLEANUP(key_list_clear) struct key_list list = *old;
    size_t lost = 0, relabelled = 0;

    list.keys = NULL;
    list.amounts = NULL;
    list.starts = NULL;
    list.count = list.amounts_size = 0;
    if (read_again(old, &list) != RESULT_OK) {
        warning("the keys of %s stay in force, but a reload would fail and a boot would lose "
                "them: %s",
                old->path, error_message());
        return;
    }
    for (size_t i = 0; i < old->count; i++) {
        const struct api_key *key = key_list_find(&list, old->keys[i].digest);

        lost += !key;
        relabelled += key && strcmp(key->label, old->keys[i].label) != 0;
    }
    if (lost)
        warning("%s would lose %zu of its %zu keys at the next reload or boot; they stay in force "
                "until then",
                old->path, lost, old->count);
    if (relabelled)
        warning("%s would give %zu of its %zu keys another customer at the next reload or boot; "
                "to choose the column, add 'label NAME' after its path",
                old->path, relabelled, old->count);
}

void revocations_foretell(const struct policy *policy)
{
    for (size_t i = 0; i < policy->key_list_count; i++) {
        const struct key_list *list = &policy->key_lists[i];
        struct stat status;

        /* What came through a pipe cannot be read again. */
        if (list->count && !names_descriptor(list->path) &&
            (stat(list->path, &status) || S_ISREG(status.st_mode)))
            foretell(list);
    }
}
