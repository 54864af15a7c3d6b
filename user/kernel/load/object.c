#include "kernel/load/object.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/utsname.h>
#include <xdp/libxdp.h>

#include "xdplimit/flow.h"

/* These need the types above. */
#include "import.skel.h"
#include "survey.skel.h"
#include "tc.skel.h"
#include "util/memory.h"
#include "xdp.skel.h"

#define OLDEST_KERNEL "6.1"

/* From here on, a real-time kernel may preempt one softirq with another on the same CPU. */
#define FIRST_PREEMPTING_RT_KERNEL "6.17"

static const struct {
    const char *name;
    const void *(*object)(size_t *size);
} programs[] = {
    [PROGRAM_XDP] = {"xdplimit_xdp", xdp_bpf__elf_bytes},
    [PROGRAM_TC] = {"xdplimit_tc", tc_bpf__elf_bytes},
    [PROGRAM_EGRESS] = {"xdplimit_out", tc_bpf__elf_bytes},
    [PROGRAM_IMPORT] = {"xdplimit_import", import_bpf__elf_bytes},
    [PROGRAM_SURVEY] = {"xdplimit_survey", survey_bpf__elf_bytes},
};

static bool is_verbose;

__attribute__((format(printf, 2, 0))) static int print_libbpf(enum libbpf_print_level level,
                                                              const char *format, va_list arguments)
{
    return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, arguments);
}

__attribute__((format(printf, 2, 0))) static int print_libxdp(enum libxdp_print_level level,
                                                              const char *format, va_list arguments)
{
    return level == LIBXDP_DEBUG ? 0 : vfprintf(stderr, format, arguments);
}

void kernel_set_verbose(bool verbose)
{
    is_verbose = verbose;
    libbpf_set_print(verbose ? print_libbpf : NULL);
    libxdp_set_print(verbose ? print_libxdp : NULL);
}

bool kernel_has_ipsec(void)
{
    return libbpf_probe_bpf_helper(BPF_PROG_TYPE_SCHED_CLS, BPF_FUNC_skb_get_xfrm_state, NULL) > 0;
}

const char *program_name(enum program program)
{
    return programs[program].name;
}

void object_close(struct bpf_object **object)
{
    bpf_object__close(*object);
    *object = NULL;
}

static enum result check_kernel(void)
{
    struct utsname system;

    if (uname(&system))
        return RESULT_OK;
    if (strverscmp(system.release, OLDEST_KERNEL) < 0)
        return FAIL("Linux %s is too old; xdplimit needs " OLDEST_KERNEL " or later",
                    system.release);
    if (strstr(system.version, "PREEMPT_RT") &&
        strverscmp(system.release, FIRST_PREEMPTING_RT_KERNEL) >= 0)
        return FAIL(
            "Linux %s is a real-time kernel, on which packets could overwrite each other's "
            "per-CPU state; use one without PREEMPT_RT, or older than " FIRST_PREEMPTING_RT_KERNEL,
            system.release);
    return RESULT_OK;
}

/* Each object declares every map that programs use. */
static enum result open_embedded(enum program wanted, bool autoload, struct bpf_object **object)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "xdplimit");
    struct bpf_program *program;
    size_t size;
    const void *bytes = programs[wanted].object(&size);

    TRY(check_kernel());
    *object = bpf_object__open_mem(bytes, size, &options);
    if (!*object)
        return FAIL("cannot open the built-in BPF object: %m; run with --verbose for details");
    bpf_object__for_each_program(program, *object)
        bpf_program__set_autoload(
            program, autoload && !strcmp(bpf_program__name(program), programs[wanted].name));
    return RESULT_OK;
}

static struct bpf_map *find_map(const struct bpf_object *object, enum map map)
{
    return bpf_object__find_map_by_name(object, map_object_name(map));
}

static enum result load(struct bpf_object *object, const char *what)
{
    if (bpf_object__load(object) == 0)
        return RESULT_OK;
    if (errno == ENOMEM || errno == E2BIG)
        return FAIL("the kernel has no room for %s: %m; free memory, or give fewer --sources",
                    what);
    if (errno == EPERM)
        return FAIL("the kernel does not permit %s; run it with sudo, outside any container or "
                    "lockdown that forbids BPF",
                    what);
    return FAIL("the kernel refused %s: %m; it needs BPF and BTF enabled, and --verbose tells more",
                what);
}

enum result object_create_maps(const struct xl_geometry *geometry, struct map_range range,
                               int maps[MAPS])
{
    CLEANUP(object_close) struct bpf_object *object = NULL;

    TRY(open_embedded(PROGRAM_IMPORT, false, &object));
    for (enum map map = 0; map < MAPS; map++) {
        if (map_is_for_requests(map))
            continue;
        if (map < range.first || map >= range.end)
            bpf_map__set_autocreate(find_map(object, map), false);
        else if (map_entries(geometry, map))
            bpf_map__set_max_entries(find_map(object, map), map_entries(geometry, map));
    }
    TRY(load(object, "the limiter's maps"));
    for (enum map map = range.first; map < range.end; map++) {
        if (map_is_for_requests(map))
            continue;
        maps[map] = fcntl(bpf_map__fd(find_map(object, map)), F_DUPFD_CLOEXEC, 0);
        if (maps[map] < 0)
            return FAIL("cannot keep the limiter's maps open: %m");
    }
    return RESULT_OK;
}

enum result object_open(const struct limiter *limiter, enum program program, struct xl_setup setup,
                        struct bpf_object **object)
{
    setup.geometry = limiter->control->geometry;
    setup.tick_ms =
        setup.geometry.tick_ns % XL_NS_PER_MS ? 0 : setup.geometry.tick_ns / XL_NS_PER_MS;
    setup.probed = limiter->probed;

    TRY(open_embedded(program, true, object));
    if (bpf_map__set_initial_value(bpf_object__find_map_by_name(*object, SETUP_MAP_NAME), &setup,
                                   sizeof(setup)))
        return FAIL("cannot set up the BPF program: %m");
    for (enum map map = 0; map < MAPS; map++)
        if (!map_is_for_requests(map) &&
            bpf_map__reuse_fd(find_map(*object, map), limiter->maps[map]))
            return FAIL("cannot use the map '%s': %m", map_pin_name(map));
    if (bpf_map__reuse_fd(bpf_object__find_map_by_name(*object, ".bss"),
                          limiter->maps[MAP_CONTROL]) ||
        bpf_map__reuse_fd(bpf_object__find_map_by_name(*object, ".data.ports"),
                          limiter->maps[MAP_PORTS]))
        return FAIL("cannot set up the BPF program: %m");
    return RESULT_OK;
}

enum result program_load(const struct limiter *limiter, enum program program, struct xl_setup setup,
                         int *fd)
{
    CLEANUP(object_close) struct bpf_object *object = NULL;

    TRY(object_open(limiter, program, setup, &object));
    TRY(load(object, "the BPF program"));
    *fd = fcntl(bpf_program__fd(bpf_object__find_program_by_name(object, programs[program].name)),
                F_DUPFD_CLOEXEC, 0);
    if (*fd < 0)
        return FAIL("cannot keep the BPF program open: %m");
    program_report(*fd);
    return RESULT_OK;
}

void program_report(int fd)
{
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);

    if (is_verbose && bpf_obj_get_info_by_fd(fd, &info, &size) == 0)
        fprintf(stderr, "verified %s: %u instructions\n", info.name, info.verified_insns);
}
