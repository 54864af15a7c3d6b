/* The past releases that tests/state/build-release made. */
#pragma once

#include "e2e/harness.h"
#include "support/skip.h"

/* The path of its program, beside which its package lies. Skips the test if there is none. */
static inline const char *release(const char *version)
{
    const char *folder = getenv("RELEASES");

    cr_assert(folder, "run this test through make, which builds the past releases");

    const char *program = text("%s/%s/xdplimit", folder, version);

    if (access(program, X_OK) != 0)
        SKIP("release %s cannot be built, as this copy of the source has no git history", version);
    return program;
}
