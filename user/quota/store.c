/* The caller's thread restores, and only then lets the writer record: it would replace the files.
 */
#include "quota/store.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/file.h>

#include "quota/recorder.h"
#include "quota/restore.h"
#include "usage/database.h"
#include "usage/writer.h"
#include "util/memory.h"
#include "util/text.h"
#include "util/uptime.h"

enum {
    RETRY_MS = 1000,
    DAMAGE_SHOWN_MS = 3600 * 1000, /* long enough for an alert to reach someone */
};

/* A durable rule that has had its spending put back, or had none. */
struct known_rule {
    char name[XL_NAME_SIZE];
    uint32_t ledger_id;
    struct paths waiting; /* were put back, and go once its journal has it all */
};

struct quota_store {
    struct view *view;
    char *state_dir;
    char *folder;
    struct writer *writer;
    atomic_bool is_failing;
    _Atomic uint64_t damage_shown_ms; /* until when a damaged journal counts as a failure */

    uint64_t serial;     /* of the view, when it was last followed */
    uint64_t retry_ms;   /* when to try that again; 0 if it went well */
    uint32_t settled_id; /* of the control map, if its rules are all known and being recorded */
    uint32_t credited[XL_MAX_RULES]; /* the ledger ids of the rules that have their credits back */
    size_t credited_count;

    /* Over the rest, and the files. The writer changes only `recorder` and what is `waiting`. */
    pthread_mutex_t lock;
    int folder_fd;          /* locked against other daemons; -1 until it is needed */
    uint64_t loaded_utc_ms; /* of the limiter that the known rules are of */
    struct known_rule known[XL_MAX_RULES];
    size_t known_count;
    struct recorder recorder;
};

static void report(struct quota_store *store, enum result result)
{
    const bool failed = result != RESULT_OK,
               was_failing = atomic_exchange(&store->is_failing, failed);

    if (failed && !was_failing)
        warning("quotas would not outlast a reboot: %s", error_message());
    if (!failed && was_failing)
        fputs("quotas are being stored again\n", stderr);
}

static void record(struct quota_store *store)
{
    if (!store->recorder.limiter)
        return;
    recorder_follow(&store->recorder);

    const enum result result = recorder_store(&store->recorder, store->folder, store->folder_fd);

    report(store, result);
    /* After a change of policy, a rule may have left before its journal was stored. */
    if (result != RESULT_OK ||
        generation_in_force(store->recorder.limiter) != store->recorder.snapshot.generation)
        return;
    for (size_t i = 0; i < store->known_count; i++) {
        paths_remove(&store->known[i].waiting);
        paths_free(&store->known[i].waiting);
    }
}

/* An unloaded limiter's maps last as long as they are held, so nothing of it is missed. */
static void store_changes(void *argument)
{
    struct quota_store *store = argument;

    pthread_mutex_lock(&store->lock);

    const bool is_gone = store->recorder.limiter && !limiter_is_current(store->recorder.limiter);

    record(store);
    if (is_gone && !store->is_failing)
        recorder_close(&store->recorder);
    pthread_mutex_unlock(&store->lock);
}

static enum result claim_folder(struct quota_store *store)
{
    AUTO_FREE char *inside = format_text("%s/", store->folder);

    if (store->folder_fd >= 0)
        return RESULT_OK;
    TRY(create_folders_of(inside));

    const int fd = open(store->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0)
        return FAIL("cannot open %s: %m", store->folder);
    if (flock(fd, LOCK_EX | LOCK_NB)) {
        close(fd);
        return FAIL("another daemon keeps its own in %s; give each a --state-dir", store->folder);
    }
    store->folder_fd = fd;
    folder_remove_drafts(store->folder);
    return RESULT_OK;
}

static void forget_known_rules(struct quota_store *store)
{
    while (store->known_count)
        paths_free(&store->known[--store->known_count].waiting);
}

/* A journal that cannot be moved waits where it is. */
static void shelve_journal(const struct quota_store *store, const char *rule)
{
    CLEANUP(journal_close) struct journal journal = {0};
    AUTO_FREE char *path = journal_path(store->folder, rule);

    if (journal_open(path, &journal) == RESULT_OK && journal.state == JOURNAL_SOUND)
        (void)folder_shelve(store->folder, path, &journal.origin);
}

static void drop_former_rules(struct quota_store *store)
{
    size_t kept = 0;

    for (size_t i = 0; i < store->known_count; i++) {
        struct known_rule known = store->known[i];

        if (rule_with_ledger_id(store->view->snapshot.compiled, known.ledger_id)) {
            store->known[kept++] = known;
            continue;
        }
        shelve_journal(store, known.name);
        paths_free(&known.waiting);
    }
    store->known_count = kept;
}

static const struct known_rule *find_known(const struct quota_store *store,
                                           const struct xl_rule *rule)
{
    for (size_t i = 0; i < store->known_count; i++)
        if (store->known[i].ledger_id == rule->ledger_id)
            return &store->known[i];
    return NULL;
}

/* If so, what was put back may be lost, and the view calls once more when it has caught up. */
static bool is_behind(const struct view *view)
{
    return generation_in_force(view->limiter) != view->snapshot.generation ||
           !limiter_is_current(view->limiter);
}

static enum result admit_rule(struct quota_store *store, const struct xl_rule *rule)
{
    struct known_rule known = {.ledger_id = rule->ledger_id};
    struct restored restored = {0};
    const enum result result =
        claim_folder(store) ?: restore_spending(store->view, rule, store->folder, &restored);

    if (restored.met_damage)
        store->damage_shown_ms = uptime_ms() + DAMAGE_SHOWN_MS;
    text_copy(known.name, sizeof(known.name), rule->name);
    known.waiting = restored.waiting;
    if (result == RESULT_OK && !is_behind(store->view))
        store->known[store->known_count++] = known;
    else
        paths_free(&known.waiting);
    return result;
}

static enum result restore_new_rules(struct quota_store *store)
{
    const struct xl_policy *policy = store->view->snapshot.compiled;

    for (size_t number = 0; number < policy->rule_count; number++) {
        const struct xl_rule *rule = &policy->rules[number];

        if (rule_is_durable(rule) && !find_known(store, rule))
            TRY(admit_rule(store, rule));
    }
    return RESULT_OK;
}

/* The journals have the credits too, but for the newest and those under short rules. */
static void credit_new_rules(struct quota_store *store)
{
    const struct view *view = store->view;
    const struct xl_policy *policy = view->snapshot.compiled;
    uint64_t new_rules = policy->requests;

    for (size_t i = 0; i < store->credited_count; i++) {
        const struct xl_rule *rule = rule_with_ledger_id(policy, store->credited[i]);

        if (rule)
            new_rules &= ~rule_bit(policy, rule);
    }
    if (new_rules &&
        restore_credits(view->limiter, policy, new_rules, store->state_dir) != RESULT_OK)
        warning("cannot restore credits: %s", error_message());
    if (is_behind(view))
        return;
    store->credited_count = 0;
    for (uint64_t left = policy->requests; left; left &= left - 1)
        store->credited[store->credited_count++] = policy->rules[__builtin_ctzll(left)].ledger_id;
}

static uint32_t control_id(const struct view *view)
{
    return map_id(view->limiter->maps[MAP_CONTROL]);
}

/* If so, nothing is to be put back or shelved, and the recorder follows by itself. */
static bool keeps_same_rules(const struct quota_store *store)
{
    const struct xl_policy *policy = store->view->snapshot.compiled;
    size_t durable = 0;

    for (size_t number = 0; number < policy->rule_count; number++) {
        const struct xl_rule *rule = &policy->rules[number];

        if (rule_is_durable(rule) && !find_known(store, rule))
            return false;
        durable += rule_is_durable(rule);
    }
    return durable == store->known_count && store->settled_id &&
           store->settled_id == control_id(store->view);
}

static enum result follow(struct quota_store *store)
{
    const struct view *view = store->view;
    const uint64_t loaded_utc_ms = limiter_loaded_utc_ms(view->limiter);

    limiter_note_state_dir(view->limiter, store->state_dir);
    if (loaded_utc_ms != store->loaded_utc_ms) {
        record(store);
        forget_known_rules(store);
        store->credited_count = 0;
        store->loaded_utc_ms = loaded_utc_ms;
    }
    recorder_close(&store->recorder);
    drop_former_rules(store);
    TRY(restore_new_rules(store));
    if (store->folder_fd >= 0)
        folder_remove_lapsed(store->folder);
    if (!store->known_count) {
        store->is_failing = false;
        return RESULT_OK;
    }

    const enum result result = recorder_open(view->pin_dir, &store->recorder);

    if (result != RESULT_OK || is_behind(view))
        recorder_close(&store->recorder);
    return result;
}

static enum result follow_between_writes(struct quota_store *store)
{
    pthread_mutex_lock(&store->lock);

    const enum result result = follow(store);

    if (result != RESULT_OK)
        report(store, result);
    pthread_mutex_unlock(&store->lock);
    store->settled_id =
        result == RESULT_OK && !is_behind(store->view) ? control_id(store->view) : 0;
    return result;
}

void quota_store_follow(struct quota_store *store)
{
    const bool is_due = store->retry_ms && uptime_ms() >= store->retry_ms;

    if (!store->view->snapshot.compiled || (store->serial == store->view->serial && !is_due))
        return;

    const enum result result = keeps_same_rules(store) ? RESULT_OK : follow_between_writes(store);

    if (result == RESULT_OK)
        credit_new_rules(store);
    store->serial = store->view->serial;
    store->retry_ms = result == RESULT_OK ? 0 : uptime_ms() + RETRY_MS;
}

bool quota_store_is_failing(const struct quota_store *store)
{
    return store->is_failing || uptime_ms() < store->damage_shown_ms;
}

enum result quota_store_open(const char *state_dir, struct view *view, struct quota_store **store)
{
    struct quota_store *opened = *store = allocate(1, sizeof(*opened));

    opened->view = view;
    opened->state_dir = format_text("%s", state_dir);
    opened->folder = journal_folder(state_dir);
    opened->folder_fd = -1;
    pthread_mutex_init(&opened->lock, NULL);
    return writer_start(store_changes, opened, &opened->writer);
}

void quota_store_close(struct quota_store **store)
{
    struct quota_store *closed = *store;

    if (!closed)
        return;
    writer_stop(closed->writer);
    forget_known_rules(closed);
    recorder_close(&closed->recorder);
    close_descriptor(&closed->folder_fd);
    free(closed->state_dir);
    free(closed->folder);
    free(closed);
    *store = NULL;
}

enum result quota_store_stand_in(const char *pin_dir, const struct limiter *limiter)
{
    CLEANUP(recorder_close) struct recorder recorder = {0};
    AUTO_FREE char *state_dir = limiter_state_dir(limiter);

    if (!state_dir || !limiter_has_request_maps(limiter))
        return RESULT_OK;

    AUTO_FREE char *folder = journal_folder(state_dir);
    AUTO_CLOSE const int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB))
        return RESULT_OK;
    TRY(recorder_open(pin_dir, &recorder));

    const struct xl_policy *policy = recorder.snapshot.compiled;

    for (size_t number = 0; number < policy->rule_count; number++)
        if (rule_is_durable(&policy->rules[number]))
            TRY(check_restored(recorder.limiter, &policy->rules[number], folder));
    return recorder_store(&recorder, folder, fd);
}
