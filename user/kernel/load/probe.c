#include "kernel/load/probe.h"

#include <bpf/bpf.h>
#include <linux/pkt_cls.h>

#include "util/memory.h"
#include "util/text.h"

enum {
    PROBE_INSTANCE = 1
};

void probe_name_link(const struct limiter *limiter, uint32_t link, const char *name)
{
    text_copy(limiter->control->links[link].name, XL_IFNAME_SIZE, name);
}

void probe_set_time(const struct limiter *limiter, uint64_t now_ms)
{
    limiter->control->probe.now_ms = now_ms;
}

enum result probe_open(struct limiter *limiter, struct probe_options options, struct probe *probe)
{
    const struct xl_setup setup = {
        .served = {{options.station, .instance = PROBE_INSTANCE, .link = options.link}},
        .framing = options.no_ethernet ? XL_FRAMING_NONE : XL_FRAMING_ETHERNET,
    };

    *probe = (struct probe){limiter, options.program, -1};
    limiter->control->duties[options.link].owner = PROBE_INSTANCE;
    return program_load(limiter, options.program, setup, &probe->fd);
}

void probe_close(struct probe *probe)
{
    if (probe->limiter)
        close_descriptor(&probe->fd);
    *probe = (struct probe){0};
}

static enum probe_action action_of(enum program program, int verdict)
{
    if (verdict == (program == PROGRAM_XDP ? XDP_PASS : TC_ACT_UNSPEC))
        return PROBE_PASS;
    return verdict == (program == PROGRAM_XDP ? XDP_TX : TC_ACT_REDIRECT) ? PROBE_SEND_BACK
                                                                          : PROBE_DROP;
}

enum result probe_run(const struct probe *probe, const struct probe_frame *frame,
                      struct probe_result *result)
{
    struct xl_probe *shared = &probe->limiter->control->probe;
    const struct __sk_buff skb = {.ingress_ifindex = frame->is_forwarded,
                                  .gso_size = frame->gso_size,
                                  .gso_segs = frame->gso_segments};
    const bool has_skb = frame->gso_size || frame->is_forwarded;
    LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame->bytes, .data_size_in = frame->size,
                .data_out = frame->answer, .data_size_out = frame->answer ? frame->size : 0,
                .ctx_in = has_skb ? &skb : NULL, .ctx_size_in = has_skb ? sizeof(skb) : 0);

    *shared = (struct xl_probe){.now_ms = frame->now_ms,
                                .frame_length = frame->wire_size,
                                .is_reply = frame->is_reply,
                                .answers = frame->answers,
                                .is_connected = frame->is_connected,
                                .describes = frame->describes};
    if (bpf_prog_test_run_opts(probe->fd, &run))
        return FAIL("the kernel would not run the program on a frame of %u bytes: %m", frame->size);
    *result = (struct probe_result){action_of(probe->program, (int)run.retval), run.data_size_out,
                                    *shared};
    return RESULT_OK;
}
