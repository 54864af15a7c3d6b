#include "kernel/attach/hooks.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/if_link.h>
#include <string.h>
#include <xdp/libxdp.h>

#include "util/memory.h"

static enum xdp_attach_mode libxdp_mode(enum attach_mode mode)
{
    return mode == MODE_NATIVE ? XDP_MODE_NATIVE : XDP_MODE_SKB;
}

static enum result xdp_refusal(int error)
{
    switch (error) {
    case EOPNOTSUPP:
        return FAIL("its driver does not support XDP as it is set up");
    case EBUSY:
    case EEXIST:
        return FAIL("another XDP program holds it");
    case EACCES:
        return FAIL("the kernel's verifier refused the program, as --verbose shows");
    case EINVAL:
    case ERANGE:
    case ENOSPC:
        return FAIL("its driver refused XDP (%s), often for a large MTU or too few free queues",
                    strerror(error));
    default:
        return FAIL("%s", strerror(error));
    }
}

enum result hook_attach(uint32_t ifindex, const struct interface_program *program)
{
    if (!program->xdp)
        return tc_attach((struct tc_hook){ifindex, TC_INGRESS}, program->fd);

    const int error =
        -xdp_program__attach(program->xdp, (int)ifindex, libxdp_mode(program->first_need.mode), 0);

    if (error)
        return xdp_refusal(error);
    program_report(xdp_program__fd(program->xdp));
    return RESULT_OK;
}

/* Only if the old program is still the one there. An `fd` of -1 detaches it. */
static int swap_xdp(uint32_t ifindex, const struct attachment *old, int fd)
{
    AUTO_CLOSE const int old_fd = bpf_prog_get_fd_by_id(old->program_id);
    LIBBPF_OPTS(bpf_xdp_attach_opts, options, .old_prog_fd = old_fd);

    if (old_fd < 0)
        return errno;
    return -bpf_xdp_attach((int)ifindex, fd, xdp_mode_flags(old->mode) | XDP_FLAGS_REPLACE,
                           &options);
}

static struct tc_hook tc_hook_of(uint32_t ifindex, const struct attachment *attachment)
{
    return (struct tc_hook){ifindex, attachment->is_egress ? TC_EGRESS : TC_INGRESS};
}

enum result hook_replace(uint32_t ifindex, const struct attachment *old, int fd)
{
    if (old->mode == MODE_TC)
        return tc_replace(tc_hook_of(ifindex, old), &old->tc, fd);

    const int error = swap_xdp(ifindex, old, fd);

    return error ? FAIL("%s", strerror(error)) : RESULT_OK;
}

static int leave_dispatcher(uint32_t ifindex, const struct attachment *attachment)
{
    struct xdp_program *program = xdp_program__from_id(attachment->program_id);
    int error = (int)-libxdp_get_error(program);

    if (!error) {
        error = -xdp_program__detach(program, (int)ifindex, libxdp_mode(attachment->mode), 0);
        xdp_program__close(program);
    }
    return error;
}

static enum result take_off(uint32_t ifindex, const struct attachment *attachment)
{
    if (attachment->mode == MODE_TC)
        return tc_detach(tc_hook_of(ifindex, attachment), &attachment->tc);

    const int error = attachment->dispatched ? leave_dispatcher(ifindex, attachment)
                                             : swap_xdp(ifindex, attachment, -1);

    return error ? FAIL("%s", strerror(error)) : RESULT_OK;
}

enum result hook_detach(uint32_t ifindex, const struct attachment *attachment)
{
    char name[IF_NAMESIZE];

    if (take_off(ifindex, attachment) == RESULT_OK)
        return RESULT_OK;
    TRY(interface_name(ifindex, name));

    /* An interface that is gone took its programs with it. */
    if (!*name)
        return RESULT_OK;
    return FAIL("cannot detach from %s: %s; try again with --verbose", name, error_message());
}
