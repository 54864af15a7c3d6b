#include "kernel/asker.h"

#include <bpf/bpf.h>

#include "kernel/object.h"

enum result asker_load(const struct limiter *limiter, int *fd)
{
    return program_load(limiter, PROGRAM_ASK, (struct xl_setup){0}, fd);
}

enum result asker_ask(int fd, const struct xl_ask *ask, struct xl_answer *answer)
{
    struct xl_exchange exchange = {.ask = *ask};
    LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = &exchange, .data_size_in = sizeof(exchange),
                .data_out = &exchange, .data_size_out = sizeof(exchange));

    if (bpf_prog_test_run_opts(fd, &run) || run.retval != XDP_PASS)
        return FAIL("the kernel would not run the program for requests: %m");
    *answer = exchange.answer;
    return RESULT_OK;
}
