/* Building with tools and libraries newer than Debian 12's. */
#include "e2e/harness.h"

#define MAKE "TMPDIR=/run make -s BUILD=/run/build CC=gcc "

LAB_SUITE(building);

Test(building, a_new_warning_stops_only_ci)
{
    static const char build[] =
        MAKE "-B CPPFLAGS='-include /run/new.h' /run/build/plain/user/util/text.o";

    write_file("/run/new.h", "#warning new\n");
    ASSERT_CONTAINS(run("%s 2>&1", build), "warning: #warning new");

    const struct outcome in_ci = attempt("eval \"$(grep ^export .ci/run)\"; %s", build);

    ASSERT_COUNT(in_ci.status, 2);
    ASSERT_CONTAINS(in_ci.err, "error: #warning new");
}

/* As libbpf's header does from 1.6 on. */
Test(building, libbpf_may_define_likely)
{
    run("mkdir -p /run/include/bpf");
    write_file("/run/include/bpf/bpf_helpers.h",
               "#include_next <bpf/bpf_helpers.h>\n"
               "#ifndef likely\n"
               "#define likely(x) (__builtin_expect(!!(x), 1))\n"
               "#define unlikely(x) (__builtin_expect(!!(x), 0))\n"
               "#endif\n");
    ASSERT_TEXT(run(MAKE "CLANG='clang -I/run/include' /run/build/bpf/import.bpf.o 2>&1"), "");
}
