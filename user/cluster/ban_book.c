#include "cluster/ban_book.h"

#include <inttypes.h>
#include <search.h>
#include <string.h>

#include "cluster/names.h"
#include "util/text.h"

#define BY_HAND     "*"
#define TERM_BANNED "banned "
#define TERM_LIFTED "lifted"
#define TERM_CREDIT "credit "

enum {
    MOST_KNOWN = 4 * XL_MAX_HAND_BANS, /* bounds the memory that Redis can make us use */
    MOST_DIGITS = 14,                  /* as in round.lua */
    JUST_NOW_MS = 15000,
};

#define FURTHEST_STAMP_MS 10000000000000ULL /* ahead of the clock */

/* A thousand years: anything longer is sent as this, to stay within MOST_DIGITS. */
#define LONGEST_BAN_MS (1000ULL * 365 * 24 * 3600 * 1000)

static int compare_names(const void *a, const void *b)
{
    const struct shared_ban *left = a, *right = b;
    const int order = subject_compare(&left->subject, &right->subject);

    if (left->credit.id != right->credit.id)
        return left->credit.id < right->credit.id ? -1 : 1;
    return order ? order : strcmp(left->rule, right->rule);
}

static struct shared_ban name_of(struct subject subject, const char *rule, uint64_t credit_id)
{
    struct shared_ban name = {.subject = subject, .credit.id = credit_id};

    text_copy(name.rule, sizeof(name.rule), rule);
    return name;
}

static struct shared_ban *find(const struct ban_book *book, struct shared_ban name)
{
    struct shared_ban *const *node = tfind(&name, &book->index, compare_names);

    return node ? *node : NULL;
}

static struct shared_ban *enter(struct ban_book *book, struct shared_ban name)
{
    struct shared_ban *ban = find(book, name);

    if (ban)
        return ban;
    ban = allocate(1, sizeof(*ban));
    *ban = name;
    tsearch(ban, &book->index, compare_names);
    book->items = grow(book->items, book->count, sizeof(struct shared_ban *));
    book->items[book->count++] = ban;
    return ban;
}

struct shared_ban *book_find(const struct ban_book *book, struct subject subject, const char *rule)
{
    return find(book, name_of(subject, rule, 0));
}

struct shared_ban *book_enter(struct ban_book *book, struct subject subject, const char *rule)
{
    return enter(book, name_of(subject, rule, 0));
}

void book_offer(struct ban_book *book, const struct shared_ban *credit)
{
    if (find(book, *credit))
        return;

    struct shared_ban *entered = enter(book, *credit);

    book_assign(book, entered, ERRAND_RESTORE);
    book_unsettle(book, entered);
}

void book_assign(struct ban_book *book, struct shared_ban *ban, enum ban_errand errand)
{
    if (errand < ban->errand)
        return;
    ban->errand = errand;
    ban->is_ahead &= errand != ERRAND_NEW;
    ban->sending = false;
    book->has_errands = true;
}

void book_unsettle(struct ban_book *book, struct shared_ban *ban)
{
    ban->unsettled = book->has_unsettled = true;
}

bool book_has_unsent_lift(const struct ban_book *book)
{
    for (size_t i = 0; book->has_errands && i < book->count; i++)
        if (book->items[i]->lifted && book->items[i]->errand == ERRAND_NEW)
            return true;
    return false;
}

/* "SUBJECT RULE", and for a credit then its id in hex. */
static bool parse_name(const char *name, struct shared_ban *ban)
{
    AUTO_FREE char *subject = format_text("%s", name);
    char *id = subject;

    strsep(&id, " ");

    const char *rule = strsep(&id, " ");

    if (!rule || strlen(subject) >= SUBJECT_NAME_SIZE ||
        (id && !(ban->credit.id = strtoull(id, NULL, 16))))
        return false;
    return subject_from_name(subject, &ban->subject) &&
           (!strcmp(rule, BY_HAND) || name_parse(rule, "rule", ban->rule) == RESULT_OK);
}

static bool parse_number(const char **text, uint64_t *number)
{
    const size_t digits = strspn(*text, "0123456789");

    if (!digits || digits > MOST_DIGITS || (*text)[digits] != ' ')
        return false;
    *number = strtoull(*text, NULL, 10);
    *text += digits + 1;
    return true;
}

/* "credit AMOUNT END_IN_UTC FINGERPRINT" */
static bool parse_credit(const char *terms, struct shared_ban *ban)
{
    if (strncmp(terms, TERM_CREDIT, strlen(TERM_CREDIT)) != 0)
        return false;
    terms += strlen(TERM_CREDIT);
    if (!parse_number(&terms, &ban->credit.amount) ||
        !parse_number(&terms, &ban->credit.end_utc_ms))
        return false;
    ban->credit.fingerprint = strtoull(terms, NULL, 16);
    return ban->subject.kind == XL_KEY_API && ban->credit.amount <= UINT32_MAX &&
           ban->end_ms != XL_FOREVER;
}

/* "STAMP END TERMS", within the same bounds as in round.lua. */
static bool parse_record(const char *record, struct moment now, struct shared_ban *ban)
{
    uint64_t end_ms;

    if (!parse_number(&record, &ban->stamp) || !parse_number(&record, &end_ms) ||
        ban->stamp >= now.redis_ms + FURTHEST_STAMP_MS)
        return false;
    ban->end_ms = end_ms ? now.local_ms + xl_excess(end_ms, now.redis_ms) : XL_FOREVER;
    if (ban->credit.id)
        return parse_credit(record, ban);
    ban->lifted = !strcmp(record, TERM_LIFTED);
    if (ban->lifted)
        return end_ms;
    if (strncmp(record, TERM_BANNED, strlen(TERM_BANNED)) != 0)
        return false;
    text_copy_printable(ban->reason, sizeof(ban->reason), record + strlen(TERM_BANNED));
    return true;
}

static void merge(struct ban_book *book, const struct shared_ban *heard)
{
    const struct shared_ban name = name_of(heard->subject, heard->rule, heard->credit.id);
    struct shared_ban *ban = book->count < MOST_KNOWN ? enter(book, name) : find(book, name);

    if (!ban || ban->errand == ERRAND_NEW)
        return;
    if (heard->stamp < ban->stamp) {
        book_assign(book, ban, ERRAND_RESTORE);
        return;
    }
    if (heard->stamp > ban->stamp || (heard->just_lifted && ban->is_ahead)) {
        const struct ban_origin origin = ban->origin;

        *ban = *heard;
        ban->origin = origin;
        book->has_new_lifts |= ban->just_lifted;
        book_unsettle(book, ban);
    }
    ban->errand = ERRAND_NONE;
    ban->found_stored = true;
}

void book_merge(struct ban_book *book, const redisReply *pairs, struct moment now, bool is_news)
{
    for (size_t i = 0; i + 1 < pairs->elements; i += 2) {
        struct shared_ban heard = {0};

        if (!parse_name(pairs->element[i]->str, &heard) ||
            !parse_record(pairs->element[i + 1]->str, now, &heard))
            continue;
        /* After Redis has lost them, old lifts are logged again. */
        heard.just_lifted = is_news && heard.lifted && heard.stamp > book->heeded_ms &&
                            heard.stamp + JUST_NOW_MS > now.redis_ms;
        heard.is_ahead = !is_news && heard.lifted;
        merge(book, &heard);
    }
}

void book_begin_check(struct ban_book *book)
{
    for (size_t i = 0; i < book->count; i++)
        book->items[i]->found_stored = false;
}

void book_end_check(struct ban_book *book)
{
    for (size_t i = 0; i < book->count; i++)
        if (!book->items[i]->found_stored)
            book_assign(book, book->items[i], ERRAND_RESTORE);
}

static void add_ban(struct query *query, const struct shared_ban *ban, uint64_t now_ms)
{
    char subject[SUBJECT_NAME_SIZE];
    const struct shared_credit *credit = &ban->credit;
    const char *rule = *ban->rule ? ban->rule : BY_HAND;
    AUTO_FREE char *name = credit->id
                               ? format_text("%s %s %016" PRIx64,
                                             subject_name(ban->subject, subject), rule, credit->id)
                               : format_text("%s %s", subject_name(ban->subject, subject), rule);
    AUTO_FREE char *terms =
        credit->id ? format_text(TERM_CREDIT "%" PRIu64 " %" PRIu64 " %016" PRIx64, credit->amount,
                                 credit->end_utc_ms, credit->fingerprint)
                   : format_text(TERM_BANNED "%s", ban->reason);
    const uint64_t left_ms = xl_min(xl_max(xl_excess(ban->end_ms, now_ms), 1), LONGEST_BAN_MS);

    query_add(query, name);
    query_add_number(query, ban->stamp);
    query_add(query, ban->errand == ERRAND_NEW ? "new" : "restored");
    query_add_number(query, ban->end_ms == XL_FOREVER ? 0 : left_ms);
    query_add(query, ban->lifted ? TERM_LIFTED : terms);
}

void book_send(struct ban_book *book, struct query *query, uint64_t now_ms)
{
    if (!book->has_errands)
        return;
    for (size_t i = 0; i < book->count && book->sending_count < MOST_BANS_A_ROUND; i++) {
        struct shared_ban *ban = book->items[i];

        if (ban->errand == ERRAND_RESTORE && ban->end_ms <= now_ms)
            ban->errand = ERRAND_NONE;
        if (ban->errand == ERRAND_NONE)
            continue;
        add_ban(query, ban, now_ms);
        ban->sending = true;
        book->sending[book->sending_count++] = ban;
    }
    book->has_errands = book->sending_count == MOST_BANS_A_ROUND;
}

void book_confirm(struct ban_book *book, redisReply *const stamps[])
{
    for (size_t i = 0; i < book->sending_count; i++) {
        struct shared_ban *ban = book->sending[i];

        if (!ban->sending)
            continue;
        if (ban->errand == ERRAND_NEW)
            book_unsettle(book, ban);
        ban->stamp = (uint64_t)stamps[i]->integer;
        ban->errand = ERRAND_NONE;
        ban->sending = false;
    }
    book->sending_count = 0;
}

void book_recall(struct ban_book *book)
{
    book->has_errands |= book->sending_count > 0;
    book->sending_count = 0;
}

void book_purge(struct ban_book *book, uint64_t now_ms)
{
    size_t kept = 0;

    for (size_t i = 0; i < book->count; i++) {
        struct shared_ban *ban = book->items[i];

        if (ban->end_ms > now_ms || ban->errand == ERRAND_NEW || ban->unsettled) {
            book->items[kept++] = ban;
        } else {
            tdelete(ban, &book->index, compare_names);
            free(ban);
        }
    }
    book->count = kept;
}

void book_free(struct ban_book *book)
{
    tdestroy(book->index, free);
    free(book->items);
    *book = (struct ban_book){0};
}
