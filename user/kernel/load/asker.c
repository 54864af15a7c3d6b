#include "kernel/load/asker.h"

#include <bpf/bpf.h>

#include "kernel/load/chunks.h"
#include "kernel/load/object.h"
#include "util/memory.h"

enum result asker_load(const struct limiter *limiter, int *fd)
{
    return program_load(limiter, PROGRAM_ASK, (struct xl_setup){0}, fd);
}

static enum result run_once(int fd, struct xl_exchange *exchange)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = exchange, .data_size_in = sizeof(*exchange),
                .data_out = exchange, .data_size_out = sizeof(*exchange));

    if (bpf_prog_test_run_opts(fd, &run) || run.retval != XDP_PASS)
        return FAIL("the kernel would not run the program for requests: %m");
    return RESULT_OK;
}

/* To the only hash of maps that the program has. */
static enum result add_chunk(int fd, uint32_t chunk)
{
    uint32_t ids[2 * MAPS];
    struct bpf_prog_info info = {.nr_map_ids = ARRAY_SIZE(ids), .map_ids = (uintptr_t)ids};

    if (bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){sizeof(info)}))
        info.nr_map_ids = 0;
    for (size_t i = 0; i < xl_min(info.nr_map_ids, ARRAY_SIZE(ids)); i++) {
        AUTO_CLOSE const int map = bpf_map_get_fd_by_id(ids[i]);

        if (map_info(map).type == BPF_MAP_TYPE_HASH_OF_MAPS)
            return chunk_add(map, chunk);
    }
    return FAIL("cannot open the table for more clients of the API: %m");
}

enum result asker_exchange(int fd, struct xl_exchange *exchange)
{
    static _Thread_local uint32_t lacking;

    exchange->ask.makes_do = false;
    for (;;) {
        TRY(run_once(fd, exchange));

        const uint32_t chunk = exchange->answer.wanted_chunk;

        if (!chunk)
            return RESULT_OK;
        exchange->ask.makes_do = add_chunk(fd, chunk) != RESULT_OK;
        if (exchange->ask.makes_do && lacking != chunk)
            warning("%s; new ones may go uncounted", error_message());
        lacking = exchange->ask.makes_do ? chunk : 0;
    }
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
