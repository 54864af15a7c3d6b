/* What the newcomers guard admits while it is nearly spent counts exactly. */
#include <bpf/bpf.h>
#include <inttypes.h>
#include <linux/pkt_cls.h>
#include <pthread.h>
#include <sched.h>

#include "harness/forged.h"
#include "model/model.h"
#include "model/random.h"
#include "xdplimit/filter.h"

enum {
    SOURCES = 1024,
    GUARD_RATE = 100,
    TOKEN_MS = SECOND_MS / GUARD_RATE,
    PACKETS_A_CLIENT = 12,
    RACED_SOURCES = 8,
    TOKENS_A_RACE = 3, /* the loser may take a second */
};

#define GUARD "\nguard newcomers 100/s"

/* Leaves the guard with one token. */
static void press_guard(struct rig *rig)
{
    exhaust_guard(rig);
    wait_ms(rig, TOKEN_MS);
}

static struct model_limit apply_random_limit(struct rig *rig, struct random *random)
{
    static const char *const words[] = {"sliding", "fixed", "anchored", "bucket"};
    static const uint64_t periods_ms[] = {100, 333, SECOND_MS};
    const struct model_limit limit = {
        .algorithm = random_between(random, MODEL_SLIDING, MODEL_BUCKET),
        .amount = random_between(random, 1, 3),
        .period_ms = RANDOM_PICK(random, periods_ms),
        .tick_ms = (rig->limiter->control->geometry.tick_ns + 999999) / 1000000,
    };

    apply(rig, "limit dns %" PRIu64 "/%" PRIu64 "ms %s" GUARD, limit.amount, limit.period_ms,
          words[limit.algorithm]);
    return limit;
}

/* Mostly none, and often so that the next packet falls just around the first one's lapse. */
static uint64_t random_gap(struct random *random, uint64_t since_first_ms, uint64_t period_ms)
{
    if (since_first_ms + 1 < period_ms && random_one_in(random, 4))
        return period_ms - since_first_ms - 1 + random_between(random, 0, 2);
    return random_one_in(random, 3) ? random_magnitude(random, 1, period_ms / 2) : 0;
}

static void follow_client(struct rig *rig, struct random *random, struct model_limit limit)
{
    const struct prefix client = new_source();
    const uint64_t first_ms = rig->now_ms;
    CLEANUP(model_free) struct model model = {.limit = limit};

    for (unsigned sent = 0; sent < PACKETS_A_CLIENT; sent++) {
        const enum fate fate = send_frame(rig, UDP(client, 53));
        const char *fault = fate == NEWCOMERS_GUARD
                                ? "the guard refused it"
                                : model_check(&model, rig->now_ms, 1, fate == PASSED);

        if (fault)
            cr_assert_fail("on %s, packet %u under algorithm %d: %s", rig->hook, sent,
                           limit.algorithm, fault);
        wait_ms(rig, random_gap(random, rig->now_ms - first_ms, limit.period_ms));
        if (!sent && random_one_in(random, 2))
            exhaust_guard(rig);
        pin_to_cpu(random_between(random, 0, 1));
    }
}

static void clients_follow_the_model(struct rig *rig)
{
    next_day(rig);
    for (uint64_t seed = 0; seed < scaled(60, 8); seed++) {
        struct random random = {seed};
        const struct model_limit limit = apply_random_limit(rig, &random);

        for (unsigned client = 0; client < scaled(6, 2); client++) {
            press_guard(rig);
            follow_client(rig, &random, limit);
        }
    }
}

static void a_first_packet_takes_an_entry(struct rig *rig)
{
    static const char *const rules[] = {"9/s",   "9/11s",      "9/s fixed",
                                        "9kB/s", "9/s shared", "9/s\nlimit net 99/s per /24,/48"};

    for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
        const struct prefix client = ip("192.0.2.1");

        BEGIN(rig, "# forget");
        apply(rig, "limit dns 1M/s" GUARD);
        press_guard(rig);
        apply(rig, "limit dns %s" GUARD, rules[i]);
        EXPECT(rig, "+", UDP(client, 53));
        cr_expect(budget_of(rig, "dns", client).tracked, "under %s", rules[i]);
    }
}

static void a_charge_stays_with_its_rule(struct rig *rig)
{
    const struct prefix client = new_source();

    BEGIN(rig, "limit dns 1/s port 53\nlimit ntp 1/s port 123" GUARD);
    press_guard(rig);
    EXPECT(rig, "+", UDP(client, 53));
    EXPECT(rig, "+l", UDP(client, 123));
    EXPECT(rig, "l", UDP(client, 53));
}

static void the_next_packet_passes_under_a_wider_key(struct rig *rig)
{
    const struct prefix client = ip("192.0.2.1");

    BEGIN(rig, "limit dns 9/s port 53\nlimit ntp 9/s port 123 per /24,/48" GUARD);
    press_guard(rig);
    EXPECT(rig, "+", UDP(client, 53));
    exhaust_guard(rig);
    EXPECT(rig, "+", UDP(client, 123));
}

static void a_network_shares_its_charge(struct rig *rig)
{
    BEGIN(rig, "limit dns 9/s port 53\nlimit ntp 1/s port 123 per /24,/48" GUARD);
    press_guard(rig);
    EXPECT(rig, "+", UDP(ip("198.51.100.1"), 123));
    wait_ms(rig, TOKEN_MS);
    EXPECT(rig, "l", UDP(ip("198.51.100.2"), 123));
}

static void unban_takes_a_charge_back(struct rig *rig)
{
    static const char *const cases[][3] = {
        {"192.0.2.1", "192.0.2.1", "+l"},
        {"192.0.255.255", "192.0.0.0/16", "+l"},
        {"2001:db8:5:ffff::1", "2001:db8:5::/48", "+l"},
        {"192.0.3.1", "192.0.2.0/24", "ll"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        BEGIN(rig, "limit dns 1/10s" GUARD);
        press_guard(rig);
        EXPECT(rig, "+", UDP(ip(cases[i][0]), 53));
        unban(rig, ip(cases[i][1]));
        wait_ms(rig, TOKEN_MS);
        EXPECT(rig, cases[i][2], UDP(ip(cases[i][0]), 53));
    }
}

static void a_client_is_held_while_others_retry(struct rig *rig)
{
    const struct prefix client = new_source();

    BEGIN(rig, "limit dns 1/10s port 53,54\nlimit ntp 9/s port 54" GUARD);
    press_guard(rig);
    EXPECT(rig, "+", UDP(client, 53));
    for (unsigned i = 0; i < 2 * GUARD_RATE; i++)
        send_many(rig, 2, UDP(new_source(), 53));
    EXPECT(rig, "l", UDP(client, 54));
    EXPECT(rig, "ll", UDP(client, 53));
}

/* Clients come at four fifths of the guard's rate. Their second packets must cost it nothing. */
static void a_client_takes_one_token(struct rig *rig, uint64_t gap_ms)
{
    enum {
        CLIENTS = 4
    };
    struct prefix clients[CLIENTS];

    BEGIN(rig, "limit dns 9/100ms\nguard newcomers 5/s");
    exhaust_guard(rig);
    wait_ms(rig, gap_ms);
    for (unsigned second = 0; second < scaled(30, 5); second++) {
        wait_ms(rig, SECOND_MS - gap_ms);
        for (unsigned i = 0; i < CLIENTS; i++) {
            clients[i] = new_source();
            EXPECT(rig, "+", UDP(clients[i], 53));
        }
        wait_ms(rig, gap_ms);
        for (unsigned i = 0; i < CLIENTS; i++)
            EXPECT(rig, "+", UDP(clients[i], 53));
    }
}

/* The guard lets in twice as many as the table has slots. */
static void a_flood_pushes_nobody_out(struct rig *rig)
{
    const struct prefix client = new_source();

    BEGIN(rig, "limit dns 9/100ms port 53\nlimit ssh 9/h port 22\nguard newcomers 1000/s");
    EXPECT(rig, "+", SYN(client, 22));
    exhaust_guard(rig);

    const uint64_t counted = counters_of(rig, "dns").passed.packets;
    const unsigned passed = flood(rig, 5 * SOURCES / 2, 2);

    ASSERT_BETWEEN(passed, 5 * SOURCES / 2 - 1, 5 * SOURCES / 2 + 10);
    ASSERT_COUNT(counters_of(rig, "dns").passed.packets - counted, passed);
    ASSERT_COUNT(budget_of(rig, "ssh", client).remaining, 8);
    EXPECT(rig, "+", SYN(client, 22));
}

struct race {
    const struct rig *rig;
    struct wire frames[RACED_SOURCES];
    unsigned arrived;
    unsigned passed[RACED_SOURCES];
};

struct racer {
    struct race *race;
    unsigned cpu;
};

static void *send_in_step(void *argument)
{
    const struct racer *racer = argument;
    struct race *race = racer->race;
    const struct probe *probe = &race->rig->probe;
    const int pass = probe->program == PROGRAM_XDP ? XDP_PASS : TC_ACT_UNSPEC;

    pin_to_cpu(racer->cpu);
    for (unsigned i = 0; i < RACED_SOURCES; i++) {
        LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = race->frames[i].bytes,
                    .data_size_in = race->frames[i].size);

        __atomic_add_fetch(&race->arrived, 1, __ATOMIC_RELAXED);
        for (unsigned spins = 0; __atomic_load_n(&race->arrived, __ATOMIC_RELAXED) < 2 * (i + 1);)
            if (++spins > 10000)
                sched_yield();
        if (bpf_prog_test_run_opts(probe->fd, &run) == 0 && (int)run.retval == pass)
            __atomic_add_fetch(&race->passed[i], 1, __ATOMIC_RELAXED);
    }
    return NULL;
}

/* The rig cannot tally what threads send, so this adds what each source should come to. */
static void tally_race(struct rig *rig, const struct wire *frame)
{
    rig->tally.passed_packets++;
    rig->tally.passed_bytes += frame->ip_bytes;
    rig->tally.dropped_packets++;
    rig->tally.dropped_bytes += frame->ip_bytes;
    rig->tally.limit.packets++;
    rig->tally.limit.bytes += frame->ip_bytes;
}

static void two_cpus_admit_one_first_packet(struct rig *rig)
{
    static struct race race;
    struct racer racers[] = {{&race, 0}, {&race, 1}};

    BEGIN(rig, "limit dns 1/s\nguard newcomers 1000/s");
    for (unsigned round = 0; round < scaled(1000, 4); round++) {
        pthread_t other;

        race = (struct race){.rig = rig};
        for (unsigned i = 0; i < RACED_SOURCES; i++)
            frame_build(&UDP(new_source(), 53), true, &race.frames[i]);
        exhaust_guard(rig);
        wait_ms(rig, (uint64_t)TOKENS_A_RACE * RACED_SOURCES);
        MUST(pthread_create(&other, NULL, send_in_step, &racers[1]) == 0);
        send_in_step(&racers[0]);
        pthread_join(other, NULL);
        for (unsigned i = 0; i < RACED_SOURCES; i++) {
            if (race.passed[i] != 1)
                cr_assert_fail("on %s, %u of 2 passed a limit of 1", rig->hook, race.passed[i]);
            tally_race(rig, &race.frames[i]);
        }
    }
}

ON_BOTH_HOOKS(newcomers, are_counted_exactly, .sources = SOURCES)
{
    clients_follow_the_model(rig);
    a_first_packet_takes_an_entry(rig);
    a_charge_stays_with_its_rule(rig);
    the_next_packet_passes_under_a_wider_key(rig);
    a_network_shares_its_charge(rig);
    unban_takes_a_charge_back(rig);
    a_client_is_held_while_others_retry(rig);
    a_client_takes_one_token(rig, 20);
    a_client_takes_one_token(rig, 500);
    a_flood_pushes_nobody_out(rig);
    two_cpus_admit_one_first_packet(rig);
}

/* A window's time stands still until it ends, so it cannot be what renews a client's place. */
ON_BOTH_HOOKS(newcomers, a_client_comes_back_into_the_filter_within_a_window, .sources = SOURCES)
{
    const struct prefix client = new_source();

    BEGIN(rig, "limit dns 60/h anchored" GUARD);
    EXPECT(rig, "+", UDP(client, 53));
    for (uint32_t line = 0; line < rig->limiter->control->geometry.filter_lines; line++)
        cr_assert_eq(bpf_map_update_elem(rig->limiter->maps[MAP_FILTER], &line,
                                         &(struct xl_filter_line){0}, BPF_ANY),
                     0);
    EXPECT(rig, "+", UDP(client, 53));
    exhaust_guard(rig);
    EXPECT(rig, "+", UDP(client, 53));
}

ON_BOTH_HOOKS(newcomers, a_flood_at_one_guest_costs_the_others_no_client, .sources = 4096)
{
    const unsigned ticks = scaled(1000, 300);
    unsigned forged = 0, served = 0;

    BEGIN(rig, "limit udp 50k/s udp bucket\nguard newcomers 1k/s");
    for (unsigned tick = 0; tick < ticks; tick++, wait_ms(rig, 4)) {
        for (unsigned i = 0; i < 30; i++)
            forged += send_frame(rig, UDP(nth_source(XL_IPV4, tick * 30 + i), 53)) == PASSED;
        if (tick % 2)
            served += send_frame(rig, UDP(nth_source(XL_IPV6, tick), 53)) == PASSED;
    }
    ASSERT_COUNT(served, ticks / 2);
    ASSERT_BETWEEN(forged + served, 2048 + 4 * ticks - 20, 2048 + 4 * ticks + 150);
}
