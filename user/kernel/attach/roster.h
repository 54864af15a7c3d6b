/*
 * The names and patterns of the interfaces that are to be limited in the current network
 * namespace, whether they exist or not. An interface that is attached needs no entry: it gets one
 * when it vanishes.
 */
#pragma once

#include <stdio.h>

#include "kernel/attach/links.h"

struct roster_entry {
    char name[IF_NAMESIZE];
    uint8_t mode;     /* enum attach_mode */
    bool is_excluded; /* it was detached, though a pattern matches it */
};

_Static_assert(sizeof(struct roster_entry) == 18, "rosters are stored");

struct roster {
    struct roster_entry *items;
    size_t count;
};

enum result roster_read(const struct limiter *limiter, struct roster *roster);
void roster_free(struct roster *roster);

/* Needs the lock. */
enum result roster_write(const struct limiter *limiter, const struct roster *roster);

bool is_pattern(const char *name);
bool pattern_matches(const char *pattern, const char *name);

/* The entry that is spelt so, or NULL. */
struct roster_entry *roster_find(const struct roster *roster, const char *name);

/* The first pattern that matches, or NULL. */
const struct roster_entry *roster_pattern_for(const struct roster *roster, const char *name);

/* The name or pattern by which such an interface would be attached, or NULL. */
const struct roster_entry *roster_entry_for(const struct roster *roster, const char *name);

/* Whether an interface of this name would be attached in this mode. */
bool roster_covers(const struct roster *roster, const char *name, enum attach_mode mode);

struct roster_entry *roster_put(struct roster *roster, const char *name, enum attach_mode mode);

/* Returns whether it was there. */
bool roster_drop(struct roster *roster, const char *name);

/* Takes an interface off under each of its names, and keeps patterns from it. */
enum result roster_release(struct roster *roster, const char *name);

/* A line for each change to a pattern or an absent interface. The others show as they attach. */
void roster_print_difference(const struct roster *before, const struct roster *after, FILE *out);

/* The interfaces that a roster names, and then those that only its patterns match. */
struct wanted_interfaces {
    struct wanted_interface {
        char name[IF_NAMESIZE]; /* its main one, if it exists */
        uint32_t ifindex;       /* 0 if it does not */
        const struct roster_entry *entry;
    } * items;
    size_t count;
};

enum result roster_resolve(const struct roster *roster, struct wanted_interfaces *wanted);
void wanted_interfaces_free(struct wanted_interfaces *wanted);

/* The link of the current namespace that has this interface, or had it under its name; or NULL. */
const struct link_status *link_of_wanted(const struct link_status *links, size_t count,
                                         const struct wanted_interface *wanted);

/* Appends those that are wanted and have no link, as NO_LINK, vanished if they do not exist. */
enum result links_add_awaited(const struct limiter *limiter, struct link_status *links, size_t room,
                              size_t *count);

/* Needs the lock. Frees the places of vanished interfaces, and keeps their names in the roster. */
enum result links_reclaim(struct limiter *limiter);
