/* Leaky queues in real time. Only lower bounds on time are asserted, which no load can break. */
#include "client.h"

#include <sys/epoll.h>

LAB_SUITE(queue);

Test(queue, thousands_leave_in_order_and_none_early)
{
    enum {
        CALLERS = 2000,
        TURN_MS = 2
    };
    AUTO_CLOSE const int poller = epoll_create1(EPOLL_CLOEXEC);
    int fds[CALLERS];

    apply("limit api 500/s requests leaky queue 2400\n");

    const struct process serve = start_serve();

    for (unsigned i = 0; i < CALLERS; i++) {
        struct epoll_event event = {EPOLLIN | EPOLLONESHOT, {.u32 = i}};

        fds[i] = dial();
        epoll_ctl(poller, EPOLL_CTL_ADD, fds[i], &event);
    }
    /* Once all are accepted, the daemon reads them in the order in which they are written. */
    AWAIT(metric("xdplimit_http_connections") == CALLERS + 1);

    const long long start_ms = now_ms();

    for (unsigned i = 0; i < CALLERS; i++)
        send_get(fds[i], "/check", i % 2 ? FROM_CLIENT : FROM_CLIENT "Connection: close\r\n");
    for (unsigned i = 0; i < CALLERS; i++) {
        struct epoll_event event = {0};
        const int ready = epoll_wait(poller, &event, 1, patience_ms());
        const long long after_ms = now_ms() - start_ms;

        if (ready != 1 || event.data.u32 != i ||
            after_ms + CLOCK_SLACK_MS < (long long)i * TURN_MS ||
            status_of(read_reply(fds[i])) != 200)
            cr_assert_fail("in turn %u came caller %u, after %lld ms", i, event.data.u32, after_ms);
        close(fds[i]);
    }
    ASSERT_COUNT(metric(WAITING), 0);
    stop(serve);
}

Test(queue, a_repeat_waits_with_its_first_even_if_that_hangs_up)
{
    apply("limit api 1/4s requests leaky queue 1\n");

    const struct process serve = start_server("exec " SERVE " --trust-request-id", SERVE_PORT);
    const long long start_ms = now_ms();
    const int first = dial();
    AUTO_CLOSE const int second = dial();

    ASSERT_COUNT(status_of(get("/check", FROM_CLIENT)), 200);
    send_get(first, "/check", FROM_CLIENT "X-Request-Id: a\r\n");
    AWAIT(metric(WAITING) == 1);
    send_get(second, "/check", FROM_CLIENT "X-Request-Id: a\r\n");
    send_get(second, "/health", "");
    MUST(setsockopt(first, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)) ==
         0);
    close(first);
    ASSERT_COUNT(status_of(get("/check", FROM_CLIENT)), 429);
    ASSERT_COUNT(status_of(get("/check", FROM_OTHER)), 200);
    ASSERT_COUNT(status_of(read_reply(second)), 200);
    cr_assert(now_ms() - start_ms + CLOCK_SLACK_MS >= 4000);
    ASSERT_COUNT(status_of(read_reply(second)), 200);
    ASSERT_COUNT(status_of(get("/check", FROM_CLIENT "X-Request-Id: a\r\n")), 200);
    ASSERT_COUNT(counter("requests.admitted"), 3);
    stop(serve);
}

/* 248 files leave 104 connections, of which 78 may wait. */
Test(queue, refuses_when_files_run_short_and_answers_all_at_the_end)
{
    int fds[78];

    apply("limit api 1/5s requests leaky queue 1\n");

    const struct process serve = start_server("ulimit -n 248; exec " SERVE, SERVE_PORT);

    for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
        fds[i] = dial();
        send_get(fds[i], "/check", text("X-Real-IP: 192.0.2.%zu\r\n", i));
        read_reply(fds[i]);
        send_get(fds[i], "/check", text("X-Real-IP: 192.0.2.%zu\r\n", i));
    }
    AWAIT(metric(WAITING) == ARRAY_SIZE(fds));
    ASSERT_COUNT(status_of(get("/check", FROM_CLIENT)), 200);
    ASSERT_COUNT(status_of(get("/check", FROM_CLIENT)), 429);
    stop(serve);
    for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
        ASSERT_COUNT(status_of(read_reply(fds[i])), 200);
        close(fds[i]);
    }
}
