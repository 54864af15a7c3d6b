/* Slow, oversized and malformed HTTP. */
#include "client.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>

#define CONNECTIONS "xdplimit_http_connections"
#define CHECK       "GET /check HTTP/1.1\r\n" FROM_CLIENT

LAB_SUITE(bad_http);

static bool is_closed(int fd)
{
    struct pollfd hangup = {fd, POLLRDHUP, 0};

    return poll(&hangup, 1, 0) == 1;
}

Test(bad_http, is_refused_and_charges_nothing)
{
    const char *const requests[] = {
        "\x16\x03\x01 not HTTP\r\n\r\n",
        "GET /check\r\n\r\n",
        "GET http://[ HTTP/1.1\r\n\r\n",
        "GET * HTTP/1.1\r\n\r\n",
        "CONNECT lab:1 HTTP/1.1\r\n\r\n",
        "POST /check HTTP/1.1\r\n" FROM_CLIENT "\r\n",
        CHECK "no colon\r\n\r\n",
        CHECK "Content-Length: -1\r\n\r\n",
        CHECK "Content-Length: 99999999999\r\n\r\n",
        CHECK "Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n",
        "GET /check HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n" FROM_CLIENT "A: b\r\n\r\n",
        text(CHECK "Transfer-Encoding: chunked\r\n\r\n%s", repeated("0", 100000)),
        text("GET /check/%s HTTP/1.1\r\n" FROM_CLIENT "\r\n", repeated("a", 100000)),
        text(CHECK "X-Api-Key: %s\r\n\r\n", repeated("a", 100000)),
        text(CHECK "%s\r\n", repeated("a: b\r\n", 20000)),
    };

    apply("limit api 1/h requests\n");

    const struct process serve = start_serve();

    for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
        AUTO_CLOSE const int fd = dial();

        send_text(fd, requests[i]);

        const int status = status_of(read_reply(fd));

        cr_assert(status >= 400 || (!status && is_closed(fd)), "request %zu got %d", i, status);
    }
    ASSERT_COUNT(status_of(get("/check", FROM_CLIENT)), 200);
    AWAIT(metric(CONNECTIONS) == 1);
    stop(serve);
}

Test(bad_http, pipelines_and_old_versions_are_answered)
{
    apply("limit api 2000/h requests\n");

    const struct process serve = start_serve();
    AUTO_CLOSE const int fd = dial();

    MUST(send_text(fd, repeated(CHECK "\r\n", 1000)));
    for (int i = 0; i < 1000; i++)
        if (status_of(read_reply(fd)) != 200)
            cr_assert_fail("reply %d is missing", i);
    MUST(send_text(fd, "GET /check HTTP/1.0\r\nConnection: keep-alive\r\n" FROM_CLIENT "\r\n"));
    ASSERT_CONTAINS(read_reply(fd), "Connection: keep-alive\r\n");
    MUST(send_text(fd, "HEAD /metrics HTTP/1.0\r\n\r\n"));

    const char *head = read_reply(fd);

    ASSERT_CONTAINS(head, " GMT\r\n");
    ASSERT_TEXT(strstr(head, "Connection:"), "Connection: close\r\n\r\n");
    AWAIT(is_closed(fd));
    stop(serve);
}

Test(bad_http, a_request_may_come_in_pieces_of_any_size)
{
    static const char requests[] =
        "GET http://lab/check/a?cost=2 HTTP/1.1\r\nEmpty:\r\nX-Real-IP:  " CLIENT4
        " \r\nX: y\r\n\r\n"
        "POST /check-batch HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
        "8\r\nroute=a&\r\n12\r\naddress=192.0.2.1\n\r\n0\r\n\r\n";

    apply("limit api 99/h requests route a per total\n");

    const struct process serve = start_serve();
    AUTO_CLOSE const int fd = dial();

    MUST(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
    for (int size = 1; size <= 7; size++) {
        for (size_t at = 0; at < strlen(requests); at += size, usleep(300))
            send_text(fd, text("%.*s", size, requests + at));
        ASSERT_COUNT(header_of(read_reply(fd), "RateLimit-Remaining"), 100 - 3 * size);
        ASSERT_CONTAINS(read_reply(fd), text("RateLimit-Remaining: %d\t", 99 - 3 * size));
    }
    MUST(send_text(
        fd, "POST /check-batch HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n"));
    ASSERT_COUNT(status_of(read_reply(fd)), 100);
    MUST(send_text(fd, "\n"));
    ASSERT_COUNT(status_of(read_reply(fd)), 200);
    ASSERT_COUNT(status_of(get("/check", text(FROM_CLIENT "A: %016000d\r\n", 0))), 200);
    ASSERT_COUNT(status_of(get("/check", text(FROM_CLIENT "A: %016400d\r\n", 0))), 400);
    stop(serve);
}

Test(bad_http, a_caller_that_never_reads_is_not_read_either)
{
    const char *batch = repeated("GET /health HTTP/1.1\r\n\r\n", 1000);
    const struct process serve = start_serve();
    struct pollfd room = {dial(), POLLOUT, 0};
    size_t sent = 0;

    /* The kernel's buffers hold a few megabytes. */
    for (ssize_t size = 0; size >= 0 && sent < 64 << 20 && poll(&room, 1, 500) == 1; sent += size) {
        const size_t at = sent % strlen(batch);

        size = send(room.fd, batch + at, strlen(batch) - at, MSG_NOSIGNAL | MSG_DONTWAIT);
    }
    ASSERT_BETWEEN(sent, 1, 32 << 20);
    ASSERT_COUNT(status_of(get("/metrics", "")), 200);
    stop(serve);
    close(room.fd);
}

Test(bad_http, a_slow_reader_gets_every_byte)
{
    apply("limit api 1/h requests\n");

    /* Far less than one page. */
    write_file("/proc/sys/net/ipv4/tcp_wmem", "4096 4096 4096");
    write_file("/proc/sys/net/ipv4/tcp_rmem", "4096 4096 4096");

    const struct process serve = start_serve();
    AUTO_CLOSE const int fd = dial();

    MUST(send_text(fd, repeated("GET /metrics HTTP/1.1\r\n\r\n", 8)));
    for (int i = 0; i < 8; i++) {
        const char *reply = read_reply(fd);

        ASSERT_COUNT(status_of(reply), 200);
        ASSERT_COUNT(strlen(strstr(reply, "\r\n\r\n") + 4), header_of(reply, "Content-Length"));
    }
    stop(serve);
}

Test(bad_http, a_trickle_is_cut_off_and_an_idle_connection_is_kept)
{
    const struct process serve = start_serve();
    AUTO_CLOSE const int idle = dial();
    AUTO_CLOSE const int slow = dial();
    int unfinished[400];

    for (size_t i = 0; i < ARRAY_SIZE(unfinished); i++)
        send_text(unfinished[i] = dial(), CHECK);
    AWAIT(metric(CONNECTIONS) <= 256 + 3);
    send_text(slow, CHECK "X-Slow: ");
    AWAIT(!send_text(slow, "a"));
    AWAIT(metric(CONNECTIONS) == 2);
    send_get(idle, "/metrics", "");
    ASSERT_COUNT(status_of(read_reply(idle)), 200);
    stop(serve);
    for (size_t i = 0; i < ARRAY_SIZE(unfinished); i++)
        close(unfinished[i]);
}

Test(bad_http, more_connections_than_files_shut_nobody_out)
{
    const struct process serve = start_server("ulimit -n 248; exec " SERVE, SERVE_PORT);
    int fds[600];

    /* So that it meets them all at once, and runs out of files. */
    MUST(kill(serve.pid, SIGSTOP) == 0);
    for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
        fds[i] = dial();
    MUST(kill(serve.pid, SIGCONT) == 0);
    ASSERT_COUNT(metric(CONNECTIONS), 104);
    apply("limit api 1/h requests\n");
    AWAIT(status_of(get("/check", FROM_CLIENT)) == 429);
    stop(serve);
    for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
        close(fds[i]);
}
