#include "forged.h"

struct prefix new_source(void)
{
    static uint32_t used;

    used++;
    return nth_source(used % 2, used);
}

unsigned flood(struct rig *rig, unsigned duration_ms, unsigned sources_a_ms)
{
    unsigned passed = 0;

    for (unsigned ms = 0; ms < duration_ms; ms++) {
        wait_ms(rig, 1);
        for (unsigned i = 0; i < sources_a_ms; i++)
            passed += send_frame(rig, UDP(new_source(), 53)) == PASSED;
    }
    return passed;
}

void exhaust_guard(struct rig *rig)
{
    for (uint32_t sent = 0; send_frame(rig, UDP(new_source(), 53)) != NEWCOMERS_GUARD; sent++)
        if (sent > rig->limiter->control->geometry.sources)
            cr_assert_fail("on %s, the guard refuses nobody", rig->hook);
}
