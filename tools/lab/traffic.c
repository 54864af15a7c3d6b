/*
 * Sends streams of datagrams from the hub, each at an even pace, to servers 1 to N in turn and from
 * its sources in turn. Prints a line a second: for each stream, how many it sent, then how many
 * each server's socket got.
 */
#include <err.h>
#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "lab/clock.h"
#include "lab/command.h"
#include "lab/fail.h"
#include "lab/flooder.h"
#include "lab/machine.h"
#include "lab/sockets.h"
#include "util/memory.h"

enum {
    MOST_STREAMS = 4,
    MOST_SOURCES = 65536,
    MOST_RATE = 1000000,
    MOST_SECONDS = 60,
    BATCHES_A_SECOND = 1000,
    LAST_WAIT_MS = 20,
    FIRST_STREAM_ARGUMENT = 4,
    STREAM_ARGUMENTS = 3,
};

struct stream {
    uint32_t index; /* the payload of its datagrams */
    struct prefix first_source;
    uint32_t sources;
    uint32_t rate;
    uint64_t built;
    uint64_t reported;
    uint64_t arrived[FLEET_SIZE];
};

struct traffic {
    uint32_t servers;
    uint16_t port;
    uint32_t seconds;
    uint32_t stream_count;
    struct stream streams[MOST_STREAMS];
    struct sender senders[FLEET_SIZE];
    int receivers[FLEET_SIZE];
    struct flooder flooder;
    uint32_t turn; /* the server that gets the batch, from 0 */
    uint32_t second;
    double start;
};

static uint32_t number(const char *word, uint32_t most)
{
    char *end;
    const unsigned long value = strtoul(word, &end, 10);

    if (*end || !value || value > most)
        errx(RESULT_BAD_INPUT, "'%s' is not a number from 1 to %u", word, most);
    return (uint32_t)value;
}

/* From the stream that is furthest behind. */
static struct frame next_frame(void *context)
{
    struct traffic *traffic = context;
    struct stream *due = traffic->streams;

    for (struct stream *other = due + 1; other < traffic->streams + traffic->stream_count; other++)
        if (other->built * due->rate < due->built * other->rate)
            due = other;

    struct prefix source = due->first_source;

    source.address.high += due->built++ % due->sources << 32;
    return UDP(source, traffic->port, .payload = &due->index, .payload_size = sizeof(due->index));
}

static void receive(struct traffic *traffic)
{
    for (uint32_t server = 0; server < traffic->servers; server++)
        for (uint32_t index;
             recv(traffic->receivers[server], &index, sizeof(index), 0) == sizeof(index);)
            if (index < traffic->stream_count)
                traffic->streams[index].arrived[server]++;
}

static void report(struct traffic *traffic)
{
    for (uint32_t i = 0; i < traffic->stream_count; i++) {
        struct stream *stream = &traffic->streams[i];

        printf("%s%" PRIu64, i ? " " : "", stream->built - stream->reported);
        for (uint32_t server = 0; server < traffic->servers; server++)
            printf(" %" PRIu64, stream->arrived[server]);
        stream->reported = stream->built;
        memset(stream->arrived, 0, sizeof(stream->arrived));
    }
    putchar('\n');
    fflush(stdout);
}

static bool after_batch(void *context, uint64_t built)
{
    struct traffic *traffic = context;
    /* By the clock too, so that a sender which falls behind shows it. */
    const double reached =
        MAX((double)built / traffic->flooder.pace, clock_seconds() - traffic->start);

    /* On one CPU, this lets the kernel empty the veth's ring before the next batch. */
    sched_yield();
    if (reached >= traffic->seconds)
        clock_nap_ms(LAST_WAIT_MS);
    receive(traffic);
    for (; traffic->second < traffic->seconds && reached >= traffic->second + 1; traffic->second++)
        report(traffic);
    traffic->turn = (traffic->turn + 1) % traffic->servers;
    traffic->flooder.sender = &traffic->senders[traffic->turn];
    return traffic->second < traffic->seconds;
}

static void parse(struct traffic *traffic, int count, char **arguments)
{
    const int stream_words = count - FIRST_STREAM_ARGUMENT;

    if (stream_words <= 0 || stream_words % STREAM_ARGUMENTS ||
        stream_words > MOST_STREAMS * STREAM_ARGUMENTS)
        errx(RESULT_BAD_INPUT, "usage: SERVERS PORT SECONDS {FIRST_IPV4_SOURCE SOURCES RATE}...");
    traffic->servers = number(arguments[1], FLEET_SIZE - 1);
    traffic->port = (uint16_t)number(arguments[2], UINT16_MAX);
    traffic->seconds = number(arguments[3], MOST_SECONDS);
    for (char **words = arguments + FIRST_STREAM_ARGUMENT; *words; words += STREAM_ARGUMENTS) {
        const uint32_t index = traffic->stream_count++;

        traffic->streams[index] = (struct stream){
            .index = index,
            .first_source = ip(words[0]),
            .sources = number(words[1], MOST_SOURCES),
            .rate = number(words[2], MOST_RATE),
        };
    }
}

int main(int count, char **arguments)
{
    static struct traffic traffic;
    uint32_t pace = 0;

    parse(&traffic, count, arguments);
    for (uint32_t i = 0; i < traffic.stream_count; i++)
        pace += traffic.streams[i].rate;

    const uint32_t batch = pace / BATCHES_A_SECOND / traffic.servers;

    for (uint32_t i = 0; i < traffic.servers; i++) {
        const struct link_end end = lab_fleet_end(i + 1);

        traffic.receivers[i] =
            udp_open((struct endpoint){HOST_FLEET + i + 1, end.ipv4, traffic.port, NULL});
        traffic.senders[i] = sender_open(HOST_SERVER, text("h%u", i + 1), end);
    }
    MUST(pin_to_cpu(0));
    traffic.flooder = (struct flooder){
        .sender = &traffic.senders[0],
        .batch = MAX(1, MIN(batch, MOST_BATCH)),
        .pace = pace,
        .next_frame = next_frame,
        .after_batch = after_batch,
        .context = &traffic,
    };
    traffic.start = clock_seconds();
    flooder_run(&traffic.flooder);
    return 0;
}
