/* A holder's ban beside a shared one on the same source. */
#include "clients.h"

FLEET_SUITE(holds);

Test(holds, stay_on_their_server_and_outlast_a_shared_ban)
{
    fleet_start(2, "limit dns 5/h udp port 53 shared\n");
    on(A, "xdplimit ban " CLIENT4 " forever --holder jail; xdplimit ban " CLIENT4 " 1h --shared");
    await_news();
    ASSERT_BETWEEN(json_integer_at(on(B, "xdplimit bans --json"), "bans.0.seconds_left"), 1, 3600);

    on(B, "xdplimit unban " CLIENT4);
    await_news();
    cr_assert(is_shut_out(A, CLIENT4) && !is_shut_out(B, CLIENT4));

    on(B, "xdplimit ban " CLIENT4 " 1h --shared");
    await_news();
    on(A, "xdplimit unban " CLIENT4 " --holder jail");
    await_news();
    cr_assert(is_shut_out(A, CLIENT4) && is_shut_out(B, CLIENT4));
    fleet_stop();
}
