#include "traffic/remark.h"

#include <inttypes.h>
#include <string.h>

#include "kernel/compile/compile.h"
#include "kernel/state/counters.h"
#include "policy/print.h"
#include "policy/quantity.h"
#include "util/memory.h"

#define WEIGHT_LEAD "; 1 in "

static const struct {
    enum xl_sample_mark mark;
    const char *text;
} mark_texts[] = {
    {XL_SAMPLE_ALLOWED, ", allowed"},
    {XL_SAMPLE_REPLY, ", a reply"},
    {XL_SAMPLE_CONNECTED, ", of an open connection"},
    {XL_SAMPLE_ESTABLISHES, ", ends a handshake"},
};

bool sample_is_of_rule(const struct xl_sample *sample, const struct xl_policy *compiled,
                       const struct xl_rule *rule)
{
    if (sample->reason != XL_PASSED)
        return sample->refuser_id == rule->id;
    return sample->generation == compiled->generation && (sample->rules & rule_bit(compiled, rule));
}

static void print_refusal(const struct xl_sample *sample, const struct xl_policy *compiled,
                          FILE *out)
{
    const struct xl_rule *rule =
        sample->refuser_id >= XL_FIRST_RULE_ID ? rule_with_id(compiled, sample->refuser_id) : NULL;

    fputs(sample->marks & XL_SAMPLE_DROPPED ? "dropped" : "passed, but observed", out);
    if (rule)
        fprintf(out, " by rule %s", rule->name);
    fprintf(out, " (%s)", sample->reason < XL_REASONS ? reason_name(sample->reason) : "other");
}

char *remark_write(const struct xl_sample *sample, const struct xl_policy *compiled,
                   uint64_t weight)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);
    const char *lead = " by rule ";

    if (sample->reason != XL_PASSED)
        print_refusal(sample, compiled, out);
    else
        fputs("passed", out);
    for (size_t i = 0; sample->reason == XL_PASSED && i < compiled->rule_count; i++) {
        if (sample_is_of_rule(sample, compiled, &compiled->rules[i])) {
            fprintf(out, "%s%s", lead, compiled->rules[i].name);
            lead = " and ";
        }
    }
    for (size_t i = 0; i < ARRAY_SIZE(mark_texts); i++)
        if (sample->marks & mark_texts[i].mark)
            fputs(mark_texts[i].text, out);
    fprintf(out, WEIGHT_LEAD "%" PRIu64, weight);
    fclose(out);
    return text;
}

struct sample_remark remark_read(const void *text, size_t size)
{
    AUTO_FREE char *ended = format_text("%.*s", (int)size, (const char *)text);
    const char *lead = strstr(ended, WEIGHT_LEAD);
    struct sample_remark remark = {0};

    if (!lead || !integer_parse(lead + strlen(WEIGHT_LEAD), UINT32_MAX, &remark.weight))
        return (struct sample_remark){0};
    for (size_t i = 0; i < ARRAY_SIZE(mark_texts); i++)
        remark.marks |= strstr(ended, mark_texts[i].text) ? mark_texts[i].mark : 0;
    return remark;
}
