#include <sys/stat.h>

#include "fixture.h"

POLICY_SUITE(include);

Test(include, files_come_in_order_and_paths_start_at_their_own_folder)
{
    AUTO_POLICY *policy = NULL;

    cr_assert(!mkdir("e[t]c", 0700) && !mkdir("e[t]c/d", 0700));
    put_file("e[t]c/p.conf", "limit web 1/s\nINCLUDE d/*.conf # drop-ins\ninclude none/*\n"
                             "include absent.conf\ntier t file list\n");
    put_file("e[t]c/d/2.conf", "\xef\xbb\xbflimit\tweb 3/s\r\ndeny file list");
    put_file("e[t]c/d/1.conf", "limit web 2/s\nlimit one 1/s from @t\n");
    put_file("e[t]c/d/.hidden.conf", "nonsense");
    put_file("e[t]c/d/list", "192.0.2.1\n");
    put_file("e[t]c/list", "192.0.2.2\n");
    ASSERT_OK(policy_read("e[t]c/p.conf", NULL, &policy));
    ASSERT_CONTAINS(policy_text(policy), "e[t]c/d/list");
    ASSERT_CONTAINS(policy_text(policy), "e[t]c/list");
    ASSERT_CONTAINS(policy_text(policy), "\nlimit web 3/s\nlimit one 1/s from @t\n");
}

static void assert_refused(const char *included, const char *cause)
{
    AUTO_POLICY *policy = NULL;

    put_file("p.conf", "\n\ninclude a.conf\nlimit last 1/s\n");
    put_file("a.conf", included);
    assert_bad_input(policy_read("p.conf", NULL, &policy), cause);
}

Test(include, errors_name_the_included_file_and_line)
{
    assert_refused("\nlimt a 1/s\n", "a.conf:2: unknown statement");
    cr_assert(!strstr(error_message(), "p.conf"));
    assert_refused("\nlimit a 1/s from @none\n", "a.conf:2: rule 'a' names the tier");
    assert_refused("include\n", "a.conf:1: ");
    assert_refused("include b c\n", "include PATTERN");
    assert_refused("include .\n", "which is not a file");
    cr_assert(!symlink("gone", "b.link"));
    assert_refused("include *.link\n", "b.link: No such file");
}

Test(include, cycles_and_depth_are_refused)
{
    char name[16], line[32];

    cr_assert(!symlink("p.conf", "alias"));
    assert_refused("include a.*\n", "a.conf would include itself");
    assert_refused("include alias\n", "alias would include itself");
    for (int depth = 2; depth <= POLICY_MAX_DEPTH + 1; depth++) {
        snprintf(name, sizeof(name), "%d", depth);
        snprintf(line, sizeof(line), "include %d\n", depth + 1);
        put_file(name, line);
    }
    assert_refused("include 2\n", "8:1: cannot include");
    ASSERT_CONTAINS(error_message(), "only 8 deep");
}

Test(include, an_include_that_gives_nothing_is_blank)
{
    AUTO_POLICY *policy = NULL;

    put_file("p.conf", "include conf.d/*\n");
    ASSERT_OK(policy_read("p.conf", NULL, &policy));
    cr_assert(policy->is_blank);
}
