#include "replay/capture.h"

#include <linux/if_ether.h>
#include <net/if_arp.h>
#include <pcap/pcap.h>
#include <pcap/sll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "report/figures.h"
#include "util/memory.h"

enum {
    ADDRESSES_SIZE = 2 * ETH_ALEN,
    LOOPBACK_HEADER_SIZE = 4,
    BY_IP_VERSION = -1,
    NOWHERE = -1,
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
    pcap_t *pcap;
    const struct link_format *format;
    struct bpf_program filter;
    off_t size; /* 0 unless a regular file */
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

    FILE *in = is_input ? stdin : fopen(path, "rbe");

    if (!in)
        return BAD_INPUT("cannot read the capture %s: %m", path);
    if (fstat(fileno(in), &status) == 0 && S_ISREG(status.st_mode))
        capture->size = status.st_size;
    capture->pcap = pcap_fopen_offline(in, fault);
    if (capture->pcap)
        return RESULT_OK;
    fclose(in);
    return BAD_INPUT("%s is not a pcap or pcapng capture (%s); make one with 'tcpdump -w FILE', or "
                     "if it is compressed, unpack it into 'xdplimit replay -'",
                     capture->name, fault);
}

enum result capture_open(const char *path, const char *filter, struct capture **opened)
{
    struct capture *capture = *opened = allocate(1, sizeof(*capture));

    TRY(open_file(path, capture));

    const int type = pcap_datalink(capture->pcap);

    for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
        if (formats[i].type == type)
            capture->format = &formats[i];
    if (!capture->format)
        return BAD_INPUT("%s has the link type '%s'; replay reads Ethernet, raw IP, loopback and "
                         "'tcpdump -i any' captures",
                         capture->name, pcap_datalink_val_to_description_or_dlt(type));
    if (filter && pcap_compile(capture->pcap, &capture->filter, filter, 1, PCAP_NETMASK_UNKNOWN))
        return BAD_INPUT("cannot use the filter '%.200s': %s; write one as for tcpdump, like 'dst "
                         "host 192.0.2.1'",
                         filter, pcap_geterr(capture->pcap));
    return RESULT_OK;
}

void capture_close(struct capture **capture)
{
    if (!*capture)
        return;
    pcap_freecode(&(*capture)->filter);
    if ((*capture)->pcap)
        pcap_close((*capture)->pcap);
    free(*capture);
    *capture = NULL;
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

static void make_frame(const struct link_format *format, const struct pcap_pkthdr *header,
                       const uint8_t *bytes, struct frame *frame)
{
    const uint16_t type = ether_type_of(format, bytes, header->caplen);
    const uint32_t skipped = MIN(format->header_size, header->caplen);
    const uint32_t kept = MIN(header->caplen - skipped, FRAME_MOST_BYTES - ETH_HLEN);
    const uint64_t length = MAX(MAX(header->len, header->caplen), format->header_size);

    memset(frame->bytes, 0, ADDRESSES_SIZE);
    frame->bytes[ADDRESSES_SIZE] = type >> 8;
    frame->bytes[ADDRESSES_SIZE + 1] = type & UINT8_MAX;
    memcpy(frame->bytes + ETH_HLEN, bytes + skipped, kept);
    frame->size = ETH_HLEN + kept;
    frame->on_loopback = format->device_type_at != NOWHERE && kept &&
                         word_of(bytes + format->device_type_at) == ARPHRD_LOOPBACK;
    frame->wire_size = MIN(length - format->header_size + ETH_HLEN, UINT32_MAX);
}

static enum capture_step broken(const struct capture *capture, const char *fault)
{
    const bool cut = feof(pcap_file(capture->pcap));

    error_set("%s is %s after %s packet%s (%s); the report covers only those. %s", capture->name,
              cut ? "cut off" : "unreadable", count_text(capture->frames).text,
              plural(capture->frames), fault,
              cut ? "Copy it again once tcpdump has stopped"
                  : "Capture again, with one interface to a file");
    return CAPTURE_BROKEN;
}

enum capture_step capture_next(struct capture *capture, struct frame *frame)
{
    const struct link_format *format = capture->format;
    struct pcap_pkthdr *header = NULL;
    const uint8_t *bytes = NULL;
    const int status = pcap_next_ex(capture->pcap, &header, &bytes);

    if (status == PCAP_ERROR_BREAK)
        return CAPTURE_END;
    if (status != 1)
        return broken(capture, pcap_geterr(capture->pcap));

    /* libpcap takes a pcap's 32-bit seconds for signed, which they are not. */
    const time_t seconds = header->ts.tv_sec;

    if (seconds < INT32_MIN || seconds > UINT32_MAX)
        return broken(capture, "the next has a time outside 1970 to 2106");
    capture->frames++;
    frame->utc_ms = (uint32_t)seconds * 1000ULL + MAX(header->ts.tv_usec, 0) / 1000;
    make_frame(format, header, bytes, frame);
    if (format->direction_at != NOWHERE && header->caplen >= format->header_size &&
        bytes[format->direction_at] == LINUX_SLL_OUTGOING)
        return CAPTURE_OUTGOING;
    if (capture->filter.bf_insns && !pcap_offline_filter(&capture->filter, header, bytes))
        return CAPTURE_FILTERED;
    return CAPTURE_FRAME;
}

int capture_percent(const struct capture *capture)
{
    const off_t at = capture->size ? ftello(pcap_file(capture->pcap)) : -1;

    return at < 0 ? -1 : (int)MIN(at * 100 / capture->size, 100);
}
