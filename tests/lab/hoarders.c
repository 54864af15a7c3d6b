#include "lab/hoarders.h"

#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lab/clock.h"
#include "lab/fail.h"
#include "lab/sockets.h"
#include "util/memory.h"

enum {
    MOST_SECONDS = 120,
    DIALS_IN_A_TURN = 200,
    TURN_MS = 20,
};

static int dial(struct hoarders hoarders, unsigned index)
{
    const unsigned source = index % hoarders.sources;
    AUTO_FREE char *address =
        format_text("100.%u.%u.1", hoarders.network + source / 256, source % 256);

    return tcp_dial(ON_PEER(address, 0), ON_SERVER(SERVER4, 80));
}

/* Once it is connected. A full nginx would close a connection that has sent nothing. */
static void try_asking(struct hoarders hoarders, struct pollfd *socket)
{
    static const char request[] = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";

    if (send(socket->fd, request, sizeof(request) - (hoarders.finishes ? 1 : 3), MSG_NOSIGNAL) > 0)
        socket->events = POLLRDHUP;
}

static void hoard(struct hoarders hoarders)
{
    const unsigned count = hoarders.sources * hoarders.each;
    AUTO_FREE struct pollfd *sockets = allocate(count, sizeof(*sockets));
    AUTO_FREE double *due = allocate(count, sizeof(*due));

    for (unsigned i = 0; i < count; i++)
        sockets[i].fd = -1;
    for (const double end = clock_seconds() + MOST_SECONDS; clock_seconds() < end;) {
        const double now = clock_seconds();

        for (unsigned i = 0, dials = 0; i < count; i++) {
            struct pollfd *socket = &sockets[i];

            if (socket->revents == POLLOUT) {
                try_asking(hoarders, socket);
            } else if (socket->revents) {
                close_descriptor(&socket->fd);
                due[i] = hoarders.returns ? now + 1 : INFINITY;
            } else if (socket->fd < 0 && due[i] <= now && dials++ < DIALS_IN_A_TURN) {
                *socket = (struct pollfd){.fd = dial(hoarders, i), .events = POLLOUT};
                try_asking(hoarders, socket);
            }
        }
        clock_nap_ms(TURN_MS);
        poll(sockets, count, 0);
    }
}

pid_t hoarders_start(struct hoarders hoarders)
{
    const pid_t pid = fork();
    struct rlimit files;

    MUST(pid >= 0);
    if (pid)
        return pid;
    MUST(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getrlimit(RLIMIT_NOFILE, &files) == 0);
    files.rlim_cur = files.rlim_max;
    MUST(setrlimit(RLIMIT_NOFILE, &files) == 0);
    hoard(hoarders);
    _exit(0);
}

void hoarders_stop(pid_t pid)
{
    MUST(kill(pid, SIGKILL) == 0 && waitpid(pid, NULL, 0) == pid);
}
