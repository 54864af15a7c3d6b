/* The man pages and the completion, held against the program's own --help. */
#include "system.h"

TestSuite(help, .init = system_with_package);

#define COMMANDS "$(xdplimit --help | sed -nE 's/^  ([a-z0-9]+)  .*/\\1/p')"

static void render(const char *page, int section)
{
    run("mkdir /etc/groff; touch /etc/groff/man.local");

    const struct outcome outcome = attempt(
        "zcat /usr/share/man/man%2$d/%1$s.%2$d.gz | groff -man -Tascii -ww -P-cbou -rLL=300n"
        " > /run/%1$s.txt",
        page, section);

    ASSERT_TEXT(outcome.err, "");
}

/* As bash splits it; the last word is the one being completed. */
static const char *complete(const char *words)
{
    return run(
        "bash -c '. /usr/share/bash-completion/completions/xdplimit;"
        "COMP_WORDS=(xdplimit \"$@\"); COMP_CWORD=$#; _xdplimit; echo -n \"${COMPREPLY[*]}\"'"
        " bash %s",
        words);
}

Test(help, the_man_page_has_each_command_with_its_options)
{
    render("xdplimit", 8);
    ASSERT_BETWEEN(strtol(run("echo %s | wc -w", COMMANDS), NULL, 10), 25, 99);
    ASSERT_TEXT(
        run("options() { grep -oE -- '--[a-z][a-z-]+' | sort -u; };"
            "declared() { xdplimit $1 --help | grep -oE '^  (-., |    )--[a-z-]+' | options; };"
            "common=$(declared);"
            "for option in $common; do grep -qe $option xdplimit.txt || echo $option; done;"
            "for command in %s; do"
            " sed -n '/^COMMANDS/,/^EXIT/p' xdplimit.txt | grep -E \"^ {7}$command( |$)\""
            "  > line || echo no $command;"
            " options < line > documented;"
            " declared $command | grep -vxFe \"$common\" | diff - documented || echo $command;"
            "done",
            COMMANDS),
        "");
}

Test(help, the_policy_page_and_the_completion_have_each_word)
{
    render("xdplimit.conf", 5);
    write_file("/run/offered",
               text("%s %s %s", complete("limit a 1/s ''"), complete("limit a 1/s per ''"),
                    complete("limit a 1/s leaky ''")));
    run("xdplimit limit --help | sed -n '/^  unit/,/^  reach/p' | cut -c 14- |"
        " grep -oE '\\b[a-z]+\\b' > words; grep -qx strict words");
    ASSERT_TEXT(run("for word in $(cat words); do grep -Lw $word xdplimit.conf.txt offered |"
                    " sed \"s/$/ lacks $word/\"; done"),
                "");
    run("sed -n '/^EXAMPLE/,/^SEE/{/^ /p}' xdplimit.conf.txt > example; grep -q limit example;"
        "xdplimit check example");
}

Test(help, completion)
{
    static const char *const cases[][2] = {
        {"un", "unload unban"},
        {"help st", "status stats"},
        {"--pin-dir /x att", "attach"},
        {"attach w", "wan"},
        {"attach --mode tc w", "wan"},
        {"attach wan --mo", "--mode"},
        {"attach wan --mode n", "native"},
        {"attach wan --mode =", "auto native generic tc"},
        {"attach wan --mode = g", "generic"},
        {"attach wan --limit ''", ""},
        {"usage --s", "--since --state-dir"},
        {"apply --dry-run /etc/xdplimit/p", SAVED_POLICY},
        {"res", "resize restore"},
        {"backup /etc/xdplimit/p", SAVED_POLICY},
        {"restore --once /etc/xdplimit/p", SAVED_POLICY},
        {"deny file /etc/xdplimit/p", SAVED_POLICY},
        {"limit web 5/s con", "connections"},
        {"limit web 5/s on w", "wan"},
        {"limit web 5/s per t", "total"},
        {"limit web 5/s port ''", ""},
        {"remove ''", "limit allow deny tier nat64"},
        {"na", "nat64"},
        {"deny file l ''", "column where"},
        {"deny file l column ''", ""},
        {"tier t keys k column 2 l", "label"},
        {"tier t keys k s", "shortest"},
        {"remove limit ''", "svc"},
        {"unban --holder j", "jail"},
        {"guard n", "newcomers"},
        {"ban 2001 : db8 :: 1 f", "forever"},
    };

    write_file(SAVED_POLICY, POLICY);
    run("xdplimit apply " SAVED_POLICY "; xdplimit ban " CLIENT4 " 1h --holder jail");
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        ASSERT_TEXT(text("%s: %s", cases[i][0], complete(cases[i][0])),
                    text("%s: %s", cases[i][0], cases[i][1]));
}
