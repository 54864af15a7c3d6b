/* All that an end-to-end test needs. lab/lab.h draws the network. */
#pragma once

#include "harness/assertions.h"
#include "harness/command.h"
#include "harness/flood.h"
#include "harness/forgery.h"
#include "harness/interrupt.h"
#include "harness/json.h"
#include "harness/lab.h"
#include "harness/limiter.h"
#include "harness/machine.h"
#include "harness/network.h"
#include "harness/traffic.h"
#include "util/memory.h"

#define LAB_SUITE(suite) TestSuite(suite, .init = lab_open)

/* Defines NAME_native and NAME_tc from one body, which sees `mode`. */
#define TEST_ON_BOTH_HOOKS(suite, name)                                                            \
    static void suite##_##name(const char *mode);                                                  \
    Test(suite, name##_native)                                                                     \
    {                                                                                              \
        suite##_##name("native");                                                                  \
    }                                                                                              \
    Test(suite, name##_tc)                                                                         \
    {                                                                                              \
        suite##_##name("tc");                                                                      \
    }                                                                                              \
    static void suite##_##name(const char *mode)
