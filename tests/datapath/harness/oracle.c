#include "oracle.h"

#include <inttypes.h>

static const char *const names[WORLD_RULES] = {"r0", "r1", "r2", "r3", "r4", "r5"};

static const char *const sources[WORLD_SOURCES] = {
    "192.0.2.1",         "192.0.2.2",         "198.51.100.1",      "198.51.100.129",
    "2001:db8:1:1::/64", "2001:db8:1:2::/64", "2001:db8:2:1::/64", "2001:db8:2:8001::/64",
};

static const struct world_rule *end_of(const struct world *world)
{
    return world->rules + WORLD_RULES;
}

static struct prefix prefix_of(unsigned source, enum scope scope)
{
    const struct prefix prefix = ip(sources[source]);

    return scope == PER_SOURCE ? prefix : prefix_widen(prefix, prefix.family == XL_IPV4 ? 24 : 48);
}

static struct world_key *key_of(struct world_rule *rule, unsigned source)
{
    return &rule->keys[source >> rule->scope];
}

static void forget(struct world_key *key)
{
    model_free(&key->spent);
    model_free(&key->strikes);
    key->ban_end_ms = 0;
}

void world_add_rule(struct world *world, unsigned number, struct world_rule rule)
{
    rule.present = true;
    for (unsigned i = 0; i < WORLD_SOURCES; i++) {
        rule.keys[i].spent.limit = rule.limit;
        rule.keys[i].strikes.limit =
            (struct model_limit){MODEL_ANCHORED, rule.ban_after, .period_ms = rule.limit.period_ms};
    }
    world->rules[number] = rule;
}

void world_remove_rule(struct world *world, unsigned number)
{
    struct world_rule *rule = &world->rules[number];

    for (unsigned i = 0; i < WORLD_SOURCES; i++) {
        if (rule->ban_all)
            world->hand_ban_end_ms[rule->scope][i] =
                xl_max(world->hand_ban_end_ms[rule->scope][i], rule->keys[i].ban_end_ms);
        forget(&rule->keys[i]);
    }
    *rule = (struct world_rule){0};
}

void world_set_amount(struct world *world, unsigned number, uint64_t amount)
{
    struct world_rule *rule = &world->rules[number];

    rule->limit.amount = amount;
    rule->limit.unused = amount > 1000 ? amount / 50 : 0;
    for (unsigned i = 0; i < WORLD_SOURCES; i++) {
        model_change(&rule->keys[i].spent, world->rig->now_ms, rule->limit);
        rule->keys[i].settled = false;
    }
}

static void print_sources(FILE *out, const char *start, unsigned set, const char *separator)
{
    for (unsigned i = 0; i < WORLD_SOURCES; i++)
        if (set >> i & 1)
            fprintf(out, "%s%s", set & ((1U << i) - 1) ? separator : start, sources[i]);
}

static void print_rule(FILE *out, const char *name, const struct world_rule *rule)
{
    static const char *const algorithms[] = {"sliding", "fixed", "anchored", "bucket"};
    static const char *const scopes[] = {"source", "/24,/48", [PER_TOTAL] = "total"};
    static const char *const actions[] = {"drop", "reject", "observe"};

    fprintf(out, "\nlimit %s %" PRIu64 "%s/%" PRIu64 "ms %s", name, rule->limit.amount,
            rule->unit == XL_BYTES ? "B" : "", rule->limit.period_ms,
            algorithms[rule->limit.algorithm]);
    if (rule->limit.burst)
        fprintf(out, " burst %" PRIu64 "%s", rule->limit.burst, rule->unit == XL_BYTES ? "B" : "");
    fprintf(out, " %s %s per %s %s %s", rule->unit == XL_CONNECTIONS ? "connections" : "",
            rule->match.words, scopes[rule->scope], actions[rule->action],
            rule->otherwise ? "otherwise"
            : rule->also    ? "also"
                            : "");
    print_sources(out, rule->not_from ? " not from " : " from ", rule->from, ",");
    if (rule->ban_ms)
        fprintf(out, " ban %" PRIu64 "s %s after %" PRIu64, rule->ban_ms / 1000,
                rule->ban_all ? "all" : "", rule->ban_after);
}

static char *policy_text(const struct world *world)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    fprintf(out, "# seed %" PRIu64, world->seed);
    print_sources(out, "\nallow ", world->allowed, " ");
    print_sources(out, "\ndeny ", world->denied, " ");
    for (unsigned i = 0; i < WORLD_RULES; i++) {
        const unsigned number = (world->first_written + i) % WORLD_RULES;

        if (world->rules[number].present)
            print_rule(out, names[number], &world->rules[number]);
    }
    fclose(out);
    return text;
}

void world_apply(struct world *world)
{
    AUTO_FREE char *text = policy_text(world);

    apply(world->rig, "%s", text);
    for (struct world_rule *rule = world->rules; rule < end_of(world); rule++) {
        if (!rule->present)
            continue;

        const struct xl_rule_counters counted = counters_of(world->rig, names[rule - world->rules]);

        memcpy(rule->counters.name, counted.name, sizeof(counted.name));
        cr_assert(memcmp(&counted, &rule->counters, sizeof(counted)) == 0,
                  "on %s, the counters of %s are wrong under\n%s", world->rig->hook, counted.name,
                  text);
    }
}

void world_ban(struct world *world, unsigned source, enum scope scope, uint64_t duration_ms)
{
    ban(world->rig, prefix_of(source, scope), duration_ms);
    world->hand_ban_end_ms[scope][source >> scope] = world->rig->now_ms + duration_ms;
}

void world_unban(struct world *world, unsigned source, enum scope scope)
{
    unban(world->rig, prefix_of(source, scope));
    world->hand_ban_end_ms[scope][source >> scope] = 0;
    for (unsigned member = 0; member < WORLD_SOURCES; member++) {
        if (member >> scope != source >> scope)
            continue;
        world->hand_ban_end_ms[PER_SOURCE][member] = 0;
        for (struct world_rule *rule = world->rules; rule < end_of(world); rule++)
            if (rule->scope <= scope)
                forget(key_of(rule, member));
    }
}

void world_end(struct world *world)
{
    world_apply(world);
    for (unsigned number = 0; number < WORLD_RULES; number++)
        world_remove_rule(world, number);
    world_apply(world);
    unban(world->rig, ip("0.0.0.0/0"));
    unban(world->rig, ip("::/0"));
}

/* One packet, what the limiter made of it, and which rules match it. */
struct hearing {
    struct world *world;
    struct world_packet packet;
    uint64_t now_ms;
    enum fate fate;
    struct world_rule *refuser;
    bool matched[WORLD_RULES];
};

static bool is_syn(enum service service)
{
    return service == WEB_SYN || service == SSH_SYN;
}

static bool fits(const struct world_rule *rule, struct world_packet packet)
{
    return rule->present && (rule->match.services >> packet.service & 1) &&
           (rule->unit != XL_CONNECTIONS || is_syn(packet.service)) &&
           (!rule->from || (bool)(rule->from >> packet.source & 1) != rule->not_from);
}

static bool takes_from_otherwise(const struct world_rule *rule)
{
    const bool is_ceiling = rule->scope == PER_TOTAL && !*rule->match.words && !rule->from;

    return !rule->otherwise && !rule->also && !is_ceiling && rule->action != XL_OBSERVE;
}

static void match(struct hearing *hearing)
{
    struct world *world = hearing->world;
    bool claimed = false;

    for (struct world_rule *rule = world->rules; rule < end_of(world); rule++)
        claimed |= fits(rule, hearing->packet) && takes_from_otherwise(rule);
    for (struct world_rule *rule = world->rules; rule < end_of(world); rule++)
        hearing->matched[rule - world->rules] =
            fits(rule, hearing->packet) && !(rule->otherwise && claimed);
}

static bool matches(const struct hearing *hearing, const struct world_rule *rule)
{
    return hearing->matched[rule - hearing->world->rules];
}

static bool bans(const struct hearing *hearing, struct world_rule *rule)
{
    return (rule->ban_all || matches(hearing, rule)) &&
           key_of(rule, hearing->packet.source)->ban_end_ms > hearing->now_ms;
}

static bool is_banned(const struct hearing *hearing)
{
    bool banned = false;

    for (enum scope scope = PER_SOURCE; scope <= PER_NETWORK; scope++)
        banned |= hearing->world->hand_ban_end_ms[scope][hearing->packet.source >> scope] >
                  hearing->now_ms;
    for (struct world_rule *rule = hearing->world->rules; rule < end_of(hearing->world); rule++)
        banned |= bans(hearing, rule);
    return banned;
}

static void count(const struct hearing *hearing, struct xl_count *counter)
{
    counter->packets++;
    counter->bytes += hearing->packet.size;
}

static const char *check_admission(const struct hearing *hearing)
{
    for (struct world_rule *rule = hearing->world->rules; rule < end_of(hearing->world); rule++) {
        struct world_key *key = key_of(rule, hearing->packet.source);
        const uint64_t cost = rule->unit == XL_BYTES ? hearing->packet.size : 1;

        if (!matches(hearing, rule))
            continue;
        if (model_charge(&key->spent, hearing->now_ms, cost))
            count(hearing, &rule->counters.passed);
        else if (rule->action == XL_OBSERVE)
            count(hearing, &rule->counters.observed);
        else
            return "admitted with no room left";
        key->settled = true;
    }
    return NULL;
}

/* After a change of amount, or in debt, a narrower rule may be found to be full only later. */
static bool is_narrowest_refusal(const struct hearing *hearing)
{
    for (struct world_rule *rule = hearing->world->rules; rule < end_of(hearing->world); rule++) {
        struct world_key *key = key_of(rule, hearing->packet.source);

        if (matches(hearing, rule) && rule->action != XL_OBSERVE &&
            rule->scope < hearing->refuser->scope && rule->unit != XL_BYTES && key->settled &&
            model_must_refuse(&key->spent, hearing->now_ms))
            return false;
    }
    return true;
}

static const char *check_refusal(const struct hearing *hearing)
{
    struct world_rule *rule = hearing->refuser;

    if (!rule || !matches(hearing, rule) || rule->action == XL_OBSERVE)
        return "refused by no enforcing rule that matches";

    struct world_key *key = key_of(rule, hearing->packet.source);
    const bool resets = rule->action == XL_REJECT && is_syn(hearing->packet.service);

    if (hearing->fate != (resets ? RESET : LIMITED))
        return "refused in the wrong way";
    if (!model_may_refuse(&key->spent, hearing->now_ms))
        return "refused with room left";
    if (!is_narrowest_refusal(hearing))
        return "a narrower rule should have refused";
    count(hearing, &rule->counters.dropped);
    if (rule->ban_ms && model_charge(&key->strikes, hearing->now_ms, 1) &&
        model_must_refuse(&key->strikes, hearing->now_ms)) {
        key->ban_end_ms = hearing->now_ms + rule->ban_ms;
        model_free(&key->strikes);
    }
    return NULL;
}

static const char *check(struct hearing *hearing)
{
    if (hearing->world->allowed >> hearing->packet.source & 1)
        return hearing->fate == PASSED ? NULL : "it is allowed";
    if (hearing->world->denied >> hearing->packet.source & 1)
        return hearing->fate == DENIED ? NULL : "it is denied";
    match(hearing);
    if (!is_banned(hearing))
        return hearing->fate == PASSED ? check_admission(hearing) : check_refusal(hearing);
    if (hearing->fate != BANNED)
        return "it is banned";
    if (!hearing->refuser)
        return NULL;
    count(hearing, &hearing->refuser->counters.dropped);
    return bans(hearing, hearing->refuser) ? NULL : "that rule has not banned it";
}

static struct frame frame_of(struct world_packet packet)
{
    struct prefix source = ip(sources[packet.source]);

    /* Any host of the /64. */
    source.address.low = source.family == XL_IPV6 ? packet.size : 0;

    const struct frame frames[SERVICES] = {
        UDP(source, 53), UDP(source, 27015), SYN(source, 80),
        TCP(source, 80), SYN(source, 22),    PING(source),
    };
    struct frame frame = frames[packet.service];

    frame.size = packet.size;
    frame.tags = packet.tags;
    frame.options = packet.options;
    return frame;
}

enum fate world_send(struct world *world, struct world_packet packet)
{
    struct rig *rig = world->rig;
    struct hearing hearing = {world, packet, rig->now_ms,
                              .fate = send_frame(rig, frame_of(packet))};

    for (struct world_rule *rule = world->rules; rule < end_of(world); rule++)
        if (strcmp(refuser(rig), names[rule - world->rules]) == 0)
            hearing.refuser = rule;

    const char *fault = check(&hearing);

    if (fault)
        cr_assert_fail("on %s at %" PRIu64 ", service %d from %s got '%c' (%s), but %s, under\n%s",
                       rig->hook, rig->now_ms, packet.service, sources[packet.source], hearing.fate,
                       refuser(rig), fault, policy_text(world));
    return hearing.fate;
}
