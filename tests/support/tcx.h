/* Programs to put on a hook, and tcx, which Debian 12's tools do not know. */
#pragma once

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/pkt_cls.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "e2e/harness/assertions.h"
#include "util/memory.h"

/* Linux 6.6's BPF_TCX_INGRESS, BPF_TCX_EGRESS and BPF_F_BEFORE. */
#define TCX_INGRESS ((enum bpf_attach_type)46)
#define TCX_EGRESS  ((enum bpf_attach_type)47)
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

/* Its id, or 0. */
static inline uint32_t first_tcx_program_at(const char *interface, enum bpf_attach_type hook)
{
    uint32_t id = 0, count = 1;

    bpf_prog_query((int)if_nametoindex(interface), hook, 0, NULL, &id, &count);
    return id;
}

static inline uint32_t first_tcx_program(const char *interface)
{
    return first_tcx_program_at(interface, TCX_INGRESS);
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
