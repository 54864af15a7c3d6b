#include "machine.h"

#include <bpf/libbpf.h>
#include <string.h>
#include <sys/utsname.h>

#include "lab/command.h"
#include "lab/fail.h"
#include "util/memory.h"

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

const char *machine_describe(const struct options *options)
{
    AUTO_FREE char *model = cpu_field("model name");
    AUTO_FREE char *flags = cpu_field("flags");
    struct utsname system;

    MUST(uname(&system) == 0);
    return text("%s (%s%s), %ld CPUs of %d possible, Linux %s; %s. Timed figures are the median of "
                "%u rounds of %g s.",
                *model ? model : "Unnamed processor", system.machine,
                strstr(flags, "hypervisor") ? ", virtual machine" : "",
                sysconf(_SC_NPROCESSORS_ONLN), libbpf_num_possible_cpus(), system.release,
                run("x=$(xdplimit --version); n=$(nft --version); i=$(iptables-nft --version); "
                    "printf %%s \"$x, $n, $i\""),
                options->rounds, options->seconds);
}
