#include "machine.h"

#include <criterion/criterion.h>

#include "support/skip.h"

void require_feature(bool present, const char *feature)
{
    if (present)
        return;
    cr_assert(!is_emulated(), "the VM should have %s", feature);
    SKIP("this machine lacks %s; tools/vm-test runs it", feature);
}
