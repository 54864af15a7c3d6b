/* Statements other than `limit`, in files and typed, and taking them back. */
#include <sys/stat.h>

#include "fixture.h"

POLICY_SUITE(statements);

Test(statements, one_spelling)
{
    static const struct text_case cases[] = {
        {"allow ::1, 192.0.2.1,192.0.2.1/32 # office\nALLOW 10.0.0.0/8",
         "allow 10.0.0.0/8 192.0.2.1 ::1"},
        {"tier b ::1\ndeny ::1\ntier @a ::1\nallow ::1",
         "allow ::1\ndeny ::1\ntier a ::1\ntier b ::1"},
        {"guard Control OFF\nguard fragments 10k/s\nguard newcomers 20000/s",
         "guard control off\nguard newcomers 20k/s"},
        {"interface eth0 tc\ninterface eth1 Generic\ninterface eth0 auto",
         "interface eth0\ninterface eth1 generic"},
        {"allow ::1\nsources 5\nSources 1.5M", "sources 1500000\nallow ::1"},
        {"limit a 1/s\nlimit b 2/s\nlimit a 3/s tcp\nobserve",
         "observe\nlimit a 3/s tcp\nlimit b 2/s"},
        {"deny\u00a0::1", "deny ::1"},
        {"tier x keys k.txt file l.txt ::1", "tier x ::1\ntier x file l.txt\ntier x keys k.txt"},
        {"deny file './a \"b\" #1,2.txt'", "deny file \"a \\\"b\\\" #1,2.txt\""},
        {"deny file l.txt\ndeny file .//l.txt", "deny file l.txt"},
        {"tier x keys k.txt\nlimit a 1/s requests from @x", NULL},
    };

    put_file("k.txt", "sk_live_0001\n");
    put_file("l.txt", "192.0.2.1\n");
    put_file("a \"b\" #1,2.txt", "192.0.2.1\n");
    ASSERT_PRINTED(cases);
}

Test(statements, errors_name_the_line_and_the_remedy)
{
    static const struct text_case cases[] = {
        {"# note\r\n\r\nlimti a 1/s", "p.conf:3: unknown statement 'limti'; did you mean 'limit'?"},
        {"block ::1", "use limit, allow, deny, tier, guard, nat64, defend, notify, sampling, "
                      "interface, sources, observe or include"},
        {"allow", "nothing follows 'allow'"},
        {"deny drop.txt", "or 'file PATH'"},
        {"deny file", "the path of a list"},
        {"deny file \"\"", "the path is empty"},
        {"deny file \"a b", "never closed"},
        {"deny file \"a\"b", "quote the whole word"},
        {"deny file a\033b", "control character"},
        {"deny file none.txt", "cannot open the list none.txt: No such file"},
        {"\ndeny file bad.txt", "p.conf:2: bad.txt:2: 'oops' is not an IP address"},
        {"deny keys k.txt", "'deny' takes only addresses"},
        {"tier x", "nothing follows 'x'"},
        {"tier 192.0.2.1 192.0.2.2", "the tier has no name"},
        {"tier x keys", "a file of API keys"},
        {"tier x keys none.txt", "cannot open the key file none.txt"},
        {"limit a 1/s from @x\nallow ::1", "p.conf:1: rule 'a' names the tier 'x', which does not"},
        {"tier paid keys k.txt\nlimit a 1/s requests from @Paid", "did you mean '@paid'?"},
        {"tier x keys k.txt\nlimit a 1/s not from @x",
         "p.conf:2: rule 'a' names the tier 'x', which has only API keys"},
        {"guard fragment 1/s", "did you mean 'fragments'"},
        {"guard control", "or 'off'"},
        {"guard control 1MB/s", "cannot count bytes"},
        {"guard newcomers 0/s", "no new source"},
        {"guard control 1/s tcp", "unexpected 'tcp'"},
        {"interface eth0 eth1", "unknown mode 'eth1'"},
        {"interface a234567890123456", "cannot name an interface"},
        {"sources 0", "from 1 to 16777216"},
        {"sources 17M", "from 1 to 16777216"},
        {"sources 1M pairs", "unexpected 'pairs'"},
        {"observe all", "unexpected 'all'"},
        {"\033[2J", "'?[2J'"},
    };

    put_file("k.txt", "sk_live_0001\n");
    put_file("bad.txt", "192.0.2.1\noops\n");
    ASSERT_BAD_POLICIES(cases);
}

Test(statements, files_read_alike_however_saved)
{
    for (unsigned form = 0; form < SAVED_FORMS; form++) {
        AUTO_POLICY *policy = NULL;

        put_saved_form("p.conf", "# Zürich\n\tallow\t::1\nlimit a 1/s # why\nlimit b 2/s", form);
        ASSERT_OK(policy_read("p.conf", NULL, &policy));
        ASSERT_TEXT(policy_text(policy), "allow ::1\nlimit a 1/s\nlimit b 2/s\n");
    }
}

Test(statements, unreadable_files)
{
    AUTO_POLICY *policy = NULL;

    assert_bad_input(policy_read("none.conf", NULL, &policy), "cannot open the policy none.conf");
    assert_bad_input(policy_read(".", NULL, &policy), "Is a directory");
    put_bytes("binary", "allow ::1\n\0\n", 12);
    assert_bad_input(policy_read("binary", NULL, &policy), "binary:2: this is not text");
    cr_assert(!policy);
}

Test(statements, paths_start_at_the_policy_file)
{
    AUTO_POLICY *policy = NULL;

    MUST(mkdir("etc", 0700) == 0);
    put_file("etc/p.conf", "deny file l.txt\ntier x keys ../k.txt\n");
    put_file("etc/l.txt", "192.0.2.1\n");
    put_file("k.txt", "sk_live_0001\n");
    ASSERT_OK(policy_read("etc/p.conf", NULL, &policy));
    ASSERT_TEXT(policy_text(policy), "deny file etc/l.txt\ntier x keys k.txt\n");
}

Test(statements, an_argument_holds_many_words_or_one_path)
{
    AUTO_POLICY *policy = policy_new();

    put_file("my #1.txt", "198.51.100.1\n");
    ASSERT_OK(statement_apply(policy, NULL, 3, (char *[]){"deny", "file", "my #1.txt"}));
    ASSERT_OK(statement_apply(policy, NULL, 4, (char *[]){"tier", "x", "keys", "my #1.txt"}));
    ASSERT_OK(statement_apply(policy, NULL, 3, (char *[]){"tier", "keys", "::1 ::2"}));
    ASSERT_OK(statement_apply(policy, NULL, 5,
                              (char *[]){"limit", "a", "route", "file", "1/s requests"}));
    ASSERT_TEXT(policy_text(policy), "deny file \"my #1.txt\"\ntier keys ::1 ::2\ntier x keys \"my "
                                     "#1.txt\"\nlimit a 1/s requests route file\n");
}

Test(statements, an_argument_keeps_its_hash)
{
    AUTO_POLICY *policy = policy_new();

    must_type(policy, "limit a 1/s on eth#0");
    ASSERT_OK(statement_apply(policy, NULL, 2, (char *[]){"limit", "b 1/s on 'a#b' # why"}));
    ASSERT_TEXT(policy_text(policy), "limit a 1/s on \"eth#0\"\nlimit b 1/s on \"a#b\"\n");
    assert_bad_input(try_typed(policy, NULL, "limit c 1/s requests route a#b"),
                     "'a#b' cannot name");
    assert_bad_input(try_typed(policy, NULL, "limit c 1/s port 80 #443"), "'#443'");
}

Test(statements, a_typed_rule_that_loses_its_match_is_warned_of)
{
    CLEANUP(policy_free) struct policy *policy = policy_new();

    ASSERT_OK(try_typed(policy, NULL, "limit web 50/s tcp port 80"));
    ASSERT_OK(try_typed(policy, NULL, "limit web 9/s"));
    ASSERT_OK(try_typed(policy, NULL, "limit web 9/s tcp port 443"));
    cr_assert_str_eq(take_warnings(), "");
    ASSERT_OK(try_typed(policy, NULL, "limit web 5/s bucket burst 9"));
    ASSERT_CONTAINS(take_warnings(), "to keep its match, add 'tcp port 443'");
}

Test(statements, a_typed_rate_alone_changes_only_the_rate)
{
    AUTO_POLICY *policy =
        policy_of("limit web 50/s connections port 80 ban 1h\nlimit b 5/s bucket\n"
                  "limit c 1MB/s udp burst 2MB\nlimit d 1/s udp\nlimit e 1/s udp\nlimit e 2/s\n"
                  "limit q 10/s requests leaky queue 50");

    must_type(policy, "limit web 20/min");
    must_type(policy, "limit b 9/s");
    must_type(policy, "limit c 3MB/s");
    must_type(policy, "limit d 2/s packets");
    assert_bad_input(try_typed(policy, NULL, "limit c 100/s"), "has another unit");
    assert_bad_input(try_typed(policy, NULL, "limit q 1/s"), "would hold a request");
    ASSERT_TEXT(policy_text(policy),
                "limit web 20/min connections tcp port 80 ban 1h\nlimit b 9/s bucket\n"
                "limit c 3MB/s udp bucket burst 2MB\nlimit d 2/s\nlimit e 2/s\n"
                "limit q 10/s requests leaky queue 50\n");
}

Test(statements, some_are_only_for_files)
{
    AUTO_POLICY *policy = policy_new();

    assert_bad_input(try_typed(policy, NULL, "observe"), "unknown statement");
    assert_bad_input(try_typed(policy, NULL, "interface eth0"), "unknown statement");
    assert_bad_input(try_typed(policy, NULL, "sources 1M"), "unknown statement");
}

Test(statements, repeating_a_file_replaces_its_entries)
{
    put_file("l.txt", "192.0.2.1\n192.0.2.2\n");
    put_file("k.txt", "sk_live_0001\nsk_live_0002\nsk_live_0003 Old\n");

    AUTO_POLICY *before = policy_of("deny ::1 file l.txt\ntier x keys k.txt");
    AUTO_POLICY *after = policy_of("deny ::1 file l.txt\ntier x keys k.txt");

    ASSERT_TEXT(difference_text(before, after), "");
    put_file("l.txt", "192.0.2.2\n192.0.2.3\n192.0.2.4\n");
    put_file("k.txt", "sk_live_0003 New\nsk_live_0004\n");
    must_type(after, "deny file l.txt");
    must_type(after, "tier x keys k.txt");
    ASSERT_TEXT(difference_text(before, after), "~ deny file l.txt: 2 added, 1 removed\n~ tier x "
                                                "keys k.txt: 1 added, 2 removed, 1 relabelled\n");
}

Test(statements, difference)
{
    put_file("k.txt", "sk_live_0001\n");

    AUTO_POLICY *before = policy_of("interface eth0\nallow ::1 ::2\ntier x keys k.txt\nlimit gone "
                                    "1/s\nlimit a 1/s\nlimit b 1/s\n");
    AUTO_POLICY *after = policy_of("observe\nallow ::2 ::3\ntier y keys k.txt\nlimit b 1/s\nlimit "
                                   "a 1/s shared\nlimit new 1/s\nguard control off\n");

    ASSERT_TEXT(difference_text(before, after), "+ observe\n"
                                                "- allow ::1\n"
                                                "- tier x keys k.txt\n"
                                                "+ allow ::3\n"
                                                "+ tier y keys k.txt\n"
                                                "- limit gone 1/s\n"
                                                "- limit a 1/s\n"
                                                "+ limit a 1/s shared\n"
                                                "+ limit new 1/s\n"
                                                "~ the rules are in another order\n"
                                                "- guard control 1000/s\n"
                                                "+ guard control off\n");
}

static const char removable[] = "allow 10.0.0.0/8 10.0.0.1 ::1\n"
                                "deny file l.txt\n"
                                "tier x ::1\n"
                                "tier y ::1\n"
                                "tier z ::1\n"
                                "tier x keys k.txt\n"
                                "tier y keys k.txt\n"
                                "tier z keys k.txt\n"
                                "limit a 1/s from @y\n"
                                "limit b 1/s requests from @z\n";

static struct policy *removable_policy(void)
{
    put_file("l.txt", "192.0.2.0/24\n");
    put_file("k.txt", "sk_live_0001\n");

    struct policy *policy = policy_of(removable);

    MUST(unlink("l.txt") == 0 && unlink("k.txt") == 0);
    return policy;
}

Test(statements, remove)
{
    static const struct text_case cases[] = {
        {"remove limit a", "- limit a 1/s from @y\n"},
        {"remove allow ::1,10.0.0.0/8", "- allow 10.0.0.0/8 ::1\n"},
        {"remove deny file ./l.txt", "- deny file l.txt\n"},
        {"remove tier @x", "- tier x ::1\n- tier x keys k.txt\n"},
        {"remove tier y keys k.txt", "- tier y keys k.txt\n"},
        {"remove tier z ::1", "- tier z ::1\n"},
        {"remove limit none", ""},
        {"remove deny ::1", ""},
        {"remove allow file l.txt", ""},
        {"remove tier none", ""},
        {"remove tier x keys none.txt", ""},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_POLICY *before = removable_policy();
        AUTO_POLICY *after = removable_policy();

        must_type(after, cases[i].input);
        ASSERT_TEXT(difference_text(before, after), cases[i].expected);
    }
    ASSERT_TEXT(take_warnings(), "");
}

Test(statements, refused_removals)
{
    static const struct text_case cases[] = {
        {"remove", "add limit, allow, deny, tier or nat64"},
        {"remove guard control", "unknown thing to remove"},
        {"remove limit a b", "unexpected 'b'"},
        {"remove allow", "the entries to remove"},
        {"remove allow 10.0.0.2", "covered by the entry 10.0.0.0/8"},
        {"remove deny 192.0.2.0/24", "of the file l.txt"},
        {"remove tier y", "nothing for rule 'a' to match"},
        {"remove tier y ::1", "nothing for rule 'a' to match"},
        {"remove tier z", "nothing for rule 'b' to match"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_POLICY *policy = removable_policy();

        assert_bad_input(try_typed(policy, NULL, cases[i].input), cases[i].expected);
    }
}

Test(statements, removal_warns_of_what_stays)
{
    AUTO_POLICY *policy = removable_policy();

    must_type(policy, "remove allow 10.0.0.1");
    ASSERT_CONTAINS(take_warnings(), "10.0.0.1 is still covered by the entry 10.0.0.0/8");
    must_type(policy, "remove deny 192.0.0.0/16");
    ASSERT_CONTAINS(take_warnings(), "overlaps the entry 192.0.2.0/24");
}
