/*
 * The shared bans that this server knows of, lifted ones among them. It mirrors Redis, and refills
 * it after a loss. A ban goes by its subject and its rule; of two versions, the higher stamp holds.
 * Stamps come from Redis's clock, and ends are on this host's.
 *
 * Credits are kept here too, and beside the bans in Redis: each is a record that never changes.
 */
#pragma once

#include "cluster/query.h"
#include "kernel/state/subject.h"
#include "xdplimit/control.h"

enum {
    /* For a ban found in the kernel that Redis lacks: any word of it from elsewhere is newer. */
    STAMP_UNKNOWN = 1,
    MOST_BANS_A_ROUND = 512,
};

enum ban_errand {
    ERRAND_NONE,
    ERRAND_RESTORE, /* Redis lacks this version */
    ERRAND_NEW,     /* it was changed here, and has no stamp yet */
};

/* Tells one record in the kernel from the next of the same name. */
struct ban_origin {
    uint64_t start_utc_ms;
    uint64_t end_ms;
};

struct shared_credit {
    uint64_t id; /* 0 for a ban */
    uint64_t fingerprint;
    uint64_t amount;
    uint64_t end_utc_ms;
};

struct shared_ban {
    struct subject subject;
    char rule[XL_NAME_SIZE]; /* "" if by hand */
    uint64_t stamp;
    uint64_t end_ms;          /* if it is lifted: how long that must be remembered */
    struct ban_origin origin; /* of the last change that was made here */
    struct shared_credit credit;
    enum ban_errand errand;
    bool lifted;
    bool sending;      /* this version is on its way */
    bool unsettled;    /* the kernel may differ */
    bool just_lifted;  /* and budgets are yet to be cleared */
    bool is_ahead;     /* a lift known from a check, which the log may have yet to reach */
    bool found_stored; /* Redis has been seen to hold it, since the last check began */
    char reason[XL_REASON_SIZE];
};

struct ban_book {
    void *index;
    struct shared_ban **items;
    size_t count;
    struct shared_ban *sending[MOST_BANS_A_ROUND];
    size_t sending_count;
    uint64_t
        heeded_ms; /* on Redis's clock: the budgets came to this daemon with older lifts done */
    bool has_errands;
    bool has_unsettled;
    bool has_new_lifts; /* what was spent after them must wait until they are settled */
};

/* A moment on both clocks. */
struct moment {
    uint64_t redis_ms;
    uint64_t local_ms;
};

struct shared_ban *book_find(const struct ban_book *book, struct subject subject, const char *rule);

/* Finds it, or adds it with no stamp. */
struct shared_ban *book_enter(struct ban_book *book, struct subject subject, const char *rule);

/* Adds a credit, for Redis to store, unless it is known. */
void book_offer(struct ban_book *book, const struct shared_ban *credit);

void book_assign(struct ban_book *book, struct shared_ban *ban, enum ban_errand errand);
void book_unsettle(struct ban_book *book, struct shared_ban *ban);

bool book_has_unsent_lift(const struct ban_book *book);

/* Takes in pairs of name and record from Redis, and passes over what is malformed. */
void book_merge(struct ban_book *book, const redisReply *pairs, struct moment now, bool is_news);

/* A check merges all that Redis holds between these two. What it lacked is then restored. */
void book_begin_check(struct ban_book *book);
void book_end_check(struct ban_book *book);

/* Adds the next errands to a call of round.lua. One of the two below must follow. */
void book_send(struct ban_book *book, struct query *query, uint64_t now_ms);
void book_confirm(struct ban_book *book, redisReply *const stamps[]);
void book_recall(struct ban_book *book);

/* Forgets what has ended. Not while any are being sent. */
void book_purge(struct ban_book *book, uint64_t now_ms);
void book_free(struct ban_book *book);
