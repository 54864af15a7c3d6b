/* The walk from nothing to an invoice in docs/api-limits.md, run as it is written. */
#include "serve/plans.h"
#include "system.h"

TestSuite(walkthrough, .init = system_with_package);

#define SECTION                                                                                    \
    "sed -n '/^## From nothing to an invoice/,/^## Tiers/p' "                                      \
    "/usr/share/doc/xdplimit/docs/api-limits.md"

/* What depends on the day. */
#define UNDATED                                                                                    \
    "tr -d '\\r' | sed -E 's/20[0-9]{2}-[-0-9T:Z]+/DATE/g; "                                       \
    "s/(w=|t=|After: |seconds.: )[0-9]+/\\1N/g'"

/* Where the reader would wait, the script does. */
static const char script_of_section[] =
    "/^To go live/ { print \"kill $!; wait\" }\n"
    "/^A few seconds/ { print \"until xdplimit usage | grep -q 1,200; do sleep 0.2; done\" }\n"
    "/^Make your own/ { print \"until curl -s 127.0.0.1:9464/health; do sleep 0.1; done\" }\n"
    "/^```/ { kind = substr($0, 4); next }\n"
    "kind == \"sh\" { print }\n"
    "kind == \"console\" && sub(/^\\$ /, \"\") { print; next }\n"
    "kind == \"console\" && NF && $0 != \"...\" { print > \"/run/promised\" }\n";

Test(walkthrough, ends_in_an_invoice_and_a_plan_that_outlasts_the_boot)
{
    avoid_midnight();
    write_file("/run/extract.awk", script_of_section);
    run(SECTION " | mawk -f extract.awk | sed '/systemctl/d; s/^sudo //' > walk.sh");

    const char *output = run("bash -e walk.sh | " UNDATED);
    AUTO_FREE char *promised = format_text("%s", run("cat promised | " UNDATED));
    size_t lines = 0;

    for (char *rest = promised; *rest; lines++) {
        const char *line = strsep(&rest, "\n");

        ASSERT_CONTAINS(output, line);
        output = strstr(output, line);
    }
    ASSERT_BETWEEN(lines, 10, 30);
    run("rm customers.txt api.conf; xdplimit unload; %s", unit_command("xdplimit", "ExecStart"));
    ASSERT_CONTAINS(run("(%s) & curl -s --retry 30 --retry-connrefused -H 'X-Real-IP: 192.0.2.7'"
                        " -H 'X-Api-Key: sk_live_3f9a1c77e0b2d604' 127.0.0.1:9464/quota",
                        unit_command("xdplimit-serve", "ExecStart")),
                    "\"limit\": 1500, \"remaining\": 300,");
}
