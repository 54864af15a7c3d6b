/* Allocation that ends the program when memory runs out, and release at the end of a scope. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/error.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE         CLEANUP(free_pointer)
#define AUTO_CLOSE        CLEANUP(close_descriptor)
#define AUTO_FCLOSE       CLEANUP(close_stream)

/* For what a library has allocated. */
void *allocated(void *memory) __attribute__((returns_nonnull));

/* Zeroed. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));

/* Returns `items` with room for item number `count`. The capacity is implied by the count. */
void *grow(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

char *format_text(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

/* Appends to an array that only APPEND has allocated. */
#define APPEND(items, count, item)                                                                 \
    do {                                                                                           \
        (items) = grow((items), (count), sizeof(*(items)));                                        \
        (items)[(count)++] = (item);                                                               \
    } while (0)

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

static inline void close_descriptor(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

static inline void close_stream(FILE **stream)
{
    if (*stream)
        fclose(*stream);
}

/* For sorting the greatest first, with the sign of strcmp(). */
static inline int descending(uint64_t a, uint64_t b)
{
    return (a < b) - (a > b);
}

/* open_memstream() that, like allocate(), ends the program when memory runs out. */
FILE *memory_stream(char **text, size_t *size);
