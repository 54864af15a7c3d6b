/*
 * Whom the daemon believes. A caller names the client that it asks about, and so can spend anyone's
 * quota or get anyone banned. Callers on other hosts are for --listen and the firewall to choose.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "util/error.h"

enum standing {
    CALLER_UNJUDGED,
    CALLER_BELIEVED,
    CALLER_STRANGER,     /* a user of this host that is not believed */
    CALLER_UNIDENTIFIED, /* on this host, but the kernel names no user for it */
};

struct credentials {
    enum standing standing;
    uid_t user; /* of a stranger */
};

struct callers;

/* `names` are those of --caller. */
enum result callers_open(const char *const names[], size_t count, struct callers **callers);
void callers_close(struct callers **callers);

/* Of the other end of a TCP connection. The cost does not grow with the number of sockets. */
struct credentials callers_judge(const struct callers *callers, int fd);

/* Counts and logs a refusal. Returns a line for the caller, to be freed. */
char *callers_refuse(struct callers *callers, struct credentials credentials);

uint64_t callers_refused(const struct callers *callers);
