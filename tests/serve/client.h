/* Running the daemon in the lab, and talking to it. Tests run from the top of the source tree. */
#pragma once

#include <sys/socket.h>

#include "e2e/harness.h"

#define SERVE       "xdplimit serve --state-dir /run/state"
#define SERVE_PORT  9464
#define FROM_CLIENT "X-Real-IP: " CLIENT4 "\r\n"
#define FROM_OTHER  "X-Real-IP: " OTHER4 "\r\n"
#define WAITING     "xdplimit_requests_waiting"

/* Two kernel ticks at the slowest rate. */
#define CLOCK_SLACK_MS 21

/* Fails the test unless the condition comes to hold. */
#define AWAIT(condition)                                                                           \
    for (const long long give_up_ms = now_ms() + 3LL * patience_ms(); !(condition); usleep(20000)) \
        if (now_ms() > give_up_ms)                                                                 \
    cr_assert_fail("never came true: %s", #condition)

long long now_ms(void);

/* Returns once the command listens on this port of 127.0.0.1. */
struct process start_server(const char *command, uint16_t port);
struct process start_serve(void);

/* By SIGTERM, after which it must end with 0. */
struct outcome stop(struct process process);

/* A blocking socket to the daemon. */
int dial(void);

/* Whether it all went. */
bool send_text(int fd, const char *bytes);
void send_get(int fd, const char *target, const char *headers);

/* One whole reply, or "" if the connection was closed. */
const char *read_reply(int fd);

/* Each on a connection of its own. */
const char *get(const char *target, const char *headers);
const char *post(const char *target, const char *headers);

/* `part`, so many times over. */
const char *repeated(const char *part, size_t times);

int status_of(const char *reply);

/* -1 if it is missing. */
long long header_of(const char *reply, const char *name);

/* The value of a series, written as /metrics has it. */
long long metric(const char *series);
