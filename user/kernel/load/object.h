/* The BPF objects that are built into this binary. */
#pragma once

#include "kernel/load/limiter.h"

/* The map that holds a program's struct xl_setup. */
#define SETUP_MAP_NAME ".rodata.setup"

enum program {
    PROGRAM_XDP,
    PROGRAM_TC,
    PROGRAM_EGRESS,
    PROGRAM_IMPORT,
    PROGRAM_SURVEY,
};

struct bpf_object;

/* Whether libbpf, libxdp and the verifier speak on standard error. Call it before anything else. */
void kernel_set_verbose(bool verbose);

/* Makes those in the range that programs use, and stores their descriptors. */
enum result object_create_maps(const struct xl_geometry *geometry, struct map_range range,
                               int maps[MAPS]);

/*
 * One program on the limiter's maps, not yet loaded. Of `setup`, the caller gives the identity and
 * the flags.
 */
enum result object_open(const struct limiter *limiter, enum program program, struct xl_setup setup,
                        struct bpf_object **object);
void object_close(struct bpf_object **object);

/* object_open(), and into the kernel. The caller closes `fd`. */
enum result program_load(const struct limiter *limiter, enum program program, struct xl_setup setup,
                         int *fd);

/* Without it, the kernel refuses a program that asks whether a packet was decrypted. */
bool kernel_has_ipsec(void);

const char *program_name(enum program program);

/* When verbose, prints how many instructions the verifier went through. */
void program_report(int fd);
