/* Addresses, prefixes and ranges of both families, and their text. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "util/error.h"
#include "xdplimit/base.h"

enum {
    PREFIX_TEXT_SIZE = 52,
    RANGE_TEXT_SIZE = 96,
    SOURCE_LENGTH_IPV4 = 32,
    SOURCE_LENGTH_IPV6 = 64,
};

/* No bit past `length` is set. */
struct prefix {
    struct xl_address address;
    enum xl_family family;
    uint8_t length;
};

/* Inclusive. The 96 bits below an IPv4 address are 0 in `first` and 1 in `last`. */
struct range {
    struct xl_address first;
    struct xl_address last;
    enum xl_family family;
};

/* Grown with APPEND. */
struct ranges {
    struct range *items;
    size_t count;
};

/* 32 or 128. */
uint8_t family_bits(enum xl_family family);

/* `bytes` is an in_addr or an in6_addr. */
struct prefix prefix_from_bytes(enum xl_family family, const void *bytes);

/* ADDRESS or ADDRESS/LENGTH. A bare address has full length; ::ffff:A.B.C.D is IPv4. */
enum result prefix_parse(const char *text, struct prefix *prefix);

/* The prefix of `length` bits around this one, or this one if it is no longer than that. */
struct prefix prefix_widen(struct prefix prefix, uint8_t length);

/* The bits that a key of `length` takes. All neighbours share one /64, so there it takes all. */
uint8_t key_length_in(enum xl_scope scope, uint8_t length);

/* What a key of `length` bits counts this prefix under. */
struct prefix prefix_key(struct prefix prefix, uint8_t length);

struct range prefix_range(struct prefix prefix);

/* Leaves out a full length. Returns `text`. */
const char *prefix_format(struct prefix prefix, char text[PREFIX_TEXT_SIZE]);

/* An address, a prefix or FIRST-LAST. */
enum result range_parse(const char *text, struct range *range);

/* As a prefix where it is one. Returns `text`. */
const char *range_format(struct range range, char text[RANGE_TEXT_SIZE]);

bool range_overlaps(struct range a, struct range b);
bool range_contains(struct range outer, struct range inner);

/* Sorts by family, first and last, and takes out repeats. Overlaps stay. */
void ranges_sort(struct ranges *ranges);
bool ranges_equal(const struct ranges *a, const struct ranges *b);
bool ranges_overlap(const struct ranges *ranges, struct range range);
void ranges_free(struct ranges *ranges);

/* Where `range` stands in sorted `ranges`, or NULL. */
struct range *ranges_find(const struct ranges *ranges, struct range range);

/* With the sign of strcmp(). */
int address_compare(struct xl_address a, struct xl_address b);
int prefix_order(struct prefix a, struct prefix b);

/* Wraps around after the last. */
struct xl_address address_after(struct xl_address address);

/* The order of ranges_sort(), with the sign of strcmp(). */
int range_compare(const struct range *a, const struct range *b);

/* The inverse of prefix_from_bytes(). An IPv4 address is the first four bytes. */
void address_to_bytes(struct xl_address address, uint8_t bytes[16]);

/* Whether `text` was meant as an address, a prefix or a range, be it valid or not. */
bool resembles_address(const char *text);
