/* Loads each BPF program, and prints its name, the verifier's instructions, and bytes of stack. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernel/load/object.h"
#include "lab/fail.h"
#include "util/memory.h"
#include "xdplimit/control.h"

enum {
    LOG_STATISTICS = 4,   /* the kernel's BPF_LOG_STATS */
    MOST_FUNCTIONS = 256, /* its BPF_MAX_SUBPROGS */
    FRAME_UNIT = 32,      /* Linux 6.1 rounds each frame up to this, an empty one too */
    SOURCES = 1 << 16,
};

struct function {
    size_t start;
    size_t end;
    unsigned frame;
    unsigned deepest; /* its frame, and those of the deepest chain of calls from it */
};

/* The functions are in the order of their code, as the verifier lists them. */
struct layout {
    const struct bpf_insn *code;
    struct function functions[MOST_FUNCTIONS];
    size_t count;
};

/* Where the function starts that an instruction calls or takes as a callback, or 0. */
static size_t callee_of(const struct bpf_insn *code, size_t at)
{
    const bool calls = code[at].code == (BPF_JMP | BPF_CALL) && code[at].src_reg == BPF_PSEUDO_CALL;
    const bool names =
        code[at].code == (BPF_LD | BPF_IMM | BPF_DW) && code[at].src_reg == BPF_PSEUDO_FUNC;

    return calls || names ? at + 1 + (size_t)code[at].imm : 0;
}

static void find_functions(struct layout *layout, size_t length)
{
    for (size_t start = 0, end; start < length; start = end) {
        end = length;
        for (size_t at = 0; at < length; at++)
            if (callee_of(layout->code, at) > start)
                end = MIN(end, callee_of(layout->code, at));
        MUST(layout->count < MOST_FUNCTIONS);
        layout->functions[layout->count++] = (struct function){.start = start, .end = end};
    }
}

/* From the log's line "stack depth 64+0+16". */
static void read_frames(struct layout *layout, char *log)
{
    static const char label[] = "stack depth";
    char *next = strstr(log, label);

    REQUIRE(next, "the verifier's log gives no stack depths:\n%s", log);
    next += strlen(label);
    for (size_t i = 0; i < layout->count; i++) {
        REQUIRE(*next == (i ? '+' : ' '), "too few stack depths in:\n%s", log);

        const unsigned depth = strtoul(next + 1, &next, 10) ?: 1;

        layout->functions[i].frame = roundup(depth, FRAME_UNIT);
    }
    REQUIRE(*next != '+', "too many stack depths in:\n%s", log);
}

static void deepen(const struct layout *layout, struct function *caller)
{
    caller->deepest = MAX(caller->deepest, caller->frame);
    for (size_t at = caller->start; at < caller->end; at++)
        for (size_t i = 1; i < layout->count; i++)
            if (layout->functions[i].start == callee_of(layout->code, at))
                caller->deepest =
                    MAX(caller->deepest, caller->frame + layout->functions[i].deepest);
}

/* BPF has no recursion, so no chain is longer than the list of functions. */
static unsigned deepest_chain(const struct bpf_program *program, char *log)
{
    struct layout layout = {.code = bpf_program__insns(program)};

    find_functions(&layout, bpf_program__insn_cnt(program));
    read_frames(&layout, log);
    for (size_t round = 0; round < layout.count; round++)
        for (size_t i = 0; i < layout.count; i++)
            deepen(&layout, &layout.functions[i]);
    return layout.functions[0].deepest;
}

static void verify(const struct limiter *limiter, enum program which)
{
    static char log[1 << 16];
    const struct xl_setup setup = {.framing = XL_FRAMING_ETHERNET, .is_shared = true};
    CLEANUP(object_close) struct bpf_object *object = NULL;
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);

    MUST(object_open(limiter, which, setup, &object) == RESULT_OK);

    struct bpf_program *program = bpf_object__find_program_by_name(object, program_name(which));

    bpf_program__set_log_level(program, LOG_STATISTICS);
    bpf_program__set_log_buf(program, log, sizeof(log));
    REQUIRE(bpf_object__load(object) == 0, "the kernel refused %s:\n%s", program_name(which), log);
    MUST(bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0);
    printf("%s %u %u\n", program_name(which), info.verified_insns, deepest_chain(program, log));
}

int main(void)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;

    kernel_set_verbose(true);
    MUST(limiter_create_private(SOURCES, &limiter) == RESULT_OK);
    /* As the programs are when attached: a set clock would let the verifier skip code. */
    limiter->probed = false;
    for (enum program program = PROGRAM_XDP; program <= PROGRAM_SURVEY; program++)
        verify(limiter, program);
    return 0;
}
