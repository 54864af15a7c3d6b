/* What each attach mode costs one real TCP transfer into the server. */
#include <math.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "lab/clock.h"
#include "lab/command.h"
#include "lab/fail.h"
#include "lab/sockets.h"
#include "markdown.h"
#include "rig/napi.h"
#include "section.h"
#include "turns.h"
#include "util/memory.h"

/* A chunk is about 90 frames, which fits the ring. */
enum {
    BULK_PORT = 443,
    CHUNK_BYTES = 128 << 10,
    SOCKET_BUFFER = 4 << 20,
    MODES = WITH(NO_LIMITER) | WITH(XDPLIMIT_XDP) | WITH(XDPLIMIT_TC) | WITH(XDPLIMIT_GENERIC),
};

static const struct kind {
    struct label label;
    bool is_download; /* The web example's `rest` rule would stall it if it were not exempt. */
    bool with_conntrack;
    bool is_direct; /* No relay: the sender's merged packets reach the veth, as in a container. */
} kinds[] = {
    {{"download", "Download, under the web example"}, .is_download = true},
    {{"download-conntrack", "The same, with conntrack"},
     .is_download = true,
     .with_conntrack = true},
    {{"upload", "Upload, under a byte rule"}, .is_download = false},
    {{"upload-veth", "Upload, straight into a veth"}, .is_direct = true},
};

struct transfer {
    const struct kind *kind;
    int sender;
    int receiver;
    double seconds;
    uint64_t bytes;
    double receiving_seconds;
};

static double thread_seconds(void)
{
    return clock_read(CLOCK_THREAD_CPUTIME_ID);
}

/*
 * One thread plays both ends, so that the window is open whenever it sends. ACKs leave from the
 * NAPI thread and from recv(), so that is timed too; MSG_TRUNC keeps copying out of its time.
 */
static void *pump(void *argument)
{
    static char chunk[CHUNK_BYTES];
    struct transfer *transfer = argument;
    const double end = clock_seconds() + transfer->seconds;

    transfer->bytes = 0;
    transfer->receiving_seconds = 0;
    while (clock_seconds() < end) {
        send(transfer->sender, chunk, sizeof(chunk), MSG_NOSIGNAL);
        if (!transfer->kind->is_direct)
            napi_drain(0);

        const double start = thread_seconds();

        for (ssize_t size; (size = recv(transfer->receiver, chunk, sizeof(chunk), MSG_TRUNC)) > 0;)
            transfer->bytes += (uint64_t)size;
        transfer->receiving_seconds += thread_seconds() - start;
    }
    return NULL;
}

/* Returns the frames delivered through the relay. */
static uint64_t time_round(struct transfer *transfer, json_t *sample)
{
    uint64_t frames = 0;

    if (transfer->kind->is_direct) {
        pump(transfer);
    } else {
        const uint64_t frames_before = relay_count().delivered, ns_before = napi_run_time();

        pthread_join(napi_start_sender(0, pump, transfer), NULL);

        const double napi_ns = (double)(napi_run_time() - ns_before);

        frames = relay_count().delivered - frames_before;
        if (frames) {
            sample_set(sample, "napi_ns", napi_ns / (double)frames);
            sample_set(sample, "ns",
                       (napi_ns + transfer->receiving_seconds * 1e9) / (double)frames);
        }
    }
    sample_set(sample, "gbit", (double)transfer->bytes * 8 / 1e9 / transfer->seconds);
    sample_set(sample, "did_job", transfer->bytes > 0);
    return frames;
}

/* A congestion control that paces would send from timers, on the receiving thread's time. */
static void tune(int fd)
{
    const int buffer = SOCKET_BUFFER;

    MUST(setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &buffer, sizeof(buffer)) == 0);
    MUST(setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof("reno")) == 0);
}

/* The limiter must have seen the transfer, and dropped none of it. */
static bool passed_all(uint64_t frames)
{
    AUTO_JSON json_t *stats = xdplimit_json("stats");
    json_int_t passed = 0, dropped = 0;

    REQUIRE(json_unpack(stats, "{s:{s:I},s:{s:I}}", "passed", "packets", &passed, "dropped",
                        "packets", &dropped) == 0,
            "'stats --json' lacks its totals");
    return !dropped && passed > 0 && (uint64_t)passed >= frames;
}

static void measure(const struct trial *trial)
{
    const struct kind *kind = &kinds[trial->index];
    AUTO_JSON json_t *warm_up = json_object();
    uint64_t frames = 0;

    if (!kind->is_direct)
        napi_find();

    const struct connection connection =
        kind->is_download ? tcp_connect(ON_SERVER(SERVER4, 0), ON_PEER(CLIENT4, BULK_PORT))
                          : tcp_connect(ON_PEER(CLIENT4, 0), ON_SERVER(SERVER4, BULK_PORT));
    struct transfer transfer = {
        .kind = kind,
        .sender = kind->is_download ? connection.server : connection.client,
        .receiver = kind->is_download ? connection.client : connection.server,
        .seconds = trial->options->seconds,
    };

    tune(transfer.sender);
    tune(transfer.receiver);
    time_round(&transfer, warm_up);
    for (unsigned round = 0; round < trial->options->rounds; round++) {
        if (round)
            turns_yield();
        frames += time_round(&transfer, trial_add_round(trial));
    }
    if (is_xdplimit(trial->contender))
        sample_set(trial->sample, "did_job", passed_all(frames));
    tcp_close(connection);
}

static struct summary figure(const json_t *samples, const struct kind *kind, enum contender mode,
                             const char *field)
{
    return summarize(samples, kind->label.name, contenders[mode].name, field);
}

static double cost_ratio(const json_t *samples, const struct kind *kind, enum contender mode,
                         const char *field)
{
    return figure(samples, kind, mode, field).median /
           figure(samples, kind, NO_LIMITER, field).median;
}

static void report(const json_t *samples)
{
    const struct kind *end = kinds + ARRAY_SIZE(kinds);

    puts("\n## Bulk TCP by attach mode\n\nOne transfer into the server, with both of its ends on "
         "one "
         "CPU. The cost includes the ACKs that the server sends.");
    table_begin("Transfer | Limiter | Receive-side ns a frame | ÷ no limiter | The same, without "
                "`recv()` | Gbit/s",
                2);
    for (const struct kind *kind = kinds; kind < end; kind++)
        for (enum contender mode = 0; mode < CONTENDERS; mode++) {
            if (!figure(samples, kind, mode, "gbit").count)
                continue;
            cell("%s", kind->label.title);
            cell("%s", contenders[mode].title);
            cell_summary(figure(samples, kind, mode, "ns"), 0, true);
            cell_number(cost_ratio(samples, kind, mode, "ns"), 2, "×");
            cell_number(cost_ratio(samples, kind, mode, "napi_ns"), 2, "×");
            cell_summary(figure(samples, kind, mode, "gbit"), 1,
                         did_job(samples, kind->label.name, contenders[mode].name));
            row_end();
        }
    if (!did_job(samples, NULL, NULL))
        puts("\n† The transfer stalled, or the limiter dropped or missed some of it.");
    targets_begin();
    for (const struct kind *kind = kinds; kind < end; kind++)
        for (enum contender mode = XDPLIMIT_XDP; kind->is_download && mode <= XDPLIMIT_TC; mode++)
            target_row(text("%s: %s ÷ no limiter", kind->label.title, contenders[mode].title),
                       (struct target){AT_MOST, 1.25, 2, "×"},
                       fmax(cost_ratio(samples, kind, mode, "ns"),
                            cost_ratio(samples, kind, mode, "napi_ns")),
                       did_job(samples, kind->label.name, contenders[mode].name));
}

static struct scene describe(size_t index)
{
    const struct kind *kind = &kinds[index];

    return (struct scene){
        kind->label.name, MODES | (kind->is_direct ? WITH(XDPLIMIT_AUTO) : 0),
        .setup = {.policy = kind->is_download ? POLICY_WEB : POLICY_BYTES, .family = XL_IPV4}};
}

static void prepare(size_t index)
{
    if (!kinds[index].is_direct)
        relay_open();
    if (kinds[index].with_conntrack)
        run("nft 'table inet firewall { chain in { type filter hook input priority 0; "
            "ct state established accept; }; }'");
}

const struct section bulk_section = {"bulk", ARRAY_SIZE(kinds), describe, prepare, measure, report};
