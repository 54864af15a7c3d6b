#include "api.h"

#include "kernel/change/commit.h"
#include "kernel/state/credits.h"
#include "policy/grammar/file.h"
#include "policy/grammar/match.h"

void api_open(struct api *api, uint32_t sources)
{
    *api = (struct api){0};
    rig_open(&api->rig, PROGRAM_XDP, (struct rig_options){.sources = sources});
}

void api_close(struct api *api)
{
    judge_close(&api->judge);
    snapshot_free(&api->snapshot);
    rig_close(&api->rig);
}

/* In the order of the keys, as a list must be. */
struct xl_address api_key(unsigned key)
{
    return (struct xl_address){(uint64_t)key << 32, key * XL_GOLDEN_RATIO};
}

static enum result make_keys(void *state __attribute__((unused)), struct key_list *list)
{
    for (unsigned i = 0, count = strtoul(list->path + 1, NULL, 10); i < count; i++) {
        struct api_key key = {.digest = api_key(i + 1)};

        snprintf(key.label, sizeof(key.label), "c%u", i / 2);
        key_list_add(list, key, &(struct key_amount){NO_AMOUNT, NO_AMOUNT});
    }
    return RESULT_OK;
}

void api_apply(struct api *api, const char *text)
{
    AUTO_FCLOSE FILE *in = fmemopen((char *)text, strlen(text), "r");
    CLEANUP(policy_free) struct policy *policy = NULL;
    const struct policy_source source = {in, "policy", "/", .loader = {.load_keys = make_keys}};

    ASSERT_OK(policy_read_stream(source, &(struct statement_context){0}, &policy));
    ASSERT_OK(policy_commit(api->rig.limiter, policy));
    snapshot_free(&api->snapshot);
    ASSERT_OK(snapshot_take(api->rig.limiter, SNAPSHOT_KEYS, &api->snapshot));
    ASSERT_OK(judge_follow(&api->judge, api->rig.limiter, &api->snapshot));
}

struct ask api_question(const struct api *api, struct call_by call)
{
    const struct policy *policy = api->snapshot.written;
    const struct xl_policy *compiled = api->snapshot.compiled;
    struct ask ask = {
        .source = call.source.length ? call.source
                                     : (struct prefix){{0xc0000207ULL << 32, 0}, XL_IPV4, 32},
        .cost = call.only_looks || !call.cost ? 1 : call.cost,
        .only_looks = call.only_looks,
        .has_key = call.key > 0,
    };

    for (size_t number = 0; number < compiled->rule_count; number++)
        ask.rules |= (uint64_t)names_take(&matcher_numbered(policy, compiled, number)->routes,
                                          call.route ?: "")
                     << number;
    if (call.subject) {
        static char name[KEY_LABEL_SIZE];

        ask.subject = subject_identify(call.subject, name);
        ask.subject_name = name;
    }
    if (call.amount)
        ask.amounts[ask.amount_count++] =
            (struct own_amount){rule_written_at(compiled, 0)->id, call.amount};
    if (call.key) {
        ask.api_key = api_key(call.key);
        ask.customer = customer_digest(policy, ask.api_key);
        ask.key_rules = rules_naming_tier(policy, compiled, policy->key_lists->tier).from;
    }
    return ask;
}

enum fate api_call(struct api *api, struct call_by call)
{
    struct judgement answer = {.ask = api_question(api, call)};

    if (!judge_request(&api->judge, &answer))
        cr_assert_fail("the policy has changed");
    if (answer.verdict.reason == XL_PASSED)
        return PASSED;
    return answer.verdict.reason == XL_REASON_BAN ? BANNED : LIMITED;
}

unsigned api_calls(struct api *api, unsigned count, struct call_by call)
{
    unsigned passed = 0;

    while (count--)
        passed += api_call(api, call) == PASSED;
    return passed;
}

void api_settle(struct api *api, int64_t correction, uint64_t age_ms, struct call_by call)
{
    call.cost = labs(correction);

    struct judgement answer = {.ask = api_question(api, call)};

    cr_assert(
        judge_settle(&api->judge, &answer, &(struct settlement){correction < 0, .age_ms = age_ms}));
}

struct budget api_budget(const struct api *api, const char *rule, struct call_by call)
{
    const struct xl_rule *compiled = rule_of(&api->rig, rule);
    const struct ask ask = api_question(api, call);

    return ledger_budget_for(api->rig.limiter, compiled, ask_subject(&ask, compiled),
                             api->rig.now_ms, ask.cost);
}

void api_credit(struct api *api, const char *customer, const char *rule, uint64_t amount)
{
    const struct limiter *limiter = api->rig.limiter;
    const struct xl_rule *compiled = rule_of(&api->rig, rule);
    struct subject subject;

    ASSERT_OK(credit_subject(api->snapshot.written, compiled, customer, &subject));
    credit_put(limiter, compiled, subject, credit_with(limiter, compiled, subject, amount));
}
