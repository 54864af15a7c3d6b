#include "kernel/load/snapshot.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "kernel/load/request_maps.h"
#include "util/memory.h"

uint64_t generation_in_force(const struct limiter *limiter)
{
    return __atomic_load_n(&limiter->control->generation, __ATOMIC_ACQUIRE);
}

struct xl_policy *bank_of(const struct limiter *limiter, uint64_t generation)
{
    return (struct xl_policy *)limiter->mapped[MAP_POLICY].bytes + generation % XL_BANKS;
}

const struct xl_policy *policy_in_force(const struct limiter *limiter)
{
    return bank_of(limiter, generation_in_force(limiter));
}

uint64_t rules_in_force(const struct limiter *limiter, const struct xl_policy *compiled)
{
    const uint64_t now_ms = limiter_now_ms(limiter);
    uint64_t rules = 0;

    for (size_t number = 0; number < compiled->rule_count; number++)
        rules |= (uint64_t)(compiled->rules[number].end_ms > now_ms) << number;
    return rules;
}

void rule_extend(const struct limiter *limiter, const struct snapshot *snapshot,
                 const struct xl_rule *rule, uint64_t end_ms)
{
    __u64 *place =
        &bank_of(limiter, snapshot->generation)->rules[rule - snapshot->compiled->rules].end_ms;
    __u64 before = __atomic_load_n(place, __ATOMIC_ACQUIRE);

    if (generation_in_force(limiter) == snapshot->generation && before > limiter_now_ms(limiter) &&
        before < end_ms)
        __atomic_compare_exchange_n(place, &before, end_ms, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED);
}

int bank_open(const struct limiter *limiter, enum map map, uint64_t generation)
{
    const uint32_t bank = generation % XL_BANKS;
    uint32_t id;

    if (bpf_map_lookup_elem(limiter->maps[map], &bank, &id))
        return -1;

    const int fd = bpf_map_get_fd_by_id(id);

    return fd < 0 ? -1 : fd;
}

enum result mapping_open_start(int fd, size_t size, struct mapping *mapping)
{
    void *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);

    if (bytes == MAP_FAILED)
        return FAIL("cannot map the policy's lists into memory: %m");
    *mapping = (struct mapping){bytes, size};
    return RESULT_OK;
}

enum result files_open(const struct limiter *limiter, uint64_t generation, struct mapping *mapping,
                       struct document *files)
{
    AUTO_CLOSE const int fd = bank_open(limiter, MAP_LISTS, generation);
    CLEANUP(mapping_close) struct mapping start = {0};

    if (fd < 0)
        return FAIL("cannot open the policy's lists: %m");
    TRY(mapping_open_start(fd, sizeof(struct lists_header), &start));
    files->size = ((const struct lists_header *)start.bytes)->document_size;
    TRY(mapping_open_start(fd, start.size + files->size, mapping));
    files->bytes = (char *)mapping->bytes + start.size;
    return RESULT_OK;
}

static enum result read_written(const struct limiter *limiter, struct document_part part,
                                struct snapshot *snapshot)
{
    if (!snapshot->generation) {
        snapshot->written = policy_new();
        return RESULT_OK;
    }

    AUTO_CLOSE const int fd = bank_open(limiter, MAP_DOCUMENTS, snapshot->generation);
    CLEANUP(mapping_close) struct mapping mapping = {0};

    if (fd < 0)
        return FAIL("cannot open the stored policy: %m%s",
                    errno == ENOENT ? "; run 'xdplimit unload', then apply it again" : "");
    TRY(mapping_open(fd, &mapping));

    struct document_header *header = mapping.bytes;
    const struct document document = {header + 1,
                                      xl_min(header->size, mapping.size - sizeof(*header))};

    CLEANUP(mapping_close) struct mapping files = {0};

    snapshot->is_old = !document_is_outline(document);
    if (document_part_needs_files(part) && !snapshot->is_old)
        TRY(files_open(limiter, snapshot->generation, &files, &part.files));
    TRY(document_read(document, part, &snapshot->written));
    snapshot->written->subjects =
        request_state_of(limiter) ? &request_state_of(limiter)->subjects : NULL;
    return RESULT_OK;
}

/* The document has each duration as it was when that was stored. Whole seconds read better. */
static void read_terms(const struct limiter *limiter, const struct snapshot *snapshot)
{
    const struct xl_policy *compiled = snapshot->compiled;

    for (uint64_t left = compiled->temporary; left; left &= left - 1) {
        const struct xl_rule *rule = &compiled->rules[__builtin_ctzll(left)];
        struct rule *written = &snapshot->written->rules[rule->position];

        written->end_ms = rule->end_ms;
        written->duration_ms = roundup(xl_excess(rule->end_ms, limiter_now_ms(limiter)), 1000);
    }
}

/* With no `part`, only what is compiled. */
static enum result take(const struct limiter *limiter, const struct document_part *part,
                        struct snapshot *snapshot)
{
    for (;;) {
        *snapshot = (struct snapshot){
            .generation = generation_in_force(limiter),
            .compiled = allocate(1, sizeof(*snapshot->compiled)),
        };
        *snapshot->compiled = *bank_of(limiter, snapshot->generation);

        const enum result result = part ? read_written(limiter, *part, snapshot) : RESULT_OK;

        /* A bank is written or freed only after the generation has moved on from it. */
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        if (generation_in_force(limiter) == snapshot->generation) {
            if (part && result == RESULT_OK)
                read_terms(limiter, snapshot);
            return result;
        }
        snapshot_free(snapshot);
    }
}

enum result snapshot_take(const struct limiter *limiter, enum snapshot_depth depth,
                          struct snapshot *snapshot)
{
    const struct document_part part = {.keys = depth >= SNAPSHOT_KEYS,
                                       .addresses = depth == SNAPSHOT_WRITTEN};

    return take(limiter, depth == SNAPSHOT_COMPILED ? NULL : &part, snapshot);
}

enum result snapshot_take_part(const struct limiter *limiter, struct document_part part,
                               struct snapshot *snapshot)
{
    return take(limiter, &part, snapshot);
}

enum result snapshot_take_around(const struct limiter *limiter, struct range range,
                                 struct snapshot *snapshot)
{
    return take(limiter, &(struct document_part){.addresses = true, .around = &range}, snapshot);
}

void snapshot_free(struct snapshot *snapshot)
{
    free(snapshot->compiled);
    policy_free(&snapshot->written);
    *snapshot = (struct snapshot){0};
}

enum result bank_set(const struct limiter *limiter, enum map map, uint64_t generation, int fd)
{
    const uint32_t bank = generation % XL_BANKS;

    if (bpf_map_update_elem(limiter->maps[map], &bank, &fd, BPF_ANY))
        return FAIL("cannot store the policy: %m");
    return RESULT_OK;
}

enum result wait_for_packets(const struct limiter *limiter)
{
    const uint64_t generation = generation_in_force(limiter);
    AUTO_CLOSE const int fd = bank_open(limiter, MAP_DOCUMENTS, generation);

    return bank_set(limiter, MAP_DOCUMENTS, generation, fd);
}
