/* Shell commands on the server, with the program under test on the PATH as `xdplimit`.
 * A sanitizer's report from any of them is a failure. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "util/error.h"

#define LAB_PATH "/run/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* The texts last until the process ends. */
struct outcome {
    const char *command;
    int status; /* 128 + N after signal N */
    const char *out;
    const char *err;
};

struct process {
    const char *command;
    pid_t pid;
    int out;
    int err;
};

struct outcome attempt(const char *format, ...) PRINTF_LIKE(1);

/* Must succeed. Returns the standard output. */
const char *run(const char *format, ...) PRINTF_LIKE(1);

/* A traced process stops at its first exec. */
struct process process_start(const char *command, bool traced);
struct outcome process_finish(struct process process);
struct outcome process_outcome(struct process process, int wait_status);

/* Formats a text that lasts until the process ends. */
const char *text(const char *format, ...) PRINTF_LIKE(1);

void write_file(const char *path, const char *content);
