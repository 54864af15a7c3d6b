/* The comma-separated lists that follow the match words of a rule. Each ends up normalised. */
#pragma once

#include "policy/model/policy.h"
#include "policy/text/words.h"

enum result protocols_parse(struct words *words, bool protocols[PROTOCOL_COUNT]);
enum result protocols_negate(bool protocols[PROTOCOL_COUNT]);
enum result addresses_parse(struct words *words, struct address_match *match);

/* What a list of numbers is of. */
struct number_kind {
    const char *name;
    const char *plural;
    const char *example;
    uint16_t most;
    bool has_open_end; /* "513-" */
};

extern const struct number_kind port_numbers, length_numbers, ttl_numbers;

enum result numbers_parse(struct words *words, const struct number_kind *kind,
                          struct number_match *match);

/* Sorts the ranges, of which there must be one, and joins those that touch. */
void numbers_settle(struct number_match *match);

bool numbers_take(const struct number_match *match, uint32_t number);

/* Whether it says anything at all. */
bool addresses_given(const struct address_match *match);
bool addresses_name_tier(const struct address_match *match, const char *tier);
enum result addresses_add_range(struct address_match *match, struct range range);
enum result addresses_add_tier(struct address_match *match, const char *text);

/* How many protocols are set. */
size_t protocols_count(const bool protocols[PROTOCOL_COUNT]);

/* The lists of names that match requests: routes and methods. */

enum result routes_parse(struct words *words, struct name_match *match);
enum result methods_parse(struct words *words, struct name_match *match);

/* `name` is in the list's own case, or "" for a request that has none. */
bool names_take(const struct name_match *match, const char *name);

/* Whether some request could match both. */
bool names_meet(const struct name_match *a, const struct name_match *b);

void names_print(const char *keyword, const struct name_match *match, FILE *out);
