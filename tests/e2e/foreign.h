/* Other people's programs on the lab's interfaces, and a kernel with no tcx. */
#pragma once

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/pkt_cls.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "harness.h"

#define FOREIGN "/sys/fs/bpf/foreign"

/* Linux 6.6's BPF_TCX_INGRESS and BPF_F_BEFORE. */
#define TCX_INGRESS ((enum bpf_attach_type)46)
#define TCX_FIRST   8U

/* It gives every packet one verdict. */
static inline int load_foreign_program(enum bpf_prog_type type, int verdict)
{
    const struct bpf_insn code[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0, .imm = verdict},
        {.code = BPF_JMP | BPF_EXIT},
    };

    return bpf_prog_load(type, "foreign", "GPL", code, ARRAY_SIZE(code), NULL);
}

static inline void pin_foreign_program(enum bpf_prog_type type, int verdict)
{
    AUTO_CLOSE const int fd = load_foreign_program(type, verdict);

    MUST(fd >= 0 && bpf_obj_pin(fd, FOREIGN) == 0);
}

/* Its id, or 0. */
static inline uint32_t first_tcx_program(const char *interface)
{
    uint32_t id = 0, count = 1;

    bpf_prog_query((int)if_nametoindex(interface), TCX_INGRESS, 0, NULL, &id, &count);
    return id;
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

/* From now on, this thread and its children get Linux 6.1's answer when they ask about tcx. */
static inline void hide_tcx(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_bpf, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, BPF_PROG_QUERY, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog filter = {ARRAY_SIZE(code), code};

    MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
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
