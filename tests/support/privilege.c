#include "support/privilege.h"

#include <criterion/criterion.h>
#include <linux/capability.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/skip.h"

/* Root in a container may lack these, so the user id alone does not tell. */
static bool is_privileged(void)
{
    const __u32 needed = CAP_TO_MASK(CAP_SYS_ADMIN) | CAP_TO_MASK(CAP_NET_ADMIN);
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    return syscall(SYS_capget, &header, sets) == 0 && (sets[0].effective & needed) == needed;
}

void require_privilege(void)
{
    const char *ci = getenv("CI");

    if (is_privileged())
        return;
    if (ci && strcmp(ci, "true") == 0)
        cr_assert_fail("needs root, and CI may not skip it");
    SKIP("needs root; run it with sudo");
}
