/* Waiting for a daemon to get somewhere. */
#pragma once

/* Repeats the shell command until it succeeds. Only a failing test waits the minute out. */
void await_success(const char *command);
