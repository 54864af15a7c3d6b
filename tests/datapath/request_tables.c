/* What the tables for requests remember, the memory that they take, and who may write them. */
#include "harness/api.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "kernel/state/key_room.h"
#include "kernel/state/request_lock.h"
#include "support/privilege.h"
#include "util/uptime.h"

#define MIB (1ULL << 20)

static struct api the_api, *const api = &the_api;

static void finish(void)
{
    if (api->rig.limiter)
        api_close(api);
}

TestSuite(request_tables, .init = require_privilege, .fini = finish);

static struct call_by network(uint64_t number)
{
    return (struct call_by){.source = {{0x20010db800000000 + number, 1}, XL_IPV6, 128}};
}

static struct table_use use_of(enum xl_table table)
{
    return ledger_use(api->rig.limiter, api->snapshot.compiled, table);
}

Test(request_tables, no_listed_key_is_forgotten)
{
    enum {
        KEYS = 40000
    };
    unsigned passed = 0;

    api_open(api, 1024);
    api_apply(api, "tier paid keys /40000\nlimit month 1/month requests per key\n"
                   "limit day 5/day requests from @paid per key\nlimit hour 5/h requests per key");
    for (unsigned key = 1; key <= KEYS; key++)
        passed += CALLS(api, 1, .key = key);
    for (unsigned key = 1; key <= KEYS; key++)
        passed += CALLS(api, 1, .key = key);
    ASSERT_COUNT(passed, KEYS);
    ASSERT_COUNT(use_of(XL_TABLE_API_KEYS).tracked, 3ULL * KEYS);
    cr_assert(!use_of(XL_TABLE_API_KEYS).has_forgotten);
    ASSERT_COUNT(key_room_wanted(api->rig.limiter, api->snapshot.written), 0);
}

Test(request_tables, a_crowd_with_no_key_resets_no_spent_quota)
{
    static const struct {
        unsigned amount;
        unsigned crowd_spends;
        const char *policy;
    } cases[] = {
        {5, 1, "limit a 5/day requests\nlimit burst 100/s requests"},
        {5, 6, "limit b 5/day requests"},
        {5, 6, "limit c 5/month requests"},
        {1, 1, "limit d 1/day requests fixed"},
    };

    api_open(api, 2048);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        unsigned passed = 0;

        api_apply(api, cases[i].policy);
        for (uint64_t client = 0; client < 400; client++)
            api_calls(api, cases[i].amount, network(client));
        for (uint64_t client = 1000; client < 11000; client++) {
            api_calls(api, cases[i].crowd_spends, network(client));
            wait_ms(&api->rig, 1);
        }
        for (uint64_t client = 0; client < 400; client++)
            passed += api_calls(api, 1, network(client));
        cr_assert(!passed, "%u were reset under %s", passed, cases[i].policy);
        cr_assert(use_of(XL_TABLE_REQUESTS).has_forgotten);
        ASSERT_COUNT(api_calls(api, 9, network(500)), cases[i].amount);
    }
}

Test(request_tables, memory_follows_the_clients_that_owe)
{
    api_open(api, DEFAULT_SOURCES);

    const uint64_t before = limiter_memory(api->rig.limiter, 0);

    api_apply(api, "limit api 5/min requests");

    const uint64_t idle = limiter_memory(api->rig.limiter, 0);

    ASSERT_BETWEEN(idle - before, 6 * MIB, 13 * MIB);
    for (uint64_t client = 0; client < 100000; client++) {
        api_call(api, network(client));
        wait_ms(&api->rig, 100);
    }
    ASSERT_COUNT(limiter_memory(api->rig.limiter, 0), idle);
    for (uint64_t client = 0; client < 100000; client++)
        api_call(api, network(1000000 + client));
    ASSERT_COUNT(limiter_memory(api->rig.limiter, 0), idle + 18 * MIB);
    for (uint64_t client = 0; client < 100000; client += 97)
        ASSERT_COUNT(api_budget(api, "api", network(1000000 + client)).remaining, 4);
}

/* With no descriptor to be had, adding a block fails where it would for lack of memory. */
Test(request_tables, a_block_that_cannot_be_had_costs_no_client_its_count)
{
    struct rlimit files;

    api_open(api, DEFAULT_SOURCES);
    api_apply(api, "limit api 1/day requests");

    const uint64_t idle = limiter_memory(api->rig.limiter, 0);

    MUST(getrlimit(RLIMIT_NOFILE, &files) == 0);
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, files.rlim_max}) == 0);

    unsigned passed = 0, passed_again = 0;

    for (uint64_t client = 0; client < 40000; client++)
        passed += api_calls(api, 1, network(client));
    for (uint64_t client = 0; client < 30000; client++)
        passed_again += api_calls(api, 1, network(client));
    MUST(setrlimit(RLIMIT_NOFILE, &files) == 0);
    ASSERT_COUNT(limiter_memory(api->rig.limiter, 0), idle);
    ASSERT_COUNT(passed, 40000);
    ASSERT_COUNT(passed_again, 0);
    /* It tries again once in so many requests. */
    ASSERT_COUNT(api_calls(api, 256, network(0)), 0);
    ASSERT_COUNT(api_calls(api, 9, network(39999)), 1);
    ASSERT_COUNT(limiter_memory(api->rig.limiter, 0), idle + 6 * MIB);
}

/* The clients are enough for the writers to add chunks. */
Test(request_tables, several_processes_admit_exactly_the_limit)
{
    enum {
        WRITERS = 3,
        CLIENTS = 40000
    };
    pid_t writers[WRITERS];
    int status;

    api_open(api, DEFAULT_SOURCES);
    api_apply(api, "limit each 2/day requests\nlimit all 1M/day requests per total");
    for (size_t i = 0; i < WRITERS; i++) {
        pin_to_cpu(i % 2);
        MUST((writers[i] = fork()) >= 0);
        for (uint64_t client = 0; !writers[i] && client < CLIENTS; client++)
            judge_request(&api->judge,
                          &(struct judgement){.ask = api_question(api, network(client))});
        if (!writers[i])
            _exit(0);
    }
    for (size_t i = 0; i < WRITERS; i++)
        MUST(waitpid(writers[i], &status, 0) == writers[i] && status == 0);
    ASSERT_COUNT(stats_of(&api->rig).requests_admitted, 2ULL * CLIENTS);
    ASSERT_COUNT(counters_of(&api->rig, "each").dropped.packets, CLIENTS);
    ASSERT_COUNT(BUDGET(api, "all").remaining, 1000000 - 2ULL * CLIENTS);
    ASSERT_COUNT(use_of(XL_TABLE_REQUESTS).tracked, CLIENTS);
}

/* Returns once the signal has struck a child that holds the lock. */
static pid_t interrupt_a_holder(int signal)
{
    const pid_t holder = fork();

    MUST(holder >= 0);
    if (!holder) {
        struct request_lock lock = request_lock_take(api->rig.limiter);

        raise(signal);
        request_lock_release(&lock);
        _exit(0);
    }
    MUST(waitpid(holder, NULL, WUNTRACED) == holder);
    return holder;
}

Test(request_tables, a_writer_that_is_killed_or_stopped_with_the_lock_wedges_nothing)
{
    api_open(api, 1024);
    api_apply(api, "limit api 3/day requests");

    const uint64_t start_ms = uptime_ms();

    interrupt_a_holder(SIGKILL);
    ASSERT_COUNT(CALLS(api, 1), 1);

    const pid_t stopped = interrupt_a_holder(SIGSTOP);

    ASSERT_COUNT(CALLS(api, 9), 2);
    ASSERT_BETWEEN(uptime_ms() - start_ms, 800, 20000);

    /* When it goes on, it cannot release the lock that another has by then. */
    CLEANUP(request_lock_release) struct request_lock lock = request_lock_take(api->rig.limiter);

    MUST(kill(stopped, SIGCONT) == 0 && waitpid(stopped, NULL, 0) == stopped);
    ASSERT_COUNT(lock.state->lock, lock.ticket);
}

Test(request_tables, a_crowd_of_passers_by_takes_no_counters_from_a_client_that_returns)
{
    CLEANUP(source_counts_free) struct source_counts counts = {0};
    uint64_t most = 0;

    api_open(api, 1024);
    api_apply(api, "limit api 5/s requests");
    api_calls(api, 9, network(0));
    wait_ms(&api->rig, SECOND_MS);
    for (uint64_t client = 1; client < 100000; client++)
        api_call(api, network(client));
    ASSERT_OK(source_counts_read(api->rig.limiter, &counts));
    for (size_t i = 0; i < counts.count; i++)
        most = xl_max(most, counts.items[i].counters.passed + counts.items[i].counters.dropped);
    ASSERT_COUNT(most, 9);
}
