/* Other people's programs on the lab's interfaces, and a kernel with no tcx. */
#pragma once

#include <pthread.h>

#include "harness.h"
#include "support/tcx.h"

#define FOREIGN "/sys/fs/bpf/foreign"

static inline void pin_foreign_program(enum bpf_prog_type type, int verdict)
{
    AUTO_CLOSE const int fd = load_foreign_program(type, verdict);

    MUST(fd >= 0 && bpf_obj_pin(fd, FOREIGN) == 0);
}

static inline void add_foreign_filter(const char *place)
{
    run("tc qdisc replace dev wan clsact; tc filter add dev wan ingress %s bpf da pinned " FOREIGN,
        place);
}

/* Puts a program that accepts every packet before all others at TC, as this kernel allows. */
static inline void shadow_wan(void)
{
    pin_foreign_program(BPF_PROG_TYPE_SCHED_CLS, TC_ACT_OK);

    AUTO_CLOSE const int fd = bpf_obj_get(FOREIGN);

    if (bpf_prog_attach(fd, (int)if_nametoindex("wan"), TCX_INGRESS, TCX_FIRST) == 0)
        return;
    MUST(errno == EINVAL);
    add_foreign_filter("pref 1");
}

static inline void *finish_without_tcx(void *argument)
{
    struct outcome *outcome = argument;

    hide_tcx();
    *outcome = attempt("%s", outcome->command);
    return NULL;
}

static inline struct outcome attempt_without_tcx(const char *command)
{
    struct outcome outcome = {.command = command};
    pthread_t thread;

    MUST(pthread_create(&thread, NULL, finish_without_tcx, &outcome) == 0);
    MUST(pthread_join(thread, NULL) == 0);
    return outcome;
}
