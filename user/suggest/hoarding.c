/*
 * An attack of open connections sends too few packets for the samples to show it. So this asks the
 * host who holds what. A proxy or an office holds as many, but uses them.
 */
#include <netinet/in.h>

#include "kernel/load/snapshot.h"
#include "kernel/state/open.h"
#include "policy/grammar/rule.h"
#include "suggest/advice.h"
#include "util/memory.h"

enum {
    BROWSER_CONNECTIONS = 6, /* a hoarder holds more, and leaves over three quarters unused */
    FAMILIAR_MS = 60 * 1000,
    BAN_MS = 10 * 60 * 1000,
    REFUSALS_BEFORE_BAN = 1000, /* so that real clients that meet the cap only wait */
    MOST_SPARED = RULE_MAX_RANGES / 2,
};

enum suspicion {
    NOT_SUSPECT,
    MAYBE_SUSPECT, /* a proxy whose server is slow looks the same */
    SUSPECT,
};

struct holder {
    uint16_t port;
    bool is_at_guest;
    struct prefix destination;
    struct prefix source; /* as a rule counts it */
    size_t count;
    size_t unused;
    size_t forwarded;
    uint64_t since_ms; /* UTC, by when its oldest connection was surely open */
    bool is_familiar;  /* it used the service well before that */
    enum suspicion suspicion;
};

struct census {
    const struct limiter *limiter;
    const struct evidence *evidence;
    struct holder *holders; /* by service, and then by source */
    size_t count;
    uint64_t now_ms;
    struct samples history[2]; /* these are read once a service has enough connections */
    struct snapshot snapshot;
};

/* The holders of one port, at this host's own addresses or at one guest. */
struct service_holders {
    struct holder *items;
    size_t count;
    size_t connections;
};

static void census_free(struct census *census)
{
    free(census->holders);
    samples_free(&census->history[0]);
    samples_free(&census->history[1]);
    snapshot_free(&census->snapshot);
}

static struct prefix key_of(const struct census *census, struct prefix address)
{
    return prefix_key(compiled_untranslate(policy_in_force(census->limiter), address),
                      SOURCE_LENGTH_IPV6);
}

static void add_connection(const struct connection *connection, void *state)
{
    struct census *census = state;
    const uint8_t bits = family_bits(connection->family);
    const struct prefix local = {connection->local.address, connection->family, bits};
    const struct holder holder = {
        .port = connection->local.port,
        .is_at_guest = census->evidence->forwards && !evidence_is_own(census->evidence, local),
        .destination = local,
        .source =
            key_of(census, (struct prefix){connection->remote.address, connection->family, bits}),
        .count = 1,
        .unused = connection->use == IS_UNUSED,
        .forwarded = connection->use == USE_UNKNOWN,
        .since_ms = census->now_ms - connection->least_age_ms,
    };

    APPEND(census->holders, census->count, holder);
}

static int compare_services(const struct holder *a, const struct holder *b)
{
    return descending(a->port, b->port)
               ?: descending(a->is_at_guest, b->is_at_guest)
               ?: (a->is_at_guest ? prefix_order(a->destination, b->destination) : 0);
}

static int compare_sources(const void *a, const void *b)
{
    return prefix_order(((const struct holder *)a)->source, ((const struct holder *)b)->source);
}

static int compare_holders(const void *a, const void *b)
{
    return compare_services(a, b) ?: compare_sources(a, b);
}

static void take_census(struct census *census)
{
    size_t kept = 0;

    open_connections_visit(census->limiter, add_connection, census);
    if (!census->count)
        return;
    qsort(census->holders, census->count, sizeof(*census->holders), compare_holders);
    for (size_t i = 1; i < census->count; i++) {
        struct holder *last = &census->holders[kept], *next = &census->holders[i];

        if (compare_holders(last, next)) {
            census->holders[++kept] = *next;
            continue;
        }
        last->count++;
        last->unused += next->unused;
        last->forwarded += next->forwarded;
        last->since_ms = xl_min(last->since_ms, next->since_ms);
    }
    census->count = kept + 1;
}

static bool is_vouched_for(const struct census *census, struct prefix source)
{
    const struct policy *policy = census->snapshot.written;
    const struct statement_context *context = &census->evidence->lifelines;
    const struct range range = prefix_range(source);
    bool is_listed = false;

    for (const struct list *list = policy->lists; list < policy->lists + policy->list_count; list++)
        is_listed |= list->kind != LIST_DENY && ranges_overlap(&list->entries, range);
    for (size_t i = 0; i < policy->allow_count; i++)
        is_listed |= ranges_overlap(&policy->allows[i].from.ranges, range);
    for (size_t i = 0; i < context->lifeline_count; i++)
        is_listed |= !prefix_order(key_of(census, context->lifelines[i].address), source);
    return is_listed;
}

static void find_familiar(const struct census *census, struct service_holders service)
{
    for (const struct samples *part = census->history;
         part < census->history + ARRAY_SIZE(census->history); part++) {
        for (const struct xl_sample *each = part->items; each < part->items + part->count; each++) {
            if (each->protocol != IPPROTO_TCP || each->port != service.items->port)
                continue;

            const struct holder wanted = {.source = key_of(census, fields_of(each).source)};
            struct holder *holder =
                bsearch(&wanted, service.items, service.count, sizeof(wanted), compare_sources);

            if (holder)
                holder->is_familiar |= each->utc_us / 1000 + FAMILIAR_MS < holder->since_ms;
        }
    }
}

static enum suspicion suspicion_of(const struct census *census, const struct holder *holder)
{
    if (holder->count <= BROWSER_CONNECTIONS ||
        holder->unused + holder->forwarded <= holder->count * 3 / 4 ||
        is_vouched_for(census, holder->source))
        return NOT_SUSPECT;
    return holder->is_familiar || holder->forwarded ? MAYBE_SUSPECT : SUSPECT;
}

static int compare_suspicions(const void *a, const void *b)
{
    return descending(((const struct holder *)a)->suspicion, ((const struct holder *)b)->suspicion);
}

static int compare_counts(const void *a, const void *b)
{
    return descending(((const struct holder *)a)->count, ((const struct holder *)b)->count);
}

/* Moves them to the front: the most suspect holders that together have much of the service. */
static struct service_holders find_attackers(const struct census *census,
                                             struct service_holders service)
{
    const size_t least = xl_max(service.connections / 4, LEAST_HOARD);
    struct service_holders group = {.items = service.items};

    find_familiar(census, service);
    for (struct holder *each = service.items; each < service.items + service.count; each++)
        each->suspicion = suspicion_of(census, each);
    qsort(service.items, service.count, sizeof(*service.items), compare_suspicions);
    for (enum suspicion level = SUSPECT; level > NOT_SUSPECT; level--) {
        for (; group.count < service.count && group.items[group.count].suspicion == level;
             group.count++)
            group.connections += group.items[group.count].count;
        if (group.connections >= least)
            return group;
    }
    return (struct service_holders){0};
}

/* Well under what an attacker holds, and where that leaves room, two browsers' worth. */
static size_t cap_for(struct service_holders attackers)
{
    qsort(attackers.items, attackers.count, sizeof(*attackers.items), compare_counts);

    const size_t usual = attackers.items[attackers.count / 2].count;

    return xl_max(xl_max(usual / 4, xl_min(usual * 3 / 4, 2UL * BROWSER_CONNECTIONS)),
                  BROWSER_CONNECTIONS);
}

/* The other heavy holders that come near the cap, and the login. */
static struct ranges ranges_to_spare(const struct census *census, struct arena *arena,
                                     struct service_holders others, size_t cap)
{
    const struct statement_context *context = &census->evidence->lifelines;
    struct ranges spared = {
        arena_allocate(arena, others.count + context->lifeline_count, sizeof(struct range)), 0};

    for (const struct holder *each = others.items; each < others.items + others.count; each++)
        if (each->count > xl_max(cap / 2, BROWSER_CONNECTIONS))
            spared.items[spared.count++] = prefix_range(each->source);
    for (size_t i = 0; i < context->lifeline_count; i++)
        if (context->lifelines[i].is_login)
            spared.items[spared.count++] = prefix_range(context->lifelines[i].address);
    ranges_sort(&spared);
    return spared;
}

static void answer_service(const struct census *census, struct service_holders service,
                           struct advice *advice)
{
    const struct service_holders attackers = find_attackers(census, service);

    if (!attackers.count || advice->count == MOST_STATEMENTS)
        return;

    struct arena *arena = &advice->arena;
    const uint16_t port = service.items->port;
    const bool is_sure = attackers.items[attackers.count - 1].suspicion == SUSPECT;
    const size_t cap = cap_for(attackers);
    const struct service_holders others = {.items = service.items + attackers.count,
                                           .count = service.count - attackers.count};
    struct statement *statement = &advice->statements[advice->count];
    struct rule *rule = &statement->rule;
    struct ranges *victims = &rule->to.ranges;

    *statement = (struct statement){
        .rule = {.rate = {cap, 1000},
                 .unit = XL_OPEN,
                 .protocols[IPPROTO_TCP] = true,
                 .port = one_number(arena, port),
                 .from.ranges = ranges_to_spare(census, arena, others, cap),
                 .key_length = {SOURCE_LENGTH_IPV4, SOURCE_LENGTH_IPV6},
                 .ban_ms = BAN_MS,
                 .ban_after = REFUSALS_BEFORE_BAN},
        .remedy = REMEDY_OPEN,
        .connections = attackers.connections,
        .culprits = arena_allocate(arena, attackers.count, sizeof(struct prefix)),
    };
    rule->algorithm = default_algorithm(rule);
    rule->from.negated = rule->from.ranges.count > 0;
    statement->is_unsafe = !is_sure || rule->from.ranges.count > MOST_SPARED;
    victims->items = arena_allocate(arena, attackers.count, sizeof(struct range));
    for (const struct holder *each = attackers.items;
         each < attackers.items + attackers.count && each->count > cap; each++) {
        statement->culprits[statement->culprit_count++] = each->source;
        statement->flood_share += (double)each->count / (double)attackers.connections;
        if (census->evidence->forwards)
            victims->items[victims->count++] = prefix_range(each->destination);
    }
    ranges_sort(victims);

    AUTO_FREE char *name = format_text("open-%u", port);

    advice_name_rule(advice, name, rule);
    snprintf(statement->title, sizeof(statement->title), "Open connections at port %u", port);
    advice->count++;
    if (is_sure && advice->finding != FOUND_FLOOD) {
        advice->finding = FOUND_HOARDING;
        advice->flood_share = statement->flood_share;
    }
}

static enum result read_background(struct census *census)
{
    if (census->snapshot.written)
        return RESULT_OK;
    census->history[0] = samples_calm(census->limiter);
    census->history[1] = samples_recent(census->limiter, BAN_MS);
    return snapshot_take_part(census->limiter,
                              (struct document_part){.addresses = true, .skips_denied = true},
                              &census->snapshot);
}

enum result hoarding_answer(const struct limiter *limiter, const struct evidence *evidence,
                            struct advice *advice)
{
    CLEANUP(census_free)
    struct census census = {limiter, evidence, .now_ms = limiter_utc_ms(limiter)};

    take_census(&census);
    for (size_t end = 0; end < census.count;) {
        struct service_holders service = {.items = &census.holders[end]};

        for (; end < census.count && !compare_services(service.items, &census.holders[end]);
             end++) {
            service.count++;
            service.connections += census.holders[end].count;
        }
        if (service.connections < LEAST_HOARD)
            continue;
        TRY(read_background(&census));
        answer_service(&census, service, advice);
    }
    return RESULT_OK;
}
