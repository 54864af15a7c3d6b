#include "turns.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lab/fail.h"
#include "util/memory.h"

enum signal {
    GO,
    WAITING,
    FINISHED,
};

static int own_channel;

static void tell(int channel, enum signal signal)
{
    MUST(send(channel, &(char){(char)signal}, 1, MSG_NOSIGNAL) == 1);
}

static enum signal await(int channel, const char *name)
{
    unsigned char signal;

    REQUIRE(read(channel, &signal, 1) == 1, "%s failed", name);
    return signal;
}

struct player turns_fork(const char *name)
{
    int ends[2];

    MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);

    const pid_t pid = fork();

    MUST(pid >= 0);
    close(ends[pid ? 1 : 0]);
    if (!pid) {
        MUST(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
        own_channel = ends[1];
    }
    return (struct player){pid, ends[0], name};
}

void turns_yield(void)
{
    tell(own_channel, WAITING);
    await(own_channel, "the benchmark");
}

void turns_finish(void)
{
    tell(own_channel, FINISHED);
    await(own_channel, "the benchmark");
}

_Noreturn void turns_leave(const json_t *result)
{
    MUST(json_dumpfd(result, own_channel, JSON_ENCODE_ANY) == 0);
    _exit(0);
}

static json_t *collect(const struct player *player)
{
    json_t *result = json_loadfd(player->channel, JSON_DECODE_ANY, NULL);
    int status;

    MUST(waitpid(player->pid, &status, 0) == player->pid);
    REQUIRE(result && status == 0, "%s failed", player->name);
    close(player->channel);
    return result;
}

json_t *turns_run(const struct player *players, size_t count)
{
    AUTO_FREE bool *is_waiting = allocate(count, sizeof(*is_waiting));
    json_t *results = json_array();
    size_t left = 0;

    for (size_t i = 0; i < count; i++) {
        is_waiting[i] = await(players[i].channel, players[i].name) == WAITING;
        left += is_waiting[i];
    }
    for (size_t i = 0; left; i = (i + 1) % count) {
        if (!is_waiting[i])
            continue;
        tell(players[i].channel, GO);
        is_waiting[i] = await(players[i].channel, players[i].name) == WAITING;
        left -= !is_waiting[i];
    }
    for (size_t i = 0; i < count; i++)
        tell(players[i].channel, GO);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(results, collect(&players[i]));
    return results;
}
