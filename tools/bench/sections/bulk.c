/* What each attach mode costs one TCP transfer into the server, in frames of 1500 bytes. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/socket.h>

#include "lab/clock.h"
#include "lab/frame.h"
#include "lab/napi.h"
#include "lab/sandbox.h"
#include "markdown.h"
#include "section.h"

/* A chunk is about 90 frames, which fits the ring. */
enum {
    BULK_PORT = 443,
    CHUNK_BYTES = 128 << 10,
    SOCKET_BUFFER = 4 << 20,
    CONNECT_SECONDS = 3
};

enum {
    UPLOAD,
    DOWNLOAD,
    DIRECTIONS
};
enum {
    NO_LIMITER,
    MODES = 4
};

static const struct label directions[DIRECTIONS] = {
    [UPLOAD] = {"upload", "Upload, under a byte rule"},
    [DOWNLOAD] = {"download", "Download, exempt as replies"},
};

/* The download's rule would stall it at once if replies were not exempt. */
static const char *const rules[DIRECTIONS] = {
    [UPLOAD] = "1000000mbit/s tcp",
    [DOWNLOAD] = "10/s tcp",
};

static const struct label modes[MODES] = {
    {"none", "No limiter"},
    {"native", "`native`"},
    {"generic", "`generic`"},
    {"tc", "`tc`"},
};

struct transfer {
    int sender_fd;
    int receiver_fd;
    const struct napi_thread *receiver;
    double seconds;
    uint64_t received;
};

/* One thread plays both ends, so that the window is open whenever it sends. */
static void *pump(void *argument)
{
    static char chunk[CHUNK_BYTES];
    struct transfer *transfer = argument;
    const double end = clock_seconds() + transfer->seconds;

    transfer->received = 0;
    while (clock_seconds() < end) {
        ssize_t size;

        send(transfer->sender_fd, chunk, sizeof(chunk), MSG_DONTWAIT | MSG_NOSIGNAL);
        napi_drain(transfer->receiver);
        while ((size = recv(transfer->receiver_fd, chunk, sizeof(chunk), MSG_DONTWAIT)) > 0)
            transfer->received += (uint64_t)size;
    }
    return NULL;
}

static enum result run_pump(struct transfer *transfer, double seconds)
{
    pthread_t thread;

    transfer->seconds = seconds;
    TRY(napi_start_sender(transfer->receiver, pump, transfer, &thread));
    pthread_join(thread, NULL);
    return RESULT_OK;
}

/* A congestion control that paces would send from timers, on the receiving thread's time. */
static enum result tune(int fd)
{
    const struct timeval patience = {.tv_sec = CONNECT_SECONDS};
    const int buffer = SOCKET_BUFFER;

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &buffer, sizeof(buffer)) ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) ||
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof("reno")))
        return FAIL("cannot set up a TCP socket: %m");
    return RESULT_OK;
}

static enum result join(int listener, const char *host, int caller, int *accepted)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(BULK_PORT)};

    inet_pton(AF_INET, host, &address.sin_addr);
    TRY(tune(listener));
    TRY(tune(caller));
    if (bind(listener, (const struct sockaddr *)&address, sizeof(address)) || listen(listener, 1) ||
        connect(caller, (const struct sockaddr *)&address, sizeof(address)))
        return FAIL("cannot connect to %s: %m", host);
    *accepted = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    return *accepted < 0 ? FAIL("cannot accept on %s: %m", host) : RESULT_OK;
}

static enum result time_transfer(const struct trial *trial, const struct napi *napi,
                                 struct transfer *transfer)
{
    struct wire_count wire_before;
    struct wire_count wire_after;
    uint64_t ns_before = 0;
    uint64_t ns_after = 0;

    TRY(run_pump(transfer, trial->options->seconds / 2));
    TRY(lab_count_wire(trial->lab, &wire_before));
    TRY(napi_run_time(napi, &ns_before));
    TRY(run_pump(transfer, trial->options->seconds));
    TRY(napi_run_time(napi, &ns_after));
    TRY(lab_count_wire(trial->lab, &wire_after));

    const double frames = (double)(wire_after.delivered - wire_before.delivered);
    const double bytes = (double)transfer->received;
    sample_set(trial->sample, "frames", frames);
    sample_set(trial->sample, "ns", (double)(ns_after - ns_before) / frames);
    sample_set(trial->sample, "gbit", bytes * 8 / 1e9 / transfer->seconds);
    return RESULT_OK;
}

static enum result run_transfer(const struct trial *trial)
{
    const bool upload = trial->scene == UPLOAD;
    AUTO_NAPI struct napi napi = {0};
    AUTO_CLOSE const int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    AUTO_CLOSE int client = -1;
    AUTO_CLOSE int accepted = -1;

    TRY(napi_open(&napi, trial->lab));
    TRY(lab_client_socket(trial->lab, SOCK_STREAM, &client));
    TRY(upload ? join(server, SERVER_IPV4, client, &accepted)
               : join(client, CLIENT_IPV4, server, &accepted));

    struct transfer transfer = {
        .sender_fd = upload ? client : accepted,
        .receiver_fd = upload ? accepted : server,
        .receiver = &napi.threads[0],
    };
    TRY(time_transfer(trial, &napi, &transfer));
    sample_set(trial->sample, "did_job", transfer.received > 0);
    return RESULT_OK;
}

/* The limiter must have seen the transfer, and dropped none of it. */
static enum result check_limiter(json_t *sample)
{
    AUTO_JSON json_t *stats = NULL;
    json_int_t passed = 0;
    json_int_t dropped = 0;

    TRY(command_read_json(XDPLIMIT " stats --json", &stats));
    if (json_unpack(stats, "{s:{s:I},s:{s:I}}", "passed", "packets", &passed, "dropped", "packets",
                    &dropped))
        return FAIL("'stats --json' lacks its totals");
    if (dropped || (double)passed < json_number_value(json_object_get(sample, "frames")))
        sample_set(sample, "did_job", false);
    return RESULT_OK;
}

static enum result measure(const struct trial *trial)
{
    if (trial->contender == NO_LIMITER)
        return run_transfer(trial);
    TRY(command_run(XDPLIMIT " attach %s --mode %s", trial->lab->interface,
                    modes[trial->contender].name));
    TRY(command_run(XDPLIMIT " limit bulk %s", rules[trial->scene]));
    TRY(run_transfer(trial));
    TRY(check_limiter(trial->sample));
    return command_run(XDPLIMIT " unload");
}

static void report(const json_t *samples)
{
    puts("\n## Bulk TCP by attach mode\n\n"
         "One transfer into the server, with both of its ends on one CPU.");
    table_begin("Transfer | Mode | Receive-side ns a frame | ÷ no limiter | Gbit/s", 2);
    for (size_t direction = 0; direction < DIRECTIONS; direction++)
        for (size_t mode = 0; mode < MODES; mode++) {
            const char *scene = directions[direction].name;
            const struct summary cost = summarize(samples, scene, modes[mode].name, "ns");
            const struct summary rate = summarize(samples, scene, modes[mode].name, "gbit");
            const struct summary base = summarize(samples, scene, modes[NO_LIMITER].name, "ns");

            if (!rate.count)
                continue;
            cell("%s", directions[direction].title);
            cell("%s", modes[mode].title);
            cell_summary(cost, 0, true);
            cell_number(cost.median / base.median, 2, "×");
            cell_summary(rate, 1, did_job(samples, scene, modes[mode].name));
            row_end();
        }
    if (!did_job(samples, NULL, NULL))
        puts("\n† The transfer stalled, or the limiter dropped or missed some of it.");
}

static const struct label *scene_label(size_t index)
{
    return &directions[index];
}

const struct section bulk_section = {
    .name = "bulk",
    .scene_count = DIRECTIONS,
    .scene = scene_label,
    .contender_count = MODES,
    .contenders = modes,
    .timed = true,
    .measure = measure,
    .report = report,
};
