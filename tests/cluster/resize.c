/* A server whose table is replaced stays the same member of the fleet. */
#include <signal.h>

#include "clients.h"

FLEET_SUITE(resize);

Test(resize, tells_the_others_once_of_what_was_spent_and_banned_before)
{
    fleet_start(2, "limit dns 10/h udp port 53 shared\n"
                   "limit trap 0/h udp port 23 ban 1h all shared\n");
    ASSERT_COUNT(arrivals(A, CLIENT4, 53, 2) + arrivals(B, CLIENT4, 53, 1), 3);
    await_news();
    on(A, "xdplimit resize 5k");
    await_news();

    daemon_stop(A, SIGTERM);
    ASSERT_COUNT(arrivals(A, CLIENT4, 53, 3) + arrivals(A, OTHER4, 23, 1), 3);
    on(A, "xdplimit resize 6k");
    daemon_start(A, REDIS_URL);
    await_connected(A, true);
    await_news();
    cr_assert(is_shut_out(B, OTHER4));
    ASSERT_COUNT(arrivals(B, CLIENT4, 53, 2), 2);
    await_news();
    ASSERT_COUNT(arrivals(A, CLIENT4, 53, 10), 2);
    fleet_stop();
}
