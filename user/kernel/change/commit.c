#include "kernel/change/commit.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "kernel/change/retirement.h"
#include "kernel/state/bans.h"
#include "kernel/state/counters.h"
#include "kernel/state/droppers.h"
#include "kernel/state/key_room.h"
#include "kernel/state/ledger.h"
#include "kernel/state/request_lock.h"
#include "kernel/state/samples.h"
#include "policy/model/lists.h"
#include "policy/model/missing.h"
#include "util/memory.h"
#include "xdplimit/open.h"

static void clear_bank(const struct limiter *limiter, enum map map, uint64_t generation)
{
    const uint32_t bank = generation % XL_BANKS;

    bpf_map_delete_elem(limiter->maps[map], &bank);
}

static int create_inner_array(const char *name, uint32_t value_size, uint32_t entries)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP);

    return bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(uint32_t), value_size, entries,
                          &options);
}

static enum result create_cells(size_t count, int *fd)
{
    *fd = create_inner_array("xdplimit_cells", sizeof(union xl_cell), count);
    if (*fd < 0)
        return FAIL("the kernel has no room for the policy's %zu bytes: %m; shorten its lists",
                    count * sizeof(union xl_cell));
    return RESULT_OK;
}

/* Maps only the pages that it writes. */
static enum result put(int fd, size_t offset, const void *bytes, size_t size)
{
    const size_t lead = offset % getpagesize();

    if (!size)
        return RESULT_OK;

    char *pages =
        mmap(NULL, lead + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)(offset - lead));

    if (pages == MAP_FAILED)
        return FAIL("cannot store the policy: %m");
    memcpy(pages + lead, bytes, size);
    munmap(pages, lead + size);
    return RESULT_OK;
}

static enum result put_cells(int fd, const struct cells *cells)
{
    return put(fd, cells->first * sizeof(union xl_cell), cells->items,
               cells->count * sizeof(union xl_cell));
}

static enum result store_outline(const struct limiter *limiter, const struct policy *policy,
                                 uint64_t generation)
{
    CLEANUP(document_free) struct document outline = document_outline(policy);
    const struct document_header header = {.size = outline.size};
    AUTO_CLOSE int fd = -1;

    TRY(create_cells(howmany(sizeof(header) + outline.size, sizeof(union xl_cell)), &fd));
    TRY(put(fd, 0, &header, sizeof(header)));
    TRY(put(fd, sizeof(header), outline.bytes, outline.size));
    return bank_set(limiter, MAP_DOCUMENTS, generation, fd);
}

/* What comes before the rooms of a `lists` map: in the map in force, or else in the rest. */
struct stored_files {
    struct lists_header header;
    int fd;
    struct document document;
    struct cells cells;
};

static void stored_files_free(struct stored_files *files)
{
    close_descriptor(&files->fd);
    document_free(&files->document);
    cells_free(&files->cells);
}

static enum result files_take_over(const struct limiter *limiter, struct stored_files *files)
{
    CLEANUP(mapping_close) struct mapping start = {0};

    files->fd = bank_open(limiter, MAP_LISTS, generation_in_force(limiter));
    if (files->fd < 0)
        return FAIL("cannot open the policy's lists: %m");
    TRY(mapping_open_start(files->fd, sizeof(files->header), &start));
    memcpy(&files->header, start.bytes, start.size);
    return RESULT_OK;
}

static void files_build(const struct policy *policy, const struct compilation *compilation,
                        struct stored_files *files)
{
    files->document = document_of_files(policy);
    files->header.document_size = files->document.size;
    files->cells.first =
        howmany(sizeof(files->header) + files->document.size, sizeof(union xl_cell));
    compile_files(compilation, &files->header.files, &files->cells);
    files->header.rooms_cell = files->cells.first + files->cells.count;
}

static enum result put_files(int fd, const struct stored_files *files)
{
    CLEANUP(mapping_close) struct mapping old = {0};

    if (files->fd >= 0) {
        TRY(mapping_open_start(files->fd, files->header.rooms_cell * sizeof(union xl_cell), &old));
        return put(fd, 0, old.bytes, old.size);
    }
    TRY(put(fd, 0, &files->header, sizeof(files->header)));
    TRY(put(fd, sizeof(files->header), files->document.bytes, files->document.size));
    return put_cells(fd, &files->cells);
}

/*
 * Cells that overflow their room get a longer map, which is never shared. So files are copied only
 * for a policy whose own tables are a fair part of theirs.
 */
static enum result store_lists(const struct limiter *limiter, const struct policy *policy,
                               const struct compilation *compilation, uint64_t generation)
{
    enum {
        FILE_CELLS_FOR_ONE_OF_ROOM = 64
    };
    CLEANUP(stored_files_free) struct stored_files files = {.fd = -1};
    AUTO_CLOSE int created = -1;

    if (policy_has_unread(policy))
        TRY(files_take_over(limiter, &files));
    else
        files_build(policy, compilation, &files);

    const size_t room = files.header.rooms_cell / FILE_CELLS_FOR_ONE_OF_ROOM;
    const size_t usual = files.header.rooms_cell + XL_BANKS * room;
    CLEANUP(cells_free)
    struct cells own = {.first = files.header.rooms_cell + generation % XL_BANKS * room};

    compile_addresses(compilation, &files.header.files, &own);
    if (files.fd < 0 || own.count > room || map_info(files.fd).max_entries != usual) {
        TRY(create_cells(usual + (own.count > room ? own.count : 0), &created));
        TRY(put_files(created, &files));
    }

    const int fd = created >= 0 ? created : files.fd;

    TRY(put_cells(fd, &own));
    return bank_set(limiter, MAP_LISTS, generation, fd);
}

static enum result make_table_once(const struct limiter *limiter, enum map map, uint32_t value_size,
                                   uint32_t entries)
{
    AUTO_CLOSE int fd = bank_open(limiter, map, 0);

    if (fd >= 0)
        return RESULT_OK;
    fd = create_inner_array(map_object_name(map), value_size, entries);
    if (fd < 0)
        return FAIL("the kernel has no room for the table of open connections: %m");
    return bank_set(limiter, map, 0, fd);
}

/* The words come last, as they are what leads to a connection. */
static enum result make_open_tables(const struct limiter *limiter)
{
    const uint32_t sets = xl_open_sets(limiter->control->geometry.regular_buckets);

    TRY(make_table_once(limiter, MAP_CONNECTIONS, sizeof(struct xl_connection),
                        sets * XL_OPEN_WAYS));
    return make_table_once(limiter, MAP_OPEN, sizeof(struct xl_open_set), sets * XL_OPEN_PARTS);
}

/* No packet uses these slots yet. */
static enum result open_new_rules(struct limiter *limiter, const struct xl_policy *previous,
                                  const struct xl_policy *next)
{
    for (size_t i = 0; i < next->rule_count; i++) {
        const struct xl_rule *rule = &next->rules[i];

        for (enum xl_table table = XL_TABLE_REQUESTS; table < XL_TABLES; table++)
            if (rule->unit == XL_REQUESTS && !rule_with_ledger_id(previous, rule->ledger_id))
                limiter->control->forgotten_ms[table][rule->budget_slot] = 0;
        if (rule_with_id(previous, rule->id))
            continue;
        TRY(rule_counters_reset(limiter, rule->slot, rule->name));
        limiter->control->rule_bans_end_ms[rule->slot] = 0;
        for (enum xl_table table = 0; table < XL_TABLE_REQUESTS; table++)
            limiter->control->forgotten_ms[table][rule->slot] = 0;
    }
    return RESULT_OK;
}

/* No packet uses the previous policy any more. Nothing breaks if a killed command skips this. */
static void tidy_up(struct limiter *limiter, const struct xl_policy *previous,
                    const struct xl_policy *next)
{
    bool leaves_entries = false;

    for (size_t i = 0; i < previous->rule_count; i++) {
        const struct xl_rule *rule = &previous->rules[i], *heir = rule_with_id(next, rule->id);

        if (!heir)
            rule_counters_reset(limiter, rule->slot, "");
        leaves_entries |= !heir || heir->ledger_id != rule->ledger_id ||
                          ((previous->banning >> i & 1) && !(next->banning & rule_bit(next, heir)));
    }
    droppers_settle(limiter, previous, next);
    if (previous->samples && !next->samples)
        samples_erase(limiter);
    if (leaves_entries)
        ledger_sweep(limiter, next);
}

enum result policy_install(struct limiter *limiter, const struct policy *policy,
                           const struct xl_policy *previous, uint64_t generation)
{
    CLEANUP(enforced_free) struct enforced enforced = enforced_of(policy);
    struct compilation compilation = {
        .policy = &enforced.policy,
        .previous = previous,
        .control = limiter->control,
        .now_ms = limiter_now_ms(limiter),
        .compiled = bank_of(limiter, generation),
    };
    struct xl_policy *next = compilation.compiled;

    memset(next, 0, sizeof(*next));
    next->bank = generation % XL_BANKS;
    next->generation = generation;
    compile(&compilation);
    TRY(store_lists(limiter, policy, &compilation, generation));
    TRY(open_new_rules(limiter, previous, next));
    if (next->open)
        TRY(make_open_tables(limiter));
    if (!next->requests || limiter_has_request_maps(limiter))
        return RESULT_OK;
    /* No program relies on that table's size until its maps exist. */
    geometry_fit_keys(&limiter->control->geometry, key_room_wanted(limiter, policy));
    return limiter_add_request_maps(limiter);
}

enum result policy_commit(struct limiter *limiter, const struct policy *policy)
{
    const uint64_t generation = generation_in_force(limiter) + 1;
    const struct xl_policy *previous = policy_in_force(limiter),
                           *next = bank_of(limiter, generation);
    struct retirement retirement;

    /* First, so that no packet is still reading the bank or its room when they are written. */
    TRY(store_outline(limiter, policy, generation));
    TRY(policy_install(limiter, policy, previous, generation));
    TRY(bans_adopt_orphans(limiter, previous, next));
    retirement_begin(limiter, previous, next, &retirement);

    __atomic_store_n(&limiter->control->generation, generation, __ATOMIC_RELEASE);

    /* The document first, so that no packet is still using the lists when they go. */
    clear_bank(limiter, MAP_DOCUMENTS, generation - 1);
    clear_bank(limiter, MAP_LISTS, generation - 1);
    wait_for_requests(limiter);
    retirement_store(&retirement);
    tidy_up(limiter, previous, next);
    return RESULT_OK;
}
