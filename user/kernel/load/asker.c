#include "kernel/load/asker.h"

#include <bpf/bpf.h>

#include "kernel/load/object.h"

enum result asker_load(const struct limiter *limiter, int *fd)
{
    return program_load(limiter, PROGRAM_ASK, (struct xl_setup){0}, fd);
}

enum result asker_exchange(int fd, struct xl_exchange *exchange)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = exchange, .data_size_in = sizeof(*exchange),
                .data_out = exchange, .data_size_out = sizeof(*exchange));

    if (bpf_prog_test_run_opts(fd, &run) || run.retval != XDP_PASS)
        return FAIL("the kernel would not run the program for requests: %m");
    return RESULT_OK;
}

enum result asker_ask(int fd, const struct xl_ask *ask, struct xl_answer *answer)
{
    struct xl_exchange exchange = {.ask = *ask};

    TRY(asker_exchange(fd, &exchange));
    *answer = exchange.answer;
    return RESULT_OK;
}

struct xl_ask ask_about(enum xl_question question, struct subject subject, uint64_t amount)
{
    if (subject.kind == XL_KEY_API)
        return (struct xl_ask){.question = question,
                               .api_key = subject.address,
                               .customer = subject.address,
                               .has_key = true,
                               .amount = amount};
    return (struct xl_ask){
        .question = question, .source = subject.address, .family = subject.kind, .amount = amount};
}

void ask_set_cost(struct xl_ask *ask, uint64_t cost)
{
    ask->question = cost ? XL_ASK_REQUEST : XL_ASK_LOOK;
    ask->amount = cost;
}

struct subject ask_subject(const struct xl_ask *ask, const struct xl_rule *rule)
{
    const struct xl_address *digest =
        rule->per_key == XL_BY_CUSTOMER ? &ask->customer : &ask->api_key;

    return subject_under(rule, (struct prefix){ask->source, ask->family, family_bits(ask->family)},
                         ask->has_key ? digest : NULL);
}
