/* Bans of both kinds, by hand and by rule. Changes need the lock. */
#pragma once

#include "kernel/state/holds.h"
#include "kernel/state/subject.h"

struct ban {
    struct subject subject;
    uint64_t end_ms; /* on the limiter's clock, or XL_FOREVER */
    uint64_t start_utc_ms;
    const struct xl_rule *rule; /* NULL if by hand */
    uint32_t slot;              /* in the ledger, if by a rule */
    bool covers_all;
    bool shared;
    char reason[XL_REASON_SIZE];
    char holder[HOLDER_SIZE]; /* "" unless it is a hold */
    struct prefix target;     /* of a hold */
};

struct bans {
    struct ban *items;
    size_t count;
};

/* Those in force, sorted by subject. They point into `compiled`. */
enum result bans_read(const struct limiter *limiter, const struct xl_policy *compiled,
                      struct bans *bans);

/* The same, but only those that `is_wanted` picks take memory. It sees each once. */
typedef bool (*ban_filter)(const struct ban *ban, void *state);
enum result bans_select(const struct limiter *limiter, const struct xl_policy *compiled,
                        ban_filter is_wanted, void *state, struct bans *bans);

/* The same with the lock, for those that overlap a prefix. */
enum result bans_overlapping(const struct limiter *limiter, struct prefix prefix,
                             struct bans *bans);
void bans_free(struct bans *bans);

/* How many of its bans are in force. */
size_t rule_ban_count(const struct limiter *limiter, const struct xl_policy *compiled,
                      const struct xl_rule *rule);

/* When a rule's ban on a subject ends, or 0 if there is none in force. */
uint64_t rule_ban_end(const struct limiter *limiter, const struct xl_rule *rule,
                      struct subject subject, uint64_t now_ms);

/* Returns whether such a ban is in force. One that is knocked on is the last to make room. */
bool rule_ban_knock(const struct limiter *limiter, const struct xl_rule *rule,
                    struct subject subject, uint64_t now_ms);

/* Leaves word of a new one for the other servers. */
void rule_ban_announce(const struct limiter *limiter, const struct xl_rule *rule,
                       struct subject subject);

/* When the last of the bans by hand that cover an address ends, or 0. */
uint64_t hand_ban_end(const struct limiter *limiter, struct prefix address, uint64_t now_ms);

/* Lifts bans that bans_read() gave. A shared one leaves word for the other servers. */
enum result bans_lift(const struct limiter *limiter, const struct bans *bans);

/* Leaves such word for a prefix with no ban, so that they clear what it has spent. */
enum result bans_announce_lift(const struct limiter *limiter, struct prefix prefix);

bool rule_can_keep_ban(const struct xl_rule *rule, struct subject subject);

/* Bans on all traffic outlive their rule: they become bans by hand. */
bool ban_outlives_rule(const struct ban *ban);
enum result bans_adopt(const struct limiter *limiter, struct bans *orphans);

/* Adopts those that the next policy cannot keep. */
enum result bans_adopt_orphans(const struct limiter *limiter, const struct xl_policy *previous,
                               const struct xl_policy *next);
