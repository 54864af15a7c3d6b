/*
 * Seeded traffic, policies and commands, with the oracle watching. Traffic comes in runs from one
 * source, and commands and changes of CPU fall inside the runs: that is where a cached decision
 * would go stale.
 */
#include "harness/oracle.h"
#include "model/random.h"

#define SERVICE(service) (1U << (service))
#define UDP_SERVICES     (SERVICE(DNS_QUERY) | SERVICE(GAME_PACKET))
#define TCP_SERVICES     (SERVICE(WEB_SYN) | SERVICE(WEB_DATA) | SERVICE(SSH_SYN))

enum {
    TYPICAL_BYTES = 800,
    MOST_EXACT = 16, /* an observing rule is checked by its counters, so it must never be late */
};

struct scene {
    struct world world;
    struct random random;
    struct world_packet packet;
    uint64_t gap_ms;
    uint64_t most_amount;
};

static struct service_match random_match(struct random *random, enum xl_unit unit)
{
    static const struct service_match any[] = {
        {"", UDP_SERVICES | TCP_SERVICES | SERVICE(ECHO_REQUEST)},
        {"tcp", TCP_SERVICES},
        {"port 53,80", SERVICE(DNS_QUERY) | SERVICE(WEB_SYN) | SERVICE(WEB_DATA)},
        {"not port 80", UDP_SERVICES | SERVICE(SSH_SYN)},
        {"tcp port 22", SERVICE(SSH_SYN)},
        /* Those from here on cannot count connections. */
        {"udp", UDP_SERVICES},
        {"udp port 27000-28000", SERVICE(GAME_PACKET)},
        {"icmp", SERVICE(ECHO_REQUEST)},
        {"icmp type echo-request", SERVICE(ECHO_REQUEST)},
        {"flags syn not flags ack", SERVICE(WEB_SYN) | SERVICE(SSH_SYN)},
        {"not flags syn,rst", SERVICE(WEB_DATA)},
        {"payload ff54 at 3", SERVICE(GAME_PACKET)},
    };

    if (random_one_in(random, 3))
        return any[0];
    return any[random_between(random, 0, unit == XL_CONNECTIONS ? 4 : ARRAY_SIZE(any) - 1)];
}

static void choose_sources_and_details(struct random *random, struct world_rule *rule)
{
    rule->from = random_one_in(random, 4) ? random_between(random, 1, 255) : 0;
    rule->not_from = random_one_in(random, 2);
    rule->details.least_length = random_one_in(random, 8) ? random_between(random, 100, 1500) : 0;
    rule->details.most_ttl = random_one_in(random, 8) ? random_between(random, 1, 255) : 0;
    rule->details.negated = random_one_in(random, 2);
    rule->details.to_second = random_one_in(random, 10);
    if (rule->from && !rule->not_from)
        rule->details.except = random_between(random, 0, 255);
}

static uint64_t random_amount(struct scene *scene, const struct world_rule *rule)
{
    const uint64_t most = rule->action == XL_OBSERVE ? MOST_EXACT : scene->most_amount;
    const uint64_t packets = random_between(&scene->random, 1, most);

    return rule->unit == XL_BYTES ? packets * TYPICAL_BYTES : packets;
}

static void add_random_rule(struct scene *scene, unsigned number)
{
    static const uint64_t periods_ms[] = {100, 250, SECOND_MS, 1001, 10 * SECOND_MS};
    static const enum xl_unit units[] = {XL_PACKETS, XL_PACKETS, XL_BYTES, XL_CONNECTIONS};
    static const enum xl_action actions[] = {XL_DROP, XL_DROP, XL_DROP, XL_OBSERVE};
    static const enum scope scopes[] = {PER_SOURCE, PER_SOURCE, PER_NETWORK, PER_TOTAL,
                                        PER_DESTINATION};
    struct random *random = &scene->random;
    struct world_rule rule = {0};

    rule.action = number ? RANDOM_PICK(random, actions) : XL_DROP;
    rule.unit = rule.action == XL_OBSERVE ? XL_PACKETS : RANDOM_PICK(random, units);
    rule.scope = RANDOM_PICK(random, scopes);
    rule.match = random_match(random, rule.unit);
    choose_sources_and_details(random, &rule);
    rule.otherwise = random_one_in(random, 5);
    rule.also = !rule.otherwise && random_one_in(random, 5);
    rule.limit.algorithm = random_between(random, MODEL_SLIDING, MODEL_BUCKET);
    rule.limit.period_ms = RANDOM_PICK(random, periods_ms);
    rule.limit.tick_ms = (scene->world.rig->limiter->control->geometry.tick_ns + 999999) / 1000000;

    /* In debt, a refused packet starts an anchored window only if no other rule refuses it first.
     */
    if (rule.unit == XL_BYTES && rule.limit.algorithm == MODEL_ANCHORED)
        rule.limit.algorithm = MODEL_BUCKET;
    if (rule.limit.algorithm == MODEL_BUCKET && random_one_in(random, 2))
        rule.limit.burst = random_amount(scene, &rule);
    if (rule.action != XL_OBSERVE && rule.scope < PER_TOTAL && random_one_in(random, 3)) {
        rule.ban_ms = random_between(random, 1, 2) * SECOND_MS;
        rule.ban_after = random_magnitude(random, 1, 100);
        rule.ban_all = random_one_in(random, 2);

        /* A ban ends the resets long before their own limit would. */
        rule.action = random_one_in(random, 2) ? XL_REJECT : XL_DROP;
    }
    rule.limit.amount = random_amount(scene, &rule);
    world_add_rule(&scene->world, number, rule);
    world_set_amount(&scene->world, number, rule.limit.amount);
}

/* A bucket and debt follow a new amount from a key's last packet on, which the model does not. */
static bool follows_the_model_when_changed(const struct world_rule *rule)
{
    return rule->limit.algorithm != MODEL_BUCKET && rule->unit != XL_BYTES;
}

static void change_policy(struct scene *scene)
{
    struct random *random = &scene->random;
    struct world *world = &scene->world;
    const unsigned number = random_between(random, 0, WORLD_RULES - 1);
    struct world_rule *rule = &world->rules[number];

    world->first_written = random_between(random, 0, WORLD_RULES - 1);
    world->allowed = random_one_in(random, 8) << scene->packet.source;
    world->denied = random_one_in(random, 8) << scene->packet.source;
    world->scoped_allow = (struct world_rule){.match = random_match(random, XL_PACKETS)};
    world->scoped_allow.present = *world->scoped_allow.match.words && random_one_in(random, 2);
    choose_sources_and_details(random, &world->scoped_allow);
    if (!rule->present)
        add_random_rule(scene, number);
    else if (random_one_in(random, 3))
        world_remove_rule(world, number);
    else if (random_one_in(random, 2))
        rule->match = random_match(random, rule->unit);
    for (unsigned i = 0; i < WORLD_RULES; i++)
        if (world->rules[i].present && follows_the_model_when_changed(&world->rules[i]) &&
            random_one_in(random, 3))
            world_set_amount(world, i, random_amount(scene, &world->rules[i]));
    world_apply(world);
}

static void run_command(struct scene *scene)
{
    const enum scope scope = random_between(&scene->random, PER_SOURCE, PER_NETWORK);
    const uint64_t choice = random_between(&scene->random, 0, 2);

    if (choice == 0)
        change_policy(scene);
    else if (choice == 1)
        world_unban(&scene->world, scene->packet.source, scope);
    else
        world_ban(&scene->world, scene->packet.source, scope,
                  random_magnitude(&scene->random, 1, SECOND_MS));
}

static void vary_traffic(struct scene *scene, uint64_t run_length)
{
    struct random *random = &scene->random;
    struct world_packet *packet = &scene->packet;

    if (random_one_in(random, run_length))
        packet->source = random_between(random, 0, WORLD_SOURCES - 1);
    if (random_one_in(random, run_length))
        packet->service = random_between(random, 0, SERVICES - 1);
    if (random_one_in(random, 20)) {
        packet->size = random_between(random, 100, 1500);
        packet->ttl = random_between(random, 1, 255);
        packet->server = random_between(random, 0, WORLD_SERVERS - 1);
        packet->tags = random_one_in(random, 4) ? random_between(random, 1, 2) : 0;
        packet->options = random_one_in(random, 4) ? random_between(random, 1, 2) : 0;
    }
    if (random_one_in(random, 100))
        scene->gap_ms = random_magnitude(random, 1, 100);
    if (random_one_in(random, xl_max(2, scene->most_amount / 20)))
        wait_ms(scene->world.rig, random_between(random, 1, scene->gap_ms));
    if (random_one_in(random, 50 * scene->most_amount))
        wait_ms(scene->world.rig, random_magnitude(random, 0, DAY_MS));
}

struct script {
    unsigned scenes;
    unsigned packets; /* in each scene */
    unsigned commands;
    uint64_t run_length;
    uint64_t most_amount;
};

static void play(struct rig *rig, struct script script)
{
    unsigned fates[UINT8_MAX] = {0};

    for (uint64_t seed = 0; seed < script.scenes; seed++) {
        struct scene scene = {
            .world = {.rig = rig, .seed = seed},
            .random = {script.run_length << 32 | seed},
            .packet = {.size = 100, .ttl = 64},
            .gap_ms = 1,
            .most_amount = script.most_amount,
        };

        for (unsigned number = 0; number < 1 + (seed + 2) % WORLD_RULES; number++)
            add_random_rule(&scene, number);
        world_apply(&scene.world);
        for (unsigned i = 0; i < script.packets; i++) {
            vary_traffic(&scene, script.run_length);
            if (random_one_in(&scene.random, script.packets / script.commands))
                run_command(&scene);
            if (random_one_in(&scene.random, script.packets / script.commands / 3))
                pin_to_cpu(random_between(&scene.random, 0, 1));
            fates[world_send(&scene.world, scene.packet)]++;
        }
        world_end(&scene.world);
    }

    /* Otherwise the traffic proves little. */
    cr_assert_gt(fates[PASSED], script.scenes * script.packets / 10);
    cr_assert_gt(fates[LIMITED], script.scenes * script.packets / 20);
}

ON_BOTH_HOOKS(random_traffic, from_many_sources)
{
    play(rig, (struct script){scaled(18, 2), 4000, 6, .run_length = 3, .most_amount = 24});
}

ON_BOTH_HOOKS(random_traffic, in_long_runs_with_commands_between)
{
    play(rig, (struct script){scaled(9, 3), 6000, 45, .run_length = 400, .most_amount = 40});
}

ON_BOTH_HOOKS(random_traffic, under_large_limits)
{
    play(rig, (struct script){scaled(6, 2), 30000, 9, .run_length = 5000, .most_amount = 2000});
}
