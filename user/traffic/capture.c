#include "traffic/capture.h"

#include <inttypes.h>
#include <linux/if_ether.h>
#include <net/if_arp.h>
#include <pcap/pcap.h>
#include <pcap/sll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "policy/readers/gzip.h"
#include "util/memory.h"

enum {
    ADDRESSES_SIZE = 2 * ETH_ALEN,
    LOOPBACK_HEADER_SIZE = 4,
    BY_IP_VERSION = -1,
    NOWHERE = -1,
    MAX_SNAP_LENGTH = 262144,
};

/* Where a link type keeps what. */
static const struct link_format {
    int type;
    uint32_t header_size;
    int ether_type_at;
    int direction_at; /* its low byte */
    int device_type_at;
} formats[] = {
    {DLT_EN10MB, ETH_HLEN, ADDRESSES_SIZE, NOWHERE, NOWHERE},
    {DLT_LINUX_SLL, SLL_HDR_LEN, offsetof(struct sll_header, sll_protocol),
     offsetof(struct sll_header, sll_pkttype) + 1, offsetof(struct sll_header, sll_hatype)},
    {DLT_LINUX_SLL2, SLL2_HDR_LEN, offsetof(struct sll2_header, sll2_protocol),
     offsetof(struct sll2_header, sll2_pkttype), offsetof(struct sll2_header, sll2_hatype)},
    {DLT_RAW, 0, BY_IP_VERSION, NOWHERE, NOWHERE},
    {DLT_IPV4, 0, BY_IP_VERSION, NOWHERE, NOWHERE},
    {DLT_IPV6, 0, BY_IP_VERSION, NOWHERE, NOWHERE},
    /* These begin with an address family, whose number and byte order depend on the system. */
    {DLT_NULL, LOOPBACK_HEADER_SIZE, BY_IP_VERSION, NOWHERE, NOWHERE},
    {DLT_LOOP, LOOPBACK_HEADER_SIZE, BY_IP_VERSION, NOWHERE, NOWHERE},
};

struct capture {
    const char *name;
    FILE *file;
    FILE *unpacked; /* NULL unless it is gzip */
    pcap_t *pcap;   /* NULL for pcapng; closes the stream that it reads */
    struct pcapng pcapng;
    struct captured next;
    bool has_next; /* the first packet of a pcapng is read on opening, for its link type */
    const char *filter;
    struct bpf_program programs[ARRAY_SIZE(formats)]; /* the filter, for each link type seen */
    off_t size;                                       /* 0 unless a regular file */
    uint64_t frames;
};

static enum result open_file(const char *path, struct capture *capture)
{
    const bool is_input = strcmp(path, "-") == 0;
    char fault[PCAP_ERRBUF_SIZE];
    struct stat status;

    capture->name = is_input ? "standard input" : path;
    if (is_input && isatty(STDIN_FILENO))
        return BAD_INPUT("standard input is a terminal; pipe a capture in, or name a file");
    capture->file = is_input ? stdin : fopen(path, "rbe");
    if (!capture->file)
        return BAD_INPUT("cannot read the capture %s: %m", path);
    if (fstat(fileno(capture->file), &status) == 0 && S_ISREG(status.st_mode))
        capture->size = status.st_size;
    capture->unpacked = gzip_open(capture->file);

    FILE *in = capture->unpacked ?: capture->file;

    if (pcapng_comes_next(in)) {
        capture->pcapng.in = in;
        capture->has_next = pcapng_next(&capture->pcapng, &capture->next) == RESULT_OK;
    } else if (!(capture->pcap = pcap_fopen_offline(in, fault))) {
        error_set("%s", fault);
    }
    if (capture->pcap || capture->has_next)
        return RESULT_OK;
    return BAD_INPUT("%s is not a pcap or pcapng capture (%s); make one with 'tcpdump -w FILE', or "
                     "unless it is gzip, unpack it into 'xdplimit replay -'",
                     capture->name, error_message());
}

/* For frames of the link type, or those of `source` unless that is NULL. */
static enum result filter_compile(const char *filter, pcap_t *source, int link_type,
                                  struct bpf_program *program)
{
    pcap_t *compiler = source ?: pcap_open_dead(link_type, MAX_SNAP_LENGTH);
    enum result result = RESULT_OK;

    if (!compiler)
        return FAIL("out of memory");
    if (pcap_compile(compiler, program, filter, 1, PCAP_NETMASK_UNKNOWN))
        result = BAD_INPUT("cannot use the filter '%.200s': %s; write one as for tcpdump, like "
                           "'dst host 192.0.2.1'",
                           filter, pcap_geterr(compiler));
    if (compiler != source)
        pcap_close(compiler);
    return result;
}

static bool filter_takes(const struct bpf_program *filter, const uint8_t *bytes, uint32_t size,
                         uint32_t wire_size)
{
    return pcap_offline_filter(filter, &(struct pcap_pkthdr){.caplen = size, .len = wire_size},
                               bytes);
}

/* Sets `index` to the link type's place in `formats`, and has the filter ready for it. */
static enum result link_prepare(struct capture *capture, int type, size_t *index)
{
    for (*index = 0; *index < ARRAY_SIZE(formats); ++*index)
        if (formats[*index].type == type)
            return capture->filter && !capture->programs[*index].bf_insns
                       ? filter_compile(capture->filter, capture->pcap, type,
                                        &capture->programs[*index])
                       : RESULT_OK;
    return BAD_INPUT("%s has the link type '%s'; replay reads Ethernet, raw IP, loopback and "
                     "'tcpdump -i any' captures",
                     capture->name, pcap_datalink_val_to_description_or_dlt(type));
}

enum result capture_open(const char *path, const char *filter, struct capture **opened)
{
    struct capture *capture = *opened = allocate(1, sizeof(*capture));
    size_t index = 0;

    capture->filter = filter;
    capture->next.link_type = DLT_EN10MB;
    TRY(open_file(path, capture));
    if (capture->pcap)
        capture->next.link_type = pcap_datalink(capture->pcap);
    return link_prepare(capture, capture->next.link_type, &index);
}

void capture_close(struct capture **closed)
{
    struct capture *capture = *closed;

    if (!capture)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
        pcap_freecode(&capture->programs[i]);
    if (capture->pcap) {
        pcap_close(capture->pcap);
        *(capture->unpacked ? &capture->unpacked : &capture->file) = NULL;
    }
    close_stream(&capture->unpacked);
    close_stream(&capture->file);
    pcapng_free(&capture->pcapng);
    free(capture);
    *closed = NULL;
}

static uint16_t word_of(const uint8_t *bytes)
{
    return bytes[0] << 8 | bytes[1];
}

static uint16_t ether_type_of(const struct link_format *format, const uint8_t *bytes, uint32_t size)
{
    const int at = format->ether_type_at;

    if (size <= format->header_size)
        return 0;
    if (at != BY_IP_VERSION)
        return word_of(bytes + at);

    const uint8_t version = bytes[format->header_size] >> 4;

    return version == 4 ? ETH_P_IP : (version == 6 ? ETH_P_IPV6 : 0);
}

static void make_frame(const struct link_format *format, const struct captured *packet,
                       struct frame *frame)
{
    const uint8_t *bytes = packet->bytes;
    const uint16_t type = ether_type_of(format, bytes, packet->size);
    const uint32_t skipped = MIN(format->header_size, packet->size);
    const uint32_t kept = MIN(packet->size - skipped, FRAME_MOST_BYTES - ETH_HLEN);
    const uint64_t length = MAX(MAX(packet->wire_size, packet->size), format->header_size);

    memset(frame->bytes, 0, ADDRESSES_SIZE);
    frame->bytes[ADDRESSES_SIZE] = type >> 8;
    frame->bytes[ADDRESSES_SIZE + 1] = type & UINT8_MAX;
    memcpy(frame->bytes + ETH_HLEN, bytes + skipped, kept);
    frame->size = ETH_HLEN + kept;
    frame->on_loopback = format->device_type_at != NOWHERE && kept &&
                         word_of(bytes + format->device_type_at) == ARPHRD_LOOPBACK;
    frame->wire_size = MIN(length - format->header_size + ETH_HLEN, UINT32_MAX);
}

/* The message has the cause. */
static enum capture_step broken(const struct capture *capture)
{
    const bool cut = feof(capture->file);

    error_set("%s is %s after %" PRIu64 " packet%s (%s); the report covers only those%s",
              capture->name, cut ? "cut off" : "unreadable", capture->frames,
              capture->frames == 1 ? "" : "s", error_message(),
              cut ? ". Copy it again once tcpdump has stopped" : "");
    return CAPTURE_BROKEN;
}

static enum result packet_read(struct capture *capture)
{
    struct pcap_pkthdr *header = NULL;
    const uint8_t *bytes = NULL;

    if (capture->has_next) {
        capture->has_next = false;
        return RESULT_OK;
    }
    if (!capture->pcap)
        return pcapng_next(&capture->pcapng, &capture->next);

    const int status = pcap_next_ex(capture->pcap, &header, &bytes);

    if (status == 1)
        capture->next = (struct captured){capture->next.link_type, header->ts, header->caplen,
                                          header->len, .bytes = bytes};
    else if (status == PCAP_ERROR_BREAK)
        capture->next.bytes = NULL;
    else
        return BAD_INPUT("%s", pcap_geterr(capture->pcap));
    return RESULT_OK;
}

enum capture_step capture_next(struct capture *capture, struct frame *frame)
{
    const struct captured *packet = &capture->next;
    size_t index = 0;

    if (packet_read(capture) != RESULT_OK)
        return broken(capture);
    if (!capture->next.bytes)
        return CAPTURE_END;
    if (link_prepare(capture, capture->next.link_type, &index) != RESULT_OK)
        return broken(capture);

    const struct link_format *format = &formats[index];
    /* libpcap takes a pcap's 32-bit seconds for signed, which they are not. */
    const time_t seconds = packet->time.tv_sec;

    if (seconds < INT32_MIN || seconds > UINT32_MAX) {
        error_set("the next has a time outside 1970 to 2106");
        return broken(capture);
    }
    capture->frames++;
    frame->utc_ms = (uint32_t)seconds * 1000ULL + MAX(packet->time.tv_usec, 0) / 1000;
    make_frame(format, packet, frame);
    frame->remark = capture->next.remark;
    if (format->direction_at != NOWHERE && packet->size >= format->header_size &&
        packet->bytes[format->direction_at] == LINUX_SLL_OUTGOING)
        return CAPTURE_OUTGOING;
    if (capture->filter &&
        !filter_takes(&capture->programs[index], packet->bytes, packet->size, packet->wire_size))
        return CAPTURE_FILTERED;
    return CAPTURE_FRAME;
}

int capture_percent(const struct capture *capture)
{
    const off_t at = capture->size ? ftello(capture->file) : -1;

    return at < 0 ? -1 : (int)MIN(at * 100 / capture->size, 100);
}

enum result sample_filter_open(const char *expression, struct bpf_program **filter)
{
    *filter = allocate(1, sizeof(**filter));
    return filter_compile(expression, NULL, DLT_EN10MB, *filter);
}

bool sample_filter_takes(const struct bpf_program *filter, const struct xl_sample *sample)
{
    return filter_takes(filter, sample->bytes, sample->end, sample_wire_size(sample));
}

void sample_filter_close(struct bpf_program **filter)
{
    if (*filter)
        pcap_freecode(*filter);
    free(*filter);
    *filter = NULL;
}
