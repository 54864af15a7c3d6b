#include "cluster/exchange.h"

#include <inttypes.h>
#include <string.h>

#include "kernel/load/clock.h"
#include "kernel/state/cluster.h"
#include "util/text.h"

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

/* The command that reads on in the log. */
static struct query log_query(struct exchange *exchange)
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

static bool log_is_well_formed(const redisReply *reply)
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

static void log_take_in(struct exchange *exchange, const redisReply *reply)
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

enum {
    ROUND_KEYS = 3,
    SCAN_PAGE = 1000,
    CHECK_EVERY_MS = 300000,
    PURGE_EVERY_MS = 10000,
    LOG_TRUSTED_MS = 10000, /* less than the log keeps: after a longer pause, bans may be missed */
};

/* The reply of round.lua. */
enum {
    AT_NOW,
    AT_EPOCH,
    AT_STAMPS,
};

static void start_round(struct exchange *exchange);

bool exchange_is_working(const struct exchange *exchange)
{
    return exchange->connection.is_proven;
}

/* A new policy may have rules that known bans belong to, and a new limiter has no bans at all. */
static bool follow_view(struct exchange *exchange)
{
    char sender[SENDER_SIZE];

    if (!view_refresh(exchange->view))
        return false;
    if (exchange->view_serial == exchange->view->serial && *exchange->sender)
        return true;
    exchange->view_serial = exchange->view->serial;
    spending_adopt(&exchange->spending, exchange->view->snapshot.compiled);
    sender_name(cluster_sender(exchange->view->limiter), sender);
    sender_name(exchange->view->restored_sender, exchange->former_sender);

    const bool is_new = strcmp(sender, exchange->sender) != 0;

    for (size_t i = 0; i < exchange->book.count; i++)
        if (is_new || *exchange->book.items[i]->rule)
            book_unsettle(&exchange->book, exchange->book.items[i]);
    if (is_new) {
        exchange->check = CHECK_WANTED;
        exchange->book.heeded_ms = cluster_place_ms(cluster_place_read(exchange->view->limiter));
    }
    text_copy(exchange->sender, sizeof(exchange->sender), sender);
    return true;
}

static bool is_in_step(const struct exchange *exchange)
{
    return exchange->check == CHECK_DONE && exchange_is_working(exchange);
}

void exchange_hear_commands(struct exchange *exchange)
{
    if (is_in_step(exchange))
        local_bans_gather_commands(&exchange->local);
}

static void gather_bans(struct exchange *exchange)
{
    local_bans_gather_commands(&exchange->local);
    local_bans_gather_rules(&exchange->local);
    local_credits_gather(&exchange->local);
}

static void end_round(struct exchange *exchange)
{
    const bool was_checking = exchange->check == CHECK_READ;

    if (!exchange_is_working(exchange) || !follow_view(exchange))
        return;
    if (exchange->check == CHECK_READ) {
        book_end_check(&exchange->book);
        local_bans_gather_all(&exchange->local);
        exchange->check = CHECK_DONE;
        exchange->checked_ms = exchange->now.local_ms;
    }
    if (is_in_step(exchange) &&
        (exchange->is_full || was_checking || exchange->book.has_new_lifts) &&
        exchange->book.has_unsettled) {
        gather_bans(exchange);
        local_bans_settle(&exchange->local);
    }
    exchange->book.has_new_lifts &= exchange->check != CHECK_DONE;
    if (exchange->now.local_ms > exchange->purged_ms + PURGE_EVERY_MS) {
        book_purge(&exchange->book, exchange->now.local_ms);
        exchange->purged_ms = exchange->now.local_ms;
    }
    if (exchange->tick_due || exchange->log_has_more || exchange->book.has_errands ||
        exchange->check != CHECK_DONE)
        start_round(exchange);
}

static void count_reply(struct exchange *exchange, bool accepted)
{
    if (!--exchange->replies_due && accepted)
        end_round(exchange);
}

static void on_written(const redisReply *reply, void *argument)
{
    struct exchange *exchange = argument;
    const bool accepted =
        connection_accepts(&exchange->connection, reply,
                           is_array(reply, AT_STAMPS + exchange->book.sending_count) &&
                               reply->element[AT_NOW]->type == REDIS_REPLY_INTEGER &&
                               reply->element[AT_EPOCH]->type == REDIS_REPLY_STRING &&
                               holds_only(reply, AT_STAMPS, REDIS_REPLY_INTEGER));

    if (accepted) {
        const struct moment now = {(uint64_t)reply->element[AT_NOW]->integer, clock_jiffies_ms()};
        char epoch[EPOCH_SIZE];

        text_copy(epoch, sizeof(epoch), reply->element[AT_EPOCH]->str);

        const bool may_have_lost =
            !exchange_is_working(exchange) || strcmp(epoch, exchange->epoch) != 0;

        if (may_have_lost)
            recount_restart(&exchange->recount);
        if (may_have_lost || now.local_ms > exchange->now.local_ms + LOG_TRUSTED_MS ||
            (is_in_step(exchange) && now.local_ms > exchange->checked_ms + CHECK_EVERY_MS))
            exchange->check = CHECK_WANTED;
        text_copy(exchange->epoch, sizeof(exchange->epoch), epoch);
        exchange->now = now;
        exchange->connection.is_proven = true;
        exchange->rounds++;
        book_confirm(&exchange->book, reply->element + AT_STAMPS);
    }
    book_recall(&exchange->book);
    count_reply(exchange, accepted);
}

static void on_log(const redisReply *reply, void *argument)
{
    struct exchange *exchange = argument;
    const bool accepted =
        connection_accepts(&exchange->connection, reply, log_is_well_formed(reply));

    if (accepted && follow_view(exchange))
        log_take_in(exchange, reply);
    count_reply(exchange, accepted);
}

static void on_page(const redisReply *reply, void *argument)
{
    struct exchange *exchange = argument;
    const bool accepted =
        connection_accepts(&exchange->connection, reply,
                           is_array(reply, 2) && reply->element[0]->type == REDIS_REPLY_STRING &&
                               holds_only(reply->element[1], 0, REDIS_REPLY_STRING));

    if (accepted && exchange->check != CHECK_WANTED) {
        book_merge(&exchange->book, reply->element[1], exchange->now, false);
        text_copy(exchange->scan_cursor, sizeof(exchange->scan_cursor), reply->element[0]->str);
        if (!strcmp(exchange->scan_cursor, "0"))
            exchange->check++;
    }
    count_reply(exchange, accepted);
}

/* Frees the query. */
static void send_part(struct exchange *exchange, struct query query, reply_callback callback)
{
    exchange->replies_due += connection_send(&exchange->connection, &query, callback, exchange);
    query_free(&query);
}

static struct query page_query(struct exchange *exchange)
{
    struct query query = {0};

    if (exchange->check == CHECK_WANTED) {
        book_begin_check(&exchange->book);
        text_copy(exchange->scan_cursor, sizeof(exchange->scan_cursor), "0");
        exchange->check = CHECK_BANS;
    }
    query_add(&query, "HSCAN");
    connection_add_key(&exchange->connection, &query,
                       exchange->check == CHECK_BANS ? NAME_BANS : NAME_ENDLESS);
    query_add(&query, exchange->scan_cursor);
    query_add(&query, "COUNT");
    query_add_number(&query, SCAN_PAGE);
    return query;
}

/* An unban must be in the log before what was spent after it, or the others would clear that too.
 */
static bool holds_back_unban(const struct exchange *exchange)
{
    return !is_in_step(exchange) &&
           (local_bans_have_commands(&exchange->local) || book_has_unsent_lift(&exchange->book));
}

static struct query write_query(struct exchange *exchange, bool with_news)
{
    struct query query = connection_script(&exchange->connection, SCRIPT_ROUND, ROUND_KEYS);
    AUTO_FREE char *message = NULL;
    size_t size = 0;

    if (with_news && exchange->is_full && !holds_back_unban(exchange)) {
        AUTO_FCLOSE FILE *out = open_memstream(&message, &size);

        if (out)
            spending_collect(&exchange->spending, exchange->view, exchange->strict.doubts,
                             exchange->strict.doubt_count, out);
        exchange->strict.doubt_count = 0;
    }
    connection_add_key(&exchange->connection, &query, NAME_LOG);
    connection_add_key(&exchange->connection, &query, NAME_BANS);
    connection_add_key(&exchange->connection, &query, NAME_ENDLESS);
    query_add(&query, exchange->sender);
    query_add_bytes(&query, message ? message : "", size);
    if (with_news && is_in_step(exchange)) {
        if (exchange->is_full)
            gather_bans(exchange);
        book_send(&exchange->book, &query, clock_jiffies_ms());
    }
    return query;
}

/* The first round on a connection is empty, so that a Redis which refuses writes loses nothing. */
static void start_round(struct exchange *exchange)
{
    const bool with_news = follow_view(exchange) && exchange_is_working(exchange);

    exchange->is_full = exchange->tick_due;
    exchange->tick_due = exchange->log_has_more = false;
    exchange->ticks_waited = 0;
    send_part(exchange, write_query(exchange, with_news), on_written);
    if (!exchange->replies_due)
        book_recall(&exchange->book);
    if (!with_news)
        return;
    send_part(exchange, log_query(exchange), on_log);
    if (exchange->check < CHECK_READ)
        send_part(exchange, page_query(exchange), on_page);
}

void exchange_tick(struct exchange *exchange)
{
    connection_tick(&exchange->connection);
    recount_step(&exchange->recount);
    exchange->tick_due = true;
    if (exchange->connection.state != CONNECTION_READY)
        return;
    if (!exchange->replies_due)
        start_round(exchange);
    else if (++exchange->ticks_waited > PATIENCE_TICKS)
        connection_drop(&exchange->connection, "Redis does not answer");
}

static void on_ready(void *exchange)
{
    start_round(exchange);
}

enum result exchange_open(struct exchange *exchange, struct event_base *base, struct view *view,
                          const struct cluster_options *options)
{
    const enum result result =
        connection_open(&exchange->connection, base, options->url, options->ca_file);

    exchange->view = view;
    exchange->connection.on_ready = on_ready;
    exchange->connection.argument = exchange;
    strict_open(&exchange->strict, &exchange->connection,
                (struct shares){view, &exchange->now, .state_dir = options->state_dir});
    exchange->local = (struct local_bans){&exchange->book, &exchange->strict, view,
                                          .state_dir = options->state_dir};
    recount_open(&exchange->recount, &exchange->strict);
    return result;
}

void exchange_close(struct exchange *exchange)
{
    connection_close(&exchange->connection);
    strict_close(&exchange->strict);
    recount_close(&exchange->recount);
    book_free(&exchange->book);
}
