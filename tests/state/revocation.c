/* A key file that would revoke most of its keys. */
#include "serve/client.h"

LAB_SUITE(revocation);

#define APPLY  "xdplimit apply " POLICY_FILE
#define TIER   "xdplimit tier paid keys /run/keys"
#define ATTACH "xdplimit attach wan --policy " POLICY_FILE

static void export_keys(unsigned count)
{
    run("seq -f sk_live_%%08.0f %u > /run/keys", count);
}

static int status_for(unsigned key)
{
    return status_of(get("/check", text(FROM_CLIENT "X-Api-Key: sk_live_%08u\r\n", key)));
}

static struct process begin(void)
{
    export_keys(10);
    apply("tier paid keys keys\nlimit shut 0/s requests not from @paid\n");
    return start_serve();
}

Test(revocation, of_most_keys_needs_force_or_remove)
{
    static const char *const commands[] = {APPLY, APPLY " --dry-run", TIER, ATTACH};
    const struct process serve = begin();

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        export_keys(0);
        assert_refused(2, "would revoke 10 of its 10 keys", commands[i]);
        export_keys(4);
        assert_refused(2, "would revoke 6 of its 10 keys", commands[i]);
    }
    ASSERT_COUNT(status_for(10), 200);
    for (size_t i = 2; i < ARRAY_SIZE(commands); i++) {
        export_keys(4);
        run("%s --force", commands[i]);
        ASSERT_COUNT(status_for(5), 403);
        export_keys(10);
        run(APPLY);
    }
    export_keys(5);
    ASSERT_CONTAINS(run(APPLY), "0 added, 5 removed");
    export_keys(0);
    run("xdplimit remove tier paid keys /run/keys");
    ASSERT_COUNT(status_for(1), 403);
    stop(serve);
}

Test(revocation, of_most_keys_does_not_happen_on_a_restart)
{
    const struct process serve = begin();

    export_keys(2);
    ASSERT_CONTAINS(run(APPLY " --boot 2>&1"), "kept the entries of /run/keys");
    ASSERT_COUNT(status_for(10), 200);
    stop(serve);
}

Test(revocation, is_not_held_up_by_a_row_with_no_key)
{
    const struct process serve = begin();

    run("sed -i '3s/.*/,Beta/' /run/keys");
    ASSERT_CONTAINS(run(TIER " 2>&1"), "/run/keys:3: skipped this line");
    ASSERT_COUNT(status_for(3), 403);
    ASSERT_COUNT(status_for(4), 200);
    stop(serve);
}
