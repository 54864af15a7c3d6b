/* The log of events: a ring that the kernel side and commands both append to. */
#pragma once

#include "xdplimit/base.h"

#define XL_EVENTS          10000
#define XL_EVENT_TEXT_SIZE 120

enum xl_event_kind {
    XL_EVENT_REFUSAL,
    XL_EVENT_OBSERVED,
    XL_EVENT_BAN,
    XL_EVENT_UNBAN,
    XL_EVENT_POLICY,
    XL_EVENT_INTERFACE,
    XL_EVENT_CREDIT,
    XL_EVENT_FLOOD, /* began, or with a duration, ceased */
    XL_EVENT_KINDS,
};

/* Event N stands at N % XL_EVENTS. Its writer clears `serial`, fills it, then sets N + 1. */
struct xl_event {
    __u64 serial;
    __u64 utc_ms;
    __u64 duration_ms;
    struct xl_address address;
    __u8 kind;     /* enum xl_event_kind */
    __u8 key_kind; /* enum xl_key_kind */
    __u8 prefix_length;
    __u8 has_address;
    __u8 is_destination; /* the address is where packets went */
    __u8 reason;         /* enum xl_reason, for a flood with no rule */
    __u8 unused[2];
    char rule[XL_NAME_SIZE];
    char text[XL_EVENT_TEXT_SIZE];
};

_Static_assert(sizeof(struct xl_event) == 200, "events are stored");
