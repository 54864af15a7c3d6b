#include "util/text.h"

#include "e2e/harness/assertions.h"
#include "util/memory.h"

Test(util_text, copies_are_cut_to_fit)
{
    char text[4];

    text_copy(text, sizeof(text), "abcdef");
    ASSERT_TEXT(text, "abc");
    text_copy_printable(text, sizeof(text), "abé");
    ASSERT_TEXT(text, "ab");
    text_copy_printable(text, 1, "a");
    ASSERT_TEXT(text, "");
}

Test(util_text, nothing_can_steer_a_terminal)
{
    static const char *const cases[][2] = {
        {"Zürich 東京", "Zürich 東京"}, {"a\033[0m\n\t\177", "a?[0m???"},
        {"a\xc2\x9bz", "a??z"},      /* the one-character CSI */
        {"a\xe2\x80\x8fz", "a???z"}, /* the right-to-left mark */
        {"a\xff\xc3", "a??"},
    };
    char text[32];

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        text_copy_printable(text, sizeof(text), cases[i][0]);
        ASSERT_TEXT(text, cases[i][1]);
    }
}
