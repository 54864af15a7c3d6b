#include "rig/services.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lab/clock.h"
#include "lab/fail.h"
#include "lab/sockets.h"
#include "util/memory.h"

#define BYTES(literal)                                                                             \
    {                                                                                              \
        (void *)(literal), sizeof(literal) - 1                                                     \
    }

/* RFC 1035: the address of example.org, in 29 bytes. */
#define QUERY "\0\1\0\0\0\1\0\0\0\0\0\0\7example\3org\0\0\1\0\1"

enum {
    START_SECONDS = 10
};

const struct service services[SERVICES] = {
    [SERVICE_WEB] = {POLICY_WEB, 80, .tcp_request = BYTES("GET / HTTP/1.1\r\nHost: a\r\n\r\n")},
    [SERVICE_DNS] = {POLICY_DNS, 53, BYTES("\0\35" QUERY), BYTES(QUERY)},
    [SERVICE_GAME] = {POLICY_GAME, 27015, .udp_request = BYTES("a player's move, in 32 bytes ...")},
};

static pid_t server;

static pid_t start_nginx(void)
{
    write_file("/run/nginx.conf",
               "daemon off; pid /run/nginx.pid; worker_rlimit_nofile 8192;\n"
               "events { worker_connections 4096; }\n"
               "http { access_log off; server { listen 80 backlog=4096; return 200 ok; } }\n");
    return process_start("exec nginx -e stderr -c /run/nginx.conf", false).pid;
}

/* Without its own rate limit, which would hide the contenders'. */
static pid_t start_nsd(void)
{
    write_file("/run/example.zone", "example.org. 60 SOA ns.example.org. . 1 60 60 60 60\n"
                                    "example.org. 60 A " SERVER4 "\n");
    write_file("/run/nsd.conf",
               "server:\n ip-address: " SERVER4 "\n username: \"\"\n database: \"\"\n"
               " pidfile: \"\"\n zonelistfile: /run/zones\n xfrdfile: \"\"\n xfrdir: /run\n"
               " rrl-ratelimit: 0\n tcp-count: 1000\n"
               "remote-control:\n control-enable: no\n"
               "zone:\n name: example.org\n zonefile: /run/example.zone\n");
    return process_start("exec nsd -d -c /run/nsd.conf", false).pid;
}

static pid_t start_echo(void)
{
    const pid_t pid = fork();

    MUST(pid >= 0);
    if (pid)
        return pid;
    MUST(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);

    const int fd = udp_open(ON_SERVER(SERVER4, services[SERVICE_GAME].port));

    for (;;) {
        struct sockaddr_storage sender;
        socklen_t length = sizeof(sender);
        char bytes[BUFSIZ];
        const ssize_t size = recvfrom(fd, bytes, sizeof(bytes), 0, (void *)&sender, &length);

        if (size < 0)
            poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
        else
            sendto(fd, bytes, (size_t)size, 0, (void *)&sender, length);
    }
}

/* NSD binds its sockets well before it reads them. */
static void await_answer(const struct service *service)
{
    AUTO_CLOSE const int fd = udp_connect(ON_SERVER(SERVER4, 0), ON_SERVER(SERVER4, service->port));

    send(fd, service->udp_request.iov_base, service->udp_request.iov_len, 0);
    REQUIRE(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, START_SECONDS * 1000) == 1,
            "port %u does not answer", service->port);
}

void service_start(enum service_id service)
{
    static pid_t (*const starters[SERVICES])(void) = {start_nginx, start_nsd, start_echo};
    const double deadline = clock_seconds() + START_SECONDS;

    server = starters[service]();
    while (!*run("ss -Hltun sport = %u", services[service].port)) {
        REQUIRE(clock_seconds() < deadline, "nothing listens on port %u; run 'tools/setup bench'",
                services[service].port);
        clock_nap_ms(10);
    }
    if (services[service].udp_request.iov_len)
        await_answer(&services[service]);
}

void service_stop(void)
{
    MUST(kill(server, SIGKILL) == 0 && waitpid(server, NULL, 0) == server);
}
