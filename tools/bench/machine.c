#include "machine.h"

#include <bpf/libbpf.h>
#include <string.h>
#include <sys/utsname.h>

#include "lab/command.h"
#include "lab/sandbox.h"

/* The caller frees it. Empty if the processor has no such field. */
static char *cpu_field(const char *name)
{
    AUTO_FCLOSE FILE *file = fopen("/proc/cpuinfo", "re");
    AUTO_FREE char *line = NULL;
    size_t size = 0;

    while (file && getline(&line, &size, file) > 0) {
        const char *value = strstr(line, ": ");
        if (value && !strncmp(line, name, strlen(name)))
            return format_text("%.*s", (int)strcspn(value + 2, "\n"), value + 2);
    }
    return format_text("%s", "");
}

enum result machine_describe(const struct options *options, char **description)
{
    AUTO_FREE char *model = cpu_field("model name");
    AUTO_FREE char *flags = cpu_field("flags");
    AUTO_FREE char *xdplimit = NULL;
    AUTO_FREE char *nftables = NULL;
    AUTO_FREE char *iptables = NULL;
    struct utsname system;

    if (uname(&system))
        return FAIL("cannot name the kernel: %m");
    TRY(command_read(XDPLIMIT " --version", &xdplimit));
    TRY(command_read("nft --version", &nftables));
    TRY(command_read("iptables --version", &iptables));
    *description = format_text(
        "%s (%s%s), %ld CPUs of %d possible, Linux %s; %s, %s, %s. Timed figures are the median "
        "(lowest–highest) of %u rounds of %g s.",
        *model ? model : "Unnamed processor", system.machine,
        strstr(flags, "hypervisor") ? ", virtual machine" : "", sysconf(_SC_NPROCESSORS_ONLN),
        libbpf_num_possible_cpus(), system.release, xdplimit, nftables, iptables, options->rounds,
        options->seconds);
    return RESULT_OK;
}
