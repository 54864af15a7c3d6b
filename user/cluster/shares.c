#include "cluster/shares.h"

#include <endian.h>
#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "kernel/load/limiter.h"
#include "kernel/state/cluster.h"
#include "kernel/state/imports.h"
#include "kernel/state/ledger.h"
#include "util/memory.h"
#include "xdplimit/sliding.h"

/* What a server must know of itself after a reboot, kept in the folder `cluster` of its state. */

static void store(const char *state_dir, const char *path, const char *text)
{
    AUTO_FREE char *folder_path = format_text("%s/cluster", state_dir);

    mkdir(folder_path, S_IRWXU);

    AUTO_CLOSE const int folder = open(folder_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE const int file =
        open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);

    if (file < 0 || dprintf(file, "%s\n", text) < 0 || fsync(file) || fsync(folder))
        warning("cannot write '%s': %m; after a reboot, Redis may count this server's spending "
                "twice",
                path);
}

/* 0 if there is none. */
static uint64_t read_name(const char *path)
{
    AUTO_CLOSE const int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char text[2 * SENDER_SIZE] = "";

    return read(file, text, sizeof(text) - 1) > 0 ? strtoull(text, NULL, 16) : 0;
}

/*
 * The name of this server's share of strict budgets. It goes with what the kernel has counted: from
 * one daemon to the next in the limiter, and from one limiter to the next in the folder.
 */
static uint64_t identity_of(const char *state_dir, const struct limiter *limiter)
{
    AUTO_FREE char *path = format_text("%s/cluster/server", state_dir);
    const uint64_t stored = read_name(path);
    __u64 *name = cluster_server(limiter);
    char text[SENDER_SIZE];

    if (!*name)
        *name = stored ?: cluster_sender(limiter);
    sender_name(*name, text);
    if (*name != stored)
        store(state_dir, path, text);
    return *name;
}

static char *mark_path(const char *state_dir, uint64_t fingerprint)
{
    return format_text("%s/cluster/shared-%016" PRIx64, state_dir, fingerprint);
}

/* Whether a rule's budgets in the kernel may hold what other servers spent, under `shared`. */
static bool identity_has_mixed(const char *state_dir, uint64_t fingerprint)
{
    AUTO_FREE char *path = mark_path(state_dir, fingerprint);

    return access(path, F_OK) == 0;
}

static void identity_note_mixed(const char *state_dir, uint64_t fingerprint, bool is_mixed)
{
    AUTO_FREE char *path = mark_path(state_dir, fingerprint);

    if (!is_mixed)
        unlink(path);
    else if (access(path, F_OK))
        store(state_dir, path, "");
}

enum {
    /* Claims are dated this much early, so that Redis never holds spending for less long. */
    CLOCK_ERROR_MS = 50,
    MOST_NUMBERS = 1 + 2 * (XL_SLICES + 1),

    /* MessagePack. */
    PACKED_ARRAY = 0xdc,
    PACKED_NUMBER = 0xd3,
    INHERITED = -1, /* as in strict.lua */
};

/* As in strict.lua. */
struct state {
    uint64_t numbers[MOST_NUMBERS];
    size_t count;
};

struct held {
    struct strict_key key;
    uint64_t amount;
};

static const struct xl_rule *rule_of(const struct shares *shares, const struct strict_key *key)
{
    return &shares->view->snapshot.compiled->rules[key->rule];
}

static void adopt_rule(struct shares *shares, const struct xl_rule *rule, size_t number)
{
    if (rule->unit != XL_REQUESTS || rule->sharing == XL_LOCAL || !rule_keeps_budget(rule))
        return;

    const uint64_t fingerprint = rule_fingerprint(rule);

    if (rule->sharing == XL_SHARED_STRICT)
        shares->fingerprints[number] = fingerprint;
    if (rule->limit.period_ms < SHORTEST_SHARED_MS)
        return;
    if (rule->sharing == XL_SHARED) {
        identity_note_mixed(shares->state_dir, fingerprint, true);
        return;
    }
    shares->kept |= 1ULL << number;
    shares->inherited |= (uint64_t)identity_has_mixed(shares->state_dir, fingerprint) << number;
    shares->edition += fingerprint;
}

void shares_follow(struct shares *shares)
{
    const struct view *view = shares->view;

    if (shares->view_serial == view->serial)
        return;
    shares->view_serial = view->serial;
    memset(shares->fingerprints, 0, sizeof(shares->fingerprints));
    shares->kept = shares->inherited = 0;
    shares->edition = map_id(view->limiter->maps[MAP_CONTROL]);
    for (size_t number = 0; number < view->snapshot.compiled->rule_count; number++)
        adopt_rule(shares, &view->snapshot.compiled->rules[number], number);
    if (shares->kept)
        snprintf(shares->server, SENDER_SIZE, "%016" PRIx64,
                 identity_of(shares->state_dir, view->limiter));
}

void shares_end_inheritance(struct shares *shares)
{
    for (; shares->inherited; shares->inherited &= shares->inherited - 1)
        identity_note_mixed(shares->state_dir,
                            shares->fingerprints[__builtin_ctzll(shares->inherited)], false);
}

struct strict_key shares_key(const struct shares *shares, uint8_t rule, struct subject subject)
{
    const struct xl_rule *compiled = &shares->view->snapshot.compiled->rules[rule];

    return (struct strict_key){subject_in_cluster(compiled, subject), compiled->ledger_id, rule};
}

int strict_key_compare(const void *a, const void *b)
{
    const struct strict_key *left = a, *right = b;

    if (left->ledger_id != right->ledger_id)
        return left->ledger_id < right->ledger_id ? -1 : 1;
    return subject_compare(&left->subject, &right->subject);
}

static struct held *find_held(const struct shares *shares, const struct strict_key *key)
{
    struct held *const *node = tfind(key, &shares->provisional, strict_key_compare);

    return node ? *node : NULL;
}

void shares_hold(struct shares *shares, const struct strict_key *key, uint64_t cost)
{
    struct held *held = find_held(shares, key);

    if (!held) {
        held = allocate(1, sizeof(*held));
        held->key = *key;
        tsearch(held, &shares->provisional, strict_key_compare);
    }
    held->amount += cost;
}

void shares_release(struct shares *shares, const struct strict_key *key, uint64_t cost)
{
    struct held *held = find_held(shares, key);

    if (held && !(held->amount -= cost)) {
        tdelete(held, &shares->provisional, strict_key_compare);
        free(held);
    }
}

static uint32_t slot_of(const struct shares *shares, const struct strict_key *key)
{
    return ledger_find_budget(shares->view->limiter, rule_of(shares, key), key->subject, false);
}

void shares_note_alone(const struct shares *shares, const struct strict_key *key, int64_t cost)
{
    const uint32_t slot = shares->kept >> key->rule & 1 ? slot_of(shares, key) : XL_NO_SLOT;

    if (slot == XL_NO_SLOT)
        return;

    __s32 *unsent = ledger_unsent(shares->view->limiter, slot);

    *unsent = (__s32)MAX(MIN(*unsent + cost, INT32_MAX), -INT32_MAX);
}

static uint64_t on_redis_clock(const struct shares *shares, uint64_t local_ms)
{
    return xl_excess(local_ms + shares->clocks->redis_ms,
                     shares->clocks->local_ms + CLOCK_ERROR_MS);
}

/* The oldest `amount`: what is provisional was charged last. */
static struct state sliding_state(const struct shares *shares, const struct xl_limit *limit,
                                  const struct xl_usage *usage, uint64_t amount)
{
    struct state state = {.count = 1};

    for (size_t age = 0; age <= xl_min(usage->slice_count, XL_SLICES) && amount; age++) {
        const struct xl_slice *slice = &usage->slices[(usage->first_slice + age) % XL_SLICES];
        const bool is_open = age == usage->slice_count;
        const uint64_t last_ms =
            is_open ? usage->at_ms : xl_slice_expiry(usage, limit, slice) - limit->period_ms;
        const uint64_t part =
            is_open ? amount : xl_min(amount, xl_unpack_amount(slice->packed_amount));

        if (!part)
            continue;
        state.numbers[state.count++] = on_redis_clock(shares, last_ms);
        state.numbers[state.count++] = part;
        amount -= part;
    }
    return state;
}

static struct state state_of(const struct shares *shares, const struct strict_key *key)
{
    const struct xl_rule *rule = rule_of(shares, key);
    const struct limiter *limiter = shares->view->limiter;
    const struct xl_usage usage =
        ledger_budget(limiter, rule, key->subject, limiter_now_ms(limiter)).usage;
    const struct held *held = find_held(shares, key);
    const uint64_t amount = xl_excess(usage.spent, held ? held->amount : 0);
    const uint64_t at_ms = on_redis_clock(shares, usage.at_ms);

    if (!amount && (held || !usage.spent_part || rule->limit.algorithm != XL_BUCKET))
        return (struct state){0};
    if (rule->limit.algorithm == XL_SLIDING)
        return sliding_state(shares, &rule->limit, &usage, amount);
    if (rule->limit.algorithm == XL_BUCKET)
        return (struct state){{at_ms, amount, usage.spent_part, usage.debt}, 4};
    return (struct state){{rule->limit.algorithm == XL_FIXED ? usage.at_ms : at_ms, amount}, 2};
}

static uint8_t *pack_number(uint8_t *out, uint64_t number)
{
    *out = PACKED_NUMBER;
    return mempcpy(out + 1, &(uint64_t){htobe64(number)}, sizeof(number));
}

void shares_claim(const struct shares *shares, const struct strict_key *key, struct query *query)
{
    uint8_t packed[(2 + MOST_NUMBERS) * (1 + sizeof(uint64_t))], *out = packed;

    if (!(shares->kept >> key->rule & 1)) {
        query_add(query, "");
        return;
    }

    const struct state state = state_of(shares, key);
    const uint32_t slot = slot_of(shares, key);
    const __s32 alone =
        slot == XL_NO_SLOT
            ? 0
            : __atomic_exchange_n(ledger_unsent(shares->view->limiter, slot), 0, __ATOMIC_RELAXED);

    if (shares->inherited >> key->rule & 1)
        out = pack_number(out, INHERITED);
    else
        out = pack_number(out, alone < 0 ? INHERITED + alone : alone);
    out = mempcpy(out, (const uint8_t[]){PACKED_ARRAY, 0, (uint8_t)state.count}, 3);
    for (size_t i = 0; i < state.count; i++)
        out = pack_number(out, state.numbers[i]);
    query_add_bytes(query, packed, (size_t)(out - packed));
}

/* The window began with the first request to any server. This one's must not outlast it. */
static void end_window(const struct shares *shares, const struct strict_key *key, uint32_t slot,
                       uint64_t whole_in_ms)
{
    const struct view *view = shares->view;
    const struct xl_usage usage = ledger_read(view->limiter, slot).usage;
    const uint64_t end_ms = limiter_now_ms(view->limiter) + whole_in_ms;
    struct xl_import import =
        import_of(XL_IMPORT_USAGE, view->snapshot.generation, key->rule, key->subject);

    if (!usage.spent || usage.at_ms <= end_ms + CLOCK_ERROR_MS)
        return;
    import.amount = 1;
    import.known_spent = usage.spent;
    import.usage = usage;
    import.usage.at_ms = end_ms;
    import_run(view->limiter, view->judge.importer, &import);
}

/* Counts in 1/period of a token. Half the margin of claims keeps rounding from costing a token. */
static void hold_back(const struct shares *shares, const struct strict_key *key,
                      uint64_t whole_in_ms)
{
    const struct view *view = shares->view;
    const struct xl_rule *rule = rule_of(shares, key);
    const struct budget budget =
        ledger_budget(view->limiter, rule, key->subject, limiter_now_ms(view->limiter));
    const struct xl_usage usage = budget.usage;
    const struct held *held = find_held(shares, key);
    const uint64_t period = rule->limit.period_ms;
    const uint64_t due =
        (whole_in_ms + CLOCK_ERROR_MS / 2) * budget.amount + (held ? held->amount : 0) * period;
    struct xl_import import =
        import_of(XL_IMPORT_SPENDING, view->snapshot.generation, key->rule, key->subject);

    import.amount = xl_excess(due, usage.spent * period + usage.spent_part) / period;
    if (import.amount)
        import_run(view->limiter, view->judge.importer, &import);
}

void shares_settle(const struct shares *shares, const struct strict_key *key, unsigned findings,
                   uint64_t whole_in_ms, uint64_t age_ms)
{
    const bool has_window = rule_of(shares, key)->limit.algorithm == XL_ANCHORED && whole_in_ms;
    const uint32_t slot =
        findings & (FOUND_VOID | FOUND_HELD_BACK) || has_window ? slot_of(shares, key) : XL_NO_SLOT;

    if (slot == XL_NO_SLOT)
        return;
    if (findings & FOUND_VOID)
        ledger_forget(shares->view->limiter, slot);
    else if (has_window)
        end_window(shares, key, slot, whole_in_ms);
    else if (whole_in_ms > age_ms)
        hold_back(shares, key, whole_in_ms - age_ms);
}
