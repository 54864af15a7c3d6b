#include "kernel/state/waiting.h"

#include <dirent.h>
#include <string.h>

#include "kernel/compile/compile.h"
#include "kernel/state/retirement.h"
#include "util/memory.h"

struct pardon {
    const struct limiter *limiter;
    subject_test is_forgiven;
    const void *state;
    size_t forgotten;
};

/* The daemon writes to such a journal, and takes what has been cleared from the limiter. */
static bool is_live(const struct limiter *limiter, const struct journal_origin *origin)
{
    const struct xl_rule *rule =
        rule_named(policy_in_force(limiter), rule_of_backup(&origin->rule).name);

    return rule && journal_mirrors(origin, limiter, rule);
}

static enum result forget_in(const char *path, struct pardon *pardon)
{
    CLEANUP(journal_close) struct journal journal = {0};
    CLEANUP(journal_contents_free) struct journal_contents contents = {0};
    struct record record;
    size_t found = 0;

    TRY(journal_open(path, &journal));
    if (journal.state != JOURNAL_SOUND || journal.origin.rule.per_total ||
        is_live(pardon->limiter, &journal.origin))
        return RESULT_OK;
    journal_read(&journal, &contents);

    /* Its records are on the clock of the limiter that wrote it, so it keeps its time. */
    CLEANUP(journal_writer_close)
    struct journal_writer writer = {path, .origin = journal.origin, .time = contents.time};

    for (size_t slot = 0; slot < contents.slots; slot++) {
        if (journal_record(&contents, slot, &record) && record.kind != RECORD_CREDIT &&
            pardon->is_forgiven(record_subject(&record), pardon->state)) {
            journal_add(&writer, slot, NULL);
            found++;
        }
    }
    if (found)
        TRY(journal_commit(&writer, contents.cluster_place));
    pardon->forgotten += found;
    return RESULT_OK;
}

static bool is_journal(const char *name)
{
    const char *suffix = strrchr(name, '.') ?: "";

    return !strcmp(suffix, WAITING_SUFFIX) || !strcmp(suffix, JOURNAL_SUFFIX);
}

size_t waiting_forget(const struct limiter *limiter, subject_test is_forgiven, const void *state)
{
    AUTO_FREE char *state_dir = limiter_state_dir(limiter);
    AUTO_FREE char *folder = state_dir ? journal_folder(state_dir) : NULL;
    DIR *files = folder ? opendir(folder) : NULL;
    struct pardon pardon = {limiter, is_forgiven, state, 0};

    if (!files)
        return 0;
    for (const struct dirent *file; (file = readdir(files));) {
        AUTO_FREE char *path = format_text("%s/%s", folder, file->d_name);

        if (is_journal(file->d_name) && forget_in(path, &pardon) != RESULT_OK)
            warning("what was spent may come back: %s", error_message());
    }
    closedir(files);
    return pardon.forgotten;
}
