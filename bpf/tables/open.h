/* The tables of open connections and of their counts: see xdplimit/open.h. */
#pragma once

#include "tables/flows.h"
#include "tables/keys.h"

#define OPEN_SETS xl_open_sets(setup.geometry.regular_buckets)

/* Beside XL_NO_SLOT, which says that the table is full. */
#define NO_ROOM (XL_NO_SLOT - 1)

/* In flow times. A connection that has lapsed is counted again once both sides have spoken. */
enum open_lifetime {
    SOCKET_REVIEW = 3,
    AFTER_DOUBTFUL_RESET = 3,
    UNFINISHED = 60,          /* closing or unanswered; as long as Linux keeps FIN_WAIT2 */
    IDLE = (2 * 60 + 4) * 60, /* RFC 5382, REQ-5 */
};

/* The tables are made for the first `open` rule. */
XL_INLINE void *element_of_later(void *arrays, __u32 index)
{
    void *array = element(arrays, 0);

    return array ? element(array, index) : NULL;
}

XL_INLINE struct xl_open_set *open_set(__u32 number)
{
    return element_of_later(&xdplimit_open, number);
}

XL_INLINE union xl_open_word *open_word(__u32 slot)
{
    struct xl_open_set *set = open_set(slot / XL_OPEN_WAYS);

    return set ? &set->way[bounded(slot, XL_OPEN_WAYS)] : NULL;
}

XL_INLINE struct xl_connection *connection_at(__u32 slot)
{
    return element_of_later(&xdplimit_connections, slot);
}

XL_INLINE __u64 count_hash(const struct xl_rule *rule, const struct key *key)
{
    return xl_count_hash(&setup.geometry.seed, key->address, key->owner, rule->per_total);
}

/* Returns the slot of a word, or XL_NO_SLOT. */
SUBPROGRAM __u32 find_word(__u64 hash, enum xl_open_table table)
{
    const struct xl_place place = xl_open_place(hash, table, OPEN_SETS);

    XL_LOOP
    for (__u32 choice = 0; choice < 2; choice++) {
        const __u32 number = choice ? place.set[1] : place.set[0];
        const struct xl_open_set *set = open_set(number);
        const __u32 ways = set ? xl_ways_of(set, hash) : 0;

        if (ways)
            return number * XL_OPEN_WAYS + lowest_bit(ways);
    }
    return XL_NO_SLOT;
}

/*
 * Adds 1 to a word's value if that is below `most`, and returns its slot. Only this puts a word
 * in or raises it, so others may lower it without the lock.
 */
SUBPROGRAM __u32 raise_word(__u64 hash, enum xl_open_table table, __u64 most)
{
    const struct xl_place place = xl_open_place(hash, table, OPEN_SETS);
    struct xl_open_set *first = open_set(place.set[0]);
    struct xl_open_set *second = open_set(place.set[1]);
    struct group_lock *group =
        element(&xdplimit_open_locks, place.set[0] / XL_GROUP_SETS % XL_OPEN_LOCKS);

    if (!first || !second || !group)
        return XL_NO_SLOT;
    bpf_spin_lock(&group->lock);

    __u32 ways = xl_ways_of(first, hash) | xl_ways_of(second, hash) << XL_OPEN_WAYS;
    const bool is_new = !ways;

    /* Sets fill from their first way, so the one whose free way comes sooner is the emptier. */
    if (is_new) {
        const __u32 used[2] = {xl_used_ways(first), xl_used_ways(second)};
        const __u32 free[2] = {~used[0] & (used[0] + 1), ~used[1] & (used[1] + 1)};

        ways = free[1] < free[0] ? free[1] << XL_OPEN_WAYS : free[0] % (1 << XL_OPEN_WAYS);
    }

    const __u32 way = lowest_bit(ways);
    union xl_open_word *word =
        &(way < XL_OPEN_WAYS ? first : second)->way[bounded(way, XL_OPEN_WAYS)];
    __u32 slot =
        (way < XL_OPEN_WAYS ? place.set[0] : place.set[1]) * XL_OPEN_WAYS + way % XL_OPEN_WAYS;

    if (!ways)
        slot = XL_NO_SLOT;
    else if (READ_ONCE(word->value) >= most)
        slot = NO_ROOM;
    else if (is_new)
        WRITE_ONCE(word->word, ((union xl_open_word){{hash, 1}}).word);
    else
        __sync_fetch_and_add(&word->value, 1);
    bpf_spin_unlock(&group->lock);
    return slot;
}

/* Empties them. */
SUBPROGRAM int give_back_places(struct xl_places *places)
{
    NOT_NULL(places);
    XL_LOOP
    for (__u32 i = 0; i < XL_PLACES && places->slot[i]; i++) {
        union xl_open_word *count = open_word(places->slot[i]);

        if (count)
            __sync_fetch_and_add(&count->value, -1);
        places->slot[i] = 0;
    }
    return 0;
}

/* Fails if the connection has ended, or another CPU has it in hand. */
XL_INLINE bool set_due(__u32 slot, __u64 hash, __u32 due)
{
    union xl_open_word *place = open_word(slot);
    const union xl_open_word before = {.word = place ? READ_ONCE(place->word) : 0};
    const union xl_open_word after = {{hash, due}};

    return place && before.fingerprint == after.fingerprint && before.value > XL_IN_HAND &&
           (before.value == due ||
            __sync_val_compare_and_swap(&place->word, before.word, after.word) == before.word);
}

/* For a connection in hand. With a time of 0, its slot is free. */
XL_INLINE void let_go(__u32 slot, __u32 due)
{
    union xl_open_word *place = open_word(slot);

    if (place)
        __sync_lock_test_and_set(&place->value, due);
}

SUBPROGRAM int set_watch(const struct packet *packet, __u64 hash, enum xl_flow_watch watch)
{
    union xl_flow *place = packet ? search_flow(packet, hash, XL_FLOW_INBOUND) : NULL;

    NOT_NULL(place);

    const union xl_flow before = {.word = READ_ONCE(place->word)};
    union xl_flow after = before;

    after.watch = watch;
    if (after.word != before.word)
        __sync_val_compare_and_swap(&place->word, before.word, after.word);
    return 0;
}

/* Only one CPU gets to do it. */
SUBPROGRAM int end_connection(const struct packet *packet, __u32 slot, __u64 hash)
{
    struct xl_connection *connection = connection_at(slot);

    NOT_NULL(connection && set_due(slot, hash, XL_IN_HAND));
    give_back_places(&connection->places);
    let_go(slot, 0);
    return set_watch(packet, hash, XL_UNWATCHED);
}

/* How long a connection may go without a review, if nothing is amiss. */
XL_INLINE __u32 lifetime_of(const struct xl_connection *connection)
{
    if (connection->is_local)
        return SOCKET_REVIEW;
    return connection->closed_by & XL_THIS_SIDE ? UNFINISHED : IDLE;
}

XL_INLINE enum xl_flow_watch watch_of(const struct xl_connection *connection)
{
    return connection->is_local ? XL_WATCH_ENDS : XL_WATCH_SENT;
}
