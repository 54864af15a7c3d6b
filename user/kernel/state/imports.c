#include "kernel/state/imports.h"

#include <bpf/bpf.h>

#include "kernel/load/object.h"
#include "kernel/load/snapshot.h"
#include "kernel/state/accounts.h"
#include "util/memory.h"

enum result importer_load(const struct limiter *limiter, int *fd)
{
    return program_load(limiter, PROGRAM_IMPORT, (struct xl_setup){0}, fd);
}

struct xl_import import_of(enum xl_import_kind kind, uint64_t generation, uint8_t rule,
                           struct subject subject)
{
    return (struct xl_import){
        generation,   subject.address,          .own_amount = subject.amount,
        .kind = kind, .key_kind = subject.kind, .prefix_length = subject.length,
        .rule = rule};
}

static void import_requests(const struct limiter *limiter, const struct xl_rule *rule,
                            struct xl_import *import)
{
    CLEANUP(request_lock_release) struct request_lock lock = request_lock_take(limiter);

    import->is_stale = import->generation != generation_in_force(limiter);
    if (import->is_stale || !import->amount)
        return;

    const struct subject subject = {import->address, import->key_kind,
                                    .length = import->prefix_length};
    const struct account account =
        account_of(&lock, rule, subject_with_amount(subject, import->own_amount),
                   import->of_strikes ? ACCOUNT_STRIKES : ACCOUNT_BUDGET);

    import->is_taken =
        import->kind == XL_IMPORT_USAGE && account_stored(&account).spent == import->known_spent;
    if (import->is_taken)
        account_store(&account, &import->usage);
    else if (account.limit.amount && import->kind == XL_IMPORT_REFUND)
        account_give_back(&account, import->amount);
    else if (account.limit.amount)
        account_impose(&account, import->amount);
}

/* The copy of the rule is whole unless its policy is out of force, and then the import is stale. */
enum result import_run(const struct limiter *limiter, int importer, struct xl_import *import)
{
    const struct xl_rule rule = bank_of(limiter, import->generation)->rules[import->rule];
    LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = import, .data_size_in = sizeof(*import),
                .data_out = import, .data_size_out = sizeof(*import));

    import->is_stale = import->is_taken = false;
    if (import->kind != XL_IMPORT_BAN && import->kind != XL_IMPORT_COUNT &&
        rule.unit == XL_REQUESTS)
        import_requests(limiter, &rule, import);
    else if (bpf_prog_test_run_opts(importer, &run) || run.retval != XDP_PASS)
        return FAIL("the kernel would not run the program that adds to its tables: %m");
    return RESULT_OK;
}
