#include "lab/stage.h"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "lab/clock.h"
#include "lab/fail.h"
#include "lab/sockets.h"
#include "util/memory.h"

struct run {
    struct stage *stage;
    double end;
    pid_t awaited; /* instead of the end */
    unsigned pace;
    unsigned calm_due; /* in parts of `pace` */
    struct stage_count count;
};

/* Nothing reads it: the kernel counts what it takes, and what finds it full. */
static int tap_open(const char *interface, uint8_t traffic_class)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_H | BPF_ABS, ETH_HLEN),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0x4500 | traffic_class, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0x6000 | traffic_class << 4, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, 0),
        BPF_STMT(BPF_RET | BPF_K, 1),
    };
    const struct sock_fprog filter = {ARRAY_SIZE(code), code};
    const struct sockaddr_ll address = {AF_PACKET, htons(ETH_P_ALL),
                                        .sll_ifindex = (int)if_nametoindex(interface)};
    const int fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0), on = 1;

    MUST(setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) == 0);
    MUST(setsockopt(fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, &on, sizeof(on)) == 0);
    MUST(bind(fd, (const struct sockaddr *)&address, sizeof(address)) == 0);
    return fd;
}

/* Since it was last asked. */
static uint64_t tap_count(int fd)
{
    struct tpacket_stats stats;
    socklen_t size = sizeof(stats);

    MUST(getsockopt(fd, SOL_PACKET, PACKET_STATISTICS, &stats, &size) == 0);
    return stats.tp_packets;
}

void stage_open(struct stage *stage, struct sender sender, enum host host, const char *interface)
{
    static const uint16_t ports[] = {MIX_DNS_PORT, MIX_HTTPS_PORT, MIX_GAME_PORT};

    *stage = (struct stage){sender, .mix.dice = {1}, .attacker.mix.dice = {2}};
    for (size_t i = 0; i < ARRAY_SIZE(ports); i++)
        udp_open((struct endpoint){host, "::", ports[i], NULL});
    lab_enter(host);
    stage->taps[0] = tap_open(interface, MIX_CLASS);
    stage->taps[1] = tap_open(interface, ATTACK_CLASS);
    lab_enter(HOST_SERVER);
}

static struct frame next_frame(void *context)
{
    struct run *run = context;

    run->calm_due += run->stage->calm_rate;
    if (run->calm_due < run->pace) {
        run->count.flood.sent++;
        return attacker_next(&run->stage->attacker);
    }
    run->calm_due -= run->pace;
    run->count.calm.sent++;
    return mix_next(&run->stage->mix);
}

static bool goes_on(void *context, uint64_t built __attribute__((unused)))
{
    const struct run *run = context;
    siginfo_t ending = {0};

    if (!run->awaited)
        return clock_seconds() < run->end;
    MUST(waitid(P_PID, run->awaited, &ending, WEXITED | WNOHANG | WNOWAIT) == 0);
    return !ending.si_pid;
}

static struct stage_count perform(struct run run)
{
    struct stage *stage = run.stage;

    run.pace = stage->calm_rate + (stage->attacker.attack ? stage->flood_rate : 0);
    tap_count(stage->taps[0]);
    tap_count(stage->taps[1]);
    flooder_run(&(struct flooder){
        .sender = &stage->sender,
        .batch = MIN(run.pace / 2000 + 1, MOST_BATCH / 2),
        .pace = run.pace,
        .next_frame = next_frame,
        .after_batch = goes_on,
        .context = &run,
    });
    clock_nap_ms(2);
    run.count.calm.got_in = tap_count(stage->taps[0]);
    run.count.flood.got_in = tap_count(stage->taps[1]);
    return run.count;
}

struct stage_count stage_run(struct stage *stage, double seconds)
{
    return perform((struct run){stage, .end = clock_seconds() + seconds});
}

const char *stage_run_during(struct stage *stage, const char *command)
{
    const struct process process = process_start(command, false);

    perform((struct run){stage, .awaited = process.pid});

    const struct outcome outcome = process_finish(process);

    REQUIRE(outcome.status == 0, "'%s' failed: %s", command, outcome.err);
    return outcome.out;
}
