/* The program that learns flows comes and goes with the one that limits. */
#include "foreign.h"
#include "harness.h"

LAB_SUITE(egress);

static void assert_sees_egress(bool sees)
{
    ASSERT_CONTAINS(run("xdplimit status --json | tr -d ' '"),
                    sees ? "\"sees_egress\":true" : "\"sees_egress\":false");
    ASSERT_COUNT(strstr(attempt("xdplimit status").out, "blind to replies") == NULL, sees);
    ASSERT_COUNT(udp_query(ON_SERVER(SERVER4, 0), ON_PEER(CLIENT4, 53), false, 100), sees);
}

static void remove_egress_program(void)
{
    const uint32_t id = first_tcx_program_at("wan", TCX_EGRESS);
    AUTO_CLOSE const int fd = bpf_prog_get_fd_by_id(id);

    if (id)
        MUST(bpf_prog_detach2(fd, (int)if_nametoindex("wan"), TCX_EGRESS) == 0);
    else
        run("tc filter delete dev wan egress");
}

TEST_ON_BOTH_HOOKS(egress, leaves_with_the_limiter)
{
    static const char *const ways[] = {"xdplimit detach wan", "xdplimit detach --all",
                                       "xdplimit unload", "rm -r " PIN_DIR "; xdplimit unload"};

    for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
        run("xdplimit attach wan --mode %s", mode);
        cr_assert(has_egress_program("wan"));
        run("%s", ways[i]);
        cr_assert(!has_egress_program("wan"), "after `%s`", ways[i]);
    }
}

Test(egress, outlasts_a_change_of_mode_and_an_upgrade)
{
    static const char *const changes[] = {"attach wan --mode native", "attach wan --mode generic",
                                          "upgrade"};

    attach_with("tc", "limit all 0/s\n");
    for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
        run("xdplimit %s", changes[i]);
        assert_sees_egress(true);
    }
    remove_egress_program();
    cr_assert(!has_egress_program("wan"), "there were two");
}

/* A flow that was opened meanwhile is found too. */
TEST_ON_BOTH_HOOKS(egress, is_missed_and_put_back)
{
    attach_with(mode, "limit all 0/s\n");
    assert_sees_egress(true);
    remove_egress_program();
    assert_sees_egress(false);

    const struct endpoint near = ON_SERVER(SERVER4, 50000), far = ON_PEER(CLIENT4, 4500);
    AUTO_CLOSE const int asking = udp_connect(near, far);
    AUTO_CLOSE const int answering = udp_connect(far, near);

    udp_send(asking, 32);
    ASSERT_LACKS(run("xdplimit attach wan"), "unchanged");
    assert_sees_egress(true);
    ASSERT_COUNT(count_delivered(answering, asking, 5, 32), 5);
}
