#include "util/error.h"

#include <errno.h>

#include "e2e/harness/assertions.h"

Test(util_error, a_message_gathers_context)
{
    errno = ENOENT;
    ASSERT_COUNT(FAIL("cannot open: %m"), 1);
    ASSERT_COUNT(BAD_INPUT("%s; check '%s'", error_message(), "50%s\n"), 2);
    error_prefix("%s:%d: ", "file", 7);
    ASSERT_TEXT(error_message(), "file:7: cannot open: No such file or directory; check '50%s?'");
}

Test(util_error, a_long_message_is_cut_at_its_end)
{
    static char long_text[10000];

    memset(long_text, 'x', sizeof(long_text) - 1);
    error_set("%s", long_text);
    error_prefix("file: ");
    ASSERT_COUNT(strlen(error_message()), 2047);
    cr_assert(strncmp(error_message(), "file: xx", 8) == 0);
}
