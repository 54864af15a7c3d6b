/*
 * The comment on a packet in a capture of samples, such as "dropped by rule dns (limit); 1 in 64".
 * It tells what the frames alone cannot: how many packets each stands for, and which are replies.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "xdplimit/samples.h"

struct sample_remark {
    uint32_t weight; /* 0 for a packet with no such comment */
    uint8_t marks;   /* enum xl_sample_mark: those of what passed for a reason */
};

/* The caller frees it. */
char *remark_write(const struct xl_sample *sample, const struct xl_policy *compiled,
                   uint64_t weight);

/* The text need not end in a NUL. */
struct sample_remark remark_read(const void *text, size_t size);

/* Whether the rule has refused the packet, or has let it pass. */
bool sample_is_of_rule(const struct xl_sample *sample, const struct xl_policy *compiled,
                       const struct xl_rule *rule);
