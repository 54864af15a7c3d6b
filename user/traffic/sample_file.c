/* libpcap writes no pcapng. Numbers are in this machine's byte order, as the format allows. */
#include "traffic/sample_file.h"

#include <pcap/pcap.h>
#include <string.h>
#include <sys/param.h>

#include "replay/capture.h"
#include "replay/pcapng_format.h"
#include "util/memory.h"

struct part {
    const void *bytes;
    size_t size;
};

static void put_padded(struct part part, FILE *out)
{
    static const uint8_t zeros[4];

    fwrite(part.size ? part.bytes : zeros, 1, part.size, out);
    fwrite(zeros, 1, roundup(part.size, 4) - part.size, out);
}

/* With one option, which is text. */
static void put_block(enum block_type type, struct part head, struct part data,
                      enum block_option code, const char *text, FILE *out)
{
    const uint16_t option[] = {code, strlen(text)}, end_of_options[] = {0, 0};
    const struct part parts[] = {
        head, data, {option, sizeof(option)}, {text, option[1]}, {end_of_options, 4}};
    uint32_t frame[] = {type, BLOCK_FRAME_SIZE};

    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        frame[1] += roundup(parts[i].size, 4);
    fwrite(frame, sizeof(frame), 1, out);
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        put_padded(parts[i], out);
    fwrite(&frame[1], sizeof(frame[1]), 1, out);
}

static void put_interface(struct sample_file *file, const char *name)
{
    const struct {
        uint16_t link_type;
        uint16_t reserved;
        uint32_t snap_length;
    } head = {DLT_EN10MB, 0, XL_SAMPLE_BYTES};

    put_block(BLOCK_INTERFACE, (struct part){&head, sizeof(head)}, (struct part){0},
              OPTION_INTERFACE_NAME, name, file->out);
    file->interface_count++;
}

/* libpcap refuses a file with no interface, so the first is there for one with no packet. */
struct sample_file sample_file_start(FILE *out)
{
    const struct {
        uint32_t magic;
        uint16_t version[2];
        int64_t length;
    } head = {BYTE_ORDER_MAGIC, {1, 0}, -1};
    struct sample_file file = {.out = out};

    put_block(BLOCK_SECTION, (struct part){&head, sizeof(head)}, (struct part){0},
              OPTION_APPLICATION, "xdplimit " XDPLIMIT_VERSION, out);
    put_interface(&file, "any");
    return file;
}

static struct pcap_pkthdr sample_header(const struct xl_sample *sample)
{
    return (struct pcap_pkthdr){
        .ts = {(time_t)(sample->utc_us / 1000000), (suseconds_t)(sample->utc_us % 1000000)},
        .caplen = sample->end,
        .len = MAX(XL_SAMPLE_NETWORK + sample->length, sample->end),
    };
}

void sample_file_add(struct sample_file *file, const struct xl_sample *sample,
                     const char *interface, const char *comment)
{
    if (!file->interfaces[sample->link]) {
        put_interface(file, interface);
        file->interfaces[sample->link] = file->interface_count;
    }

    const struct pcap_pkthdr header = sample_header(sample);
    const uint32_t head[] = {file->interfaces[sample->link] - 1, sample->utc_us >> 32,
                             (uint32_t)sample->utc_us, header.caplen, header.len};

    put_block(BLOCK_PACKET, (struct part){head, sizeof(head)},
              (struct part){sample->bytes, sample->end}, OPTION_COMMENT, comment, file->out);
}

enum result sample_filter_open(const char *expression, struct bpf_program **filter)
{
    *filter = allocate(1, sizeof(**filter));
    return filter_compile(expression, NULL, DLT_EN10MB, *filter);
}

bool sample_filter_takes(const struct bpf_program *filter, const struct xl_sample *sample)
{
    const struct pcap_pkthdr header = sample_header(sample);

    return pcap_offline_filter(filter, &header, sample->bytes);
}

void sample_filter_close(struct bpf_program **filter)
{
    if (*filter)
        pcap_freecode(*filter);
    free(*filter);
    *filter = NULL;
}
