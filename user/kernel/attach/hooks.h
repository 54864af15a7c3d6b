/* Putting one program on an interface's XDP or TC hook, and taking it off. Others' programs stay.
 */
#pragma once

#include "kernel/attach/attachments.h"
#include "kernel/load/programs.h"

/* An error gives the cause alone: the caller knows the interface and the remedy. */
enum result hook_attach(uint32_t ifindex, const struct interface_program *program);

/* In one step. Not for a program behind the dispatcher, which has no such call. */
enum result hook_replace(uint32_t ifindex, const struct attachment *old, int fd);

enum result hook_detach(uint32_t ifindex, const struct attachment *attachment);
