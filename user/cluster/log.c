/* Reading the log. */
#include <inttypes.h>
#include <string.h>

#include "cluster/exchange.h"
#include "kernel/state/cluster.h"

enum {
    AHEAD_MS = 1000, /* as in round.lua */

    /* Reads are sized to hold about this many items, so that requests are served in between. */
    ITEMS_A_READ = 4 * MESSAGE_MOST_ITEMS,
    MOST_ITEMS = 2 * ITEMS_A_READ, /* what is past this is read again */
    FEWEST_ENTRIES = ITEMS_A_READ / MESSAGE_MOST_ITEMS,
    MOST_ENTRIES = 256,
};

/* The fields and values of an entry of spending. Any other entry holds bans. */
enum {
    AT_FROM,
    AT_SENDER,
    AT_SPENT,
    AT_MESSAGE,
    SPENDING_SIZE,
};

static __u64 *place_of(const struct exchange *exchange)
{
    return cluster_place(exchange->view->limiter);
}

struct query log_query(struct exchange *exchange)
{
    __u64 *place = place_of(exchange);
    struct query query = {0};

    /* Redis's clock was set back, or this is another Redis. */
    if (cluster_place_ms(*place) > exchange->now.redis_ms + AHEAD_MS) {
        *place = cluster_place_at(exchange->now.redis_ms, 0);
        exchange->book.heeded_ms = xl_min(exchange->book.heeded_ms, exchange->now.redis_ms);
    }

    const uint64_t sequence = *place & PLACE_LAST_SEQUENCE;
    AUTO_FREE char *id = format_text("%" PRIu64 "-%" PRIu64, cluster_place_ms(*place),
                                     sequence == PLACE_LAST_SEQUENCE ? UINT64_MAX : sequence);

    exchange->entries_asked = xl_max(exchange->entries_asked, FEWEST_ENTRIES);
    query_add(&query, "XREAD");
    query_add(&query, "COUNT");
    query_add_number(&query, exchange->entries_asked);
    query_add(&query, "STREAMS");
    connection_add_key(&exchange->connection, &query, NAME_LOG);
    query_add(&query, id);
    return query;
}

bool log_is_well_formed(const redisReply *reply)
{
    if (reply && reply->type == REDIS_REPLY_NIL)
        return true;
    if (!is_array(reply, 1) || !is_array(reply->element[0], 2) ||
        !is_array(reply->element[0]->element[1], 0))
        return false;

    const redisReply *entries = reply->element[0]->element[1];

    for (size_t i = 0; i < entries->elements; i++) {
        const redisReply *entry = entries->element[i];

        if (!is_array(entry, 2) || entry->element[0]->type != REDIS_REPLY_STRING ||
            !holds_only(entry->element[1], 0, REDIS_REPLY_STRING))
            return false;
    }
    return true;
}

/* False if the entry has been taken in before, perhaps by a second daemon. */
static bool advance(const struct exchange *exchange, uint64_t time_ms, uint64_t sequence)
{
    const __u64 place = cluster_place_at(time_ms, sequence);
    __u64 before = cluster_place_read(exchange->view->limiter);

    return before < place && __atomic_compare_exchange_n(place_of(exchange), &before, place, false,
                                                         __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

/* The kernel has counted that, or has had it back from the state folder. */
static bool is_own(const struct exchange *exchange, const char *sender)
{
    return !strcmp(sender, exchange->sender) || !strcmp(sender, exchange->former_sender);
}

/* Returns how many items it held. */
static size_t take_entry(struct exchange *exchange, const redisReply *fields, uint64_t time_ms)
{
    redisReply *const *field = fields->element;
    const uint64_t held_ms =
        xl_excess(limiter_now_ms(exchange->view->limiter), exchange->now.local_ms);

    if (fields->elements != SPENDING_SIZE || strcmp(field[AT_FROM]->str, "from") != 0) {
        book_merge(&exchange->book, fields, exchange->now, true);
        return fields->elements / 2;
    }
    if (is_own(exchange, field[AT_SENDER]->str))
        return 0;

    const size_t count = spending_impose(&exchange->spending, exchange->view,
                                         field[AT_MESSAGE]->str, field[AT_MESSAGE]->len,
                                         xl_excess(exchange->now.redis_ms + held_ms, time_ms));

    recount_hear(&exchange->recount, exchange->spending.items, count);
    return count;
}

void log_take_in(struct exchange *exchange, const redisReply *reply)
{
    size_t items = 1, taken = 0;

    if (reply->type == REDIS_REPLY_NIL)
        return;

    const redisReply *entries = reply->element[0]->element[1];

    for (; taken < entries->elements && items <= MOST_ITEMS && exchange->view->limiter &&
           !exchange->book.has_new_lifts;
         taken++) {
        redisReply *const *entry = entries->element[taken]->element;
        char *rest;
        const uint64_t time_ms = strtoull(entry[0]->str, &rest, 10);

        if (*rest != '-' || time_ms > exchange->now.redis_ms + AHEAD_MS)
            break;
        if (advance(exchange, time_ms, strtoull(rest + 1, NULL, 10)))
            items += take_entry(exchange, entry[1], time_ms);
    }
    exchange->log_has_more =
        taken >= exchange->entries_asked || items > MOST_ITEMS || exchange->book.has_new_lifts;
    exchange->entries_asked = xl_min(xl_min(taken * ITEMS_A_READ / items, 2 * taken), MOST_ENTRIES);
}
