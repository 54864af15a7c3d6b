#include "kernel/state/open.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <netinet/in.h>
#include <sys/param.h>

#include "host/connections.h"
#include "host/network.h"
#include "host/routes.h"
#include "kernel/compile/compiled.h"
#include "kernel/load/object.h"
#include "kernel/load/snapshot.h"
#include "kernel/state/bans.h"
#include "util/memory.h"
#include "xdplimit/flow.h"
#include "xdplimit/open.h"

/* With no sets until a policy has had an `open` rule. */
struct tables {
    struct xl_seed seed;
    uint32_t sets;
    struct mapping words;
    struct mapping connections;
};

static struct tables tables_open(const struct limiter *limiter)
{
    AUTO_CLOSE const int words = bank_open(limiter, MAP_OPEN, 0);
    AUTO_CLOSE const int connections = bank_open(limiter, MAP_CONNECTIONS, 0);
    struct tables tables = {.seed = limiter_seed(limiter)};

    if (words >= 0 && mapping_open(words, &tables.words) == RESULT_OK &&
        mapping_open(connections, &tables.connections) == RESULT_OK)
        tables.sets = xl_open_sets(limiter->control->geometry.regular_buckets);
    return tables;
}

static void tables_close(struct tables *tables)
{
    mapping_close(&tables->words);
    mapping_close(&tables->connections);
}

static uint32_t value_at(const struct tables *tables, uint32_t slot)
{
    const union xl_open_word *words = tables->words.bytes;

    return slot == XL_NO_SLOT ? 0 : __atomic_load_n(&words[slot].value, __ATOMIC_ACQUIRE);
}

static uint32_t find_word(const struct tables *tables, uint64_t hash, enum xl_open_table table)
{
    const struct xl_open_set *sets = tables->words.bytes;
    const struct xl_place place = xl_open_place(hash, table, tables->sets);

    for (size_t choice = 0; tables->sets && choice < ARRAY_SIZE(place.set); choice++) {
        const uint32_t ways = xl_ways_of(&sets[place.set[choice]], hash);

        if (ways)
            return place.set[choice] * XL_OPEN_WAYS + __builtin_ctz(ways);
    }
    return XL_NO_SLOT;
}

static uint32_t find_count(const struct tables *tables, const struct xl_rule *rule,
                           struct subject subject)
{
    const uint32_t owner = rule->ledger_id << XL_KEY_ID_SHIFT | subject.kind;

    return find_word(tables, xl_count_hash(&tables->seed, subject.address, owner, rule->per_total),
                     XL_OPEN_COUNTS);
}

uint32_t open_count(const struct limiter *limiter, const struct xl_rule *rule,
                    struct subject subject)
{
    CLEANUP(tables_close) struct tables tables = tables_open(limiter);

    return value_at(&tables, find_count(&tables, rule, subject));
}

/* Gives the first connection from `*slot` on, and moves past it. NULL at the end. */
static const struct xl_connection *next_connection(const struct tables *tables, uint32_t *slot)
{
    const struct xl_connection *connections = tables->connections.bytes;

    while (*slot < tables->sets * XL_OPEN_WAYS)
        if (value_at(tables, (*slot)++) > XL_IN_HAND)
            return &connections[*slot - 1];
    return NULL;
}

struct open_use open_use(const struct limiter *limiter)
{
    CLEANUP(tables_close) struct tables tables = tables_open(limiter);
    struct open_use use = {.places = tables.sets * XL_OPEN_WAYS};

    for (uint32_t slot = 0; next_connection(&tables, &slot);)
        use.connections++;
    return use;
}

static struct prefix host_at(enum xl_family family, struct xl_address address)
{
    return (struct prefix){.address = address, .family = family, .length = family_bits(family)};
}

struct survey;

typedef void (*held_visitor)(struct survey *survey, const struct connection *connection);

/* A walk over connections that may run the program for each. */
struct survey {
    const struct limiter *limiter;
    const struct xl_policy *compiled;
    held_visitor visit;
    struct tables tables;
    enum result result;
    int program; /* loaded on first use */
    struct mnl_socket *routes;
    uint32_t ifindex; /* that was last looked up, */
    int link;         /* and the attached one beneath it, or -1 */
    holding_visitor visit_holding;
    connection_visitor visit_connection;
    void *state;
};

static void survey_close(struct survey *survey)
{
    tables_close(&survey->tables);
    close_descriptor(&survey->program);
    netlink_close(&survey->routes);
}

static struct survey survey_open(const struct limiter *limiter, const struct xl_policy *compiled)
{
    return (struct survey){limiter, compiled, .tables = tables_open(limiter), .program = -1,
                           .link = -1};
}

/* Returns whether the answer is yes. */
static bool ask(struct survey *survey, struct xl_survey question)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = &question, .data_size_in = sizeof(question));

    if (survey->program < 0 && survey->result == RESULT_OK)
        survey->result =
            program_load(survey->limiter, PROGRAM_SURVEY,
                         (struct xl_setup){.netns = netns_current()}, &survey->program);
    if (survey->result == RESULT_OK &&
        (bpf_prog_test_run_opts(survey->program, &run) || run.retval == XDP_ABORTED))
        survey->result = FAIL("the kernel would not run the program that counts connections: %m");
    return run.retval == XDP_DROP;
}

/* Fails for a connection that does not come by an attached interface. */
static bool find_tuple(struct survey *survey, const struct connection *connection,
                       struct xl_tuple *tuple)
{
    const struct xl_link *links = survey->limiter->control->links;

    if (!survey->routes && netlink_open(NETLINK_ROUTE, &survey->routes) != RESULT_OK)
        return false;

    const uint32_t ifindex =
        route_interface(survey->routes, host_at(connection->family, connection->remote.address));

    if (ifindex != survey->ifindex) {
        const uint64_t netns = netns_current();

        survey->ifindex = ifindex;
        for (survey->link = XL_MAX_LINKS - 1; survey->link >= 0; survey->link--)
            if (*links[survey->link].name && links[survey->link].netns == netns &&
                interface_rests_on(survey->routes, ifindex, links[survey->link].ifindex))
                break;
    }
    *tuple = (struct xl_tuple){connection->remote.address, connection->local.address,
                               connection->remote.port,    connection->local.port,
                               connection->family,         survey->link};
    return survey->link >= 0;
}

static void visit_if_held(const struct connection *connection, void *state)
{
    struct survey *survey = state;

    if (connection->protocol == IPPROTO_TCP && connection->opener == OPENED_BY_PEER &&
        !connection->is_closed)
        survey->visit(survey, connection);
}

static void visit_host(struct survey *survey, held_visitor visit)
{
    survey->visit = visit;
    tracked_connections_visit(visit_if_held, survey);
    socket_connections_visit(visit_if_held, survey);
}

static bool is_followed(const struct tables *tables, const struct connection *connection)
{
    const uint64_t hash =
        xl_flow_hash(&tables->seed, &connection->remote.address, &connection->local.address,
                     connection->remote.port, connection->local.port, IPPROTO_TCP);

    return find_word(tables, hash, XL_OPEN_CONNECTIONS) != XL_NO_SLOT;
}

static void count_connection(struct survey *survey, const struct connection *connection)
{
    struct xl_survey question = {.kind = XL_SURVEY_COUNT};

    if (!is_followed(&survey->tables, connection) &&
        find_tuple(survey, connection, &question.tuple))
        ask(survey, question);
}

enum result open_recount(const struct limiter *limiter, bool asks_host)
{
    CLEANUP(survey_close) struct survey survey = survey_open(limiter, policy_in_force(limiter));
    const struct xl_connection *connection;

    for (uint32_t slot = 0; (connection = next_connection(&survey.tables, &slot));)
        ask(&survey, (struct xl_survey){.kind = XL_SURVEY_RECOUNT, .tuple = connection->tuple});
    if (asks_host && survey.compiled->open)
        visit_host(&survey, count_connection);
    return survey.result;
}

enum result open_review(const struct limiter *limiter, const struct xl_policy *compiled)
{
    CLEANUP(survey_close) struct survey survey = survey_open(limiter, compiled);
    const uint32_t batches = howmany(survey.tables.sets, XL_REVIEW_BATCH);

    if (!compiled->open || !next_connection(&survey.tables, &(uint32_t){0}))
        return RESULT_OK;
    for (uint32_t batch = 0; batch < batches; batch++)
        ask(&survey, (struct xl_survey){.kind = XL_SURVEY_REVIEW, .batch = batch});
    return survey.result;
}

static struct holding holding_of(const struct xl_policy *compiled, struct prefix peer)
{
    const struct prefix source = compiled_untranslate(compiled, peer);

    return (struct holding){source, subject_of_prefix(prefix_key(source, SOURCE_LENGTH_IPV6)),
                            .is_first = true};
}

static void visit_followed(const struct survey *survey, const struct xl_connection *connection)
{
    const struct xl_tuple *tuple = &connection->tuple;
    struct holding holding = holding_of(survey->compiled, host_at(tuple->family, tuple->peer));

    for (uint64_t left = survey->compiled->open; left; left &= left - 1) {
        holding.rule = &survey->compiled->rules[__builtin_ctzll(left)];
        holding.subject = subject_under(
            holding.rule,
            holding.rule->per_destination ? host_at(tuple->family, tuple->local) : holding.source,
            NULL);

        const uint32_t slot = find_count(&survey->tables, holding.rule, holding.subject);

        for (size_t i = 0; i < XL_PLACES; i++) {
            if (connection->places.slot[i] == slot) {
                survey->visit_holding(&holding, survey->state);
                holding.is_first = false;
            }
        }
    }
}

static void visit_unfollowed(struct survey *survey, const struct connection *connection)
{
    const struct holding holding =
        holding_of(survey->compiled, host_at(connection->family, connection->remote.address));
    struct xl_tuple tuple;

    if (!is_followed(&survey->tables, connection) && find_tuple(survey, connection, &tuple))
        survey->visit_holding(&holding, survey->state);
}

void open_holdings_visit(const struct limiter *limiter, const struct xl_policy *compiled,
                         holding_visitor visit, void *state)
{
    CLEANUP(survey_close) struct survey survey = survey_open(limiter, compiled);
    const struct xl_connection *connection;

    survey.visit_holding = visit;
    survey.state = state;
    for (uint32_t slot = 0; (connection = next_connection(&survey.tables, &slot));)
        visit_followed(&survey, connection);
    visit_host(&survey, visit_unfollowed);
}

uint64_t open_bans_serial(const struct limiter *limiter)
{
    return policy_in_force(limiter)->banning_all ? limiter->control->rule_bans_serial : 0;
}

static bool may_be_banned(const struct survey *survey, struct prefix peer)
{
    const struct prefix source = compiled_untranslate(survey->compiled, peer);
    const uint64_t now_ms = limiter_now_ms(survey->limiter);

    for (uint64_t left = survey->compiled->banning_all; left; left &= left - 1) {
        const struct xl_rule *rule = &survey->compiled->rules[__builtin_ctzll(left)];

        if (rule_ban_end(survey->limiter, rule, subject_under(rule, source, NULL), now_ms))
            return true;
    }
    return false;
}

static void visit_if_attached(struct survey *survey, const struct connection *connection)
{
    struct xl_tuple tuple;

    if (find_tuple(survey, connection, &tuple))
        survey->visit_connection(connection, survey->state);
}

void open_connections_visit(const struct limiter *limiter, connection_visitor visit, void *state)
{
    CLEANUP(survey_close) struct survey survey = survey_open(limiter, policy_in_force(limiter));

    survey.visit_connection = visit;
    survey.state = state;
    visit_host(&survey, visit_if_attached);
}

/* Only the program knows all that spares a source: allows, and the keys that came from it. */
static void close_if_banned(struct survey *survey, const struct connection *connection)
{
    struct xl_survey question = {.kind = XL_SURVEY_IS_BANNED};

    if (!may_be_banned(survey, host_at(connection->family, connection->remote.address)) ||
        !find_tuple(survey, connection, &question.tuple) || !ask(survey, question))
        return;
    errno = socket_destroy(connection);
    if (errno && errno != ENOENT)
        survey->result = FAIL("cannot close the sockets of a banned source: %m");
}

enum result open_close_banned(const struct limiter *limiter, const struct xl_policy *compiled)
{
    CLEANUP(survey_close) struct survey survey = survey_open(limiter, compiled);

    survey.visit = close_if_banned;
    if (compiled->banning_all && !compiled->observe)
        socket_connections_visit(visit_if_held, &survey);
    return survey.result;
}
