#include "report/names.h"

enum result names_refresh(const struct limiter *limiter, bool labels, struct snapshot *names)
{
    if (names->compiled && names->generation == generation_in_force(limiter) &&
        (names->written || !labels))
        return RESULT_OK;
    snapshot_free(names);
    return snapshot_take(limiter, labels ? SNAPSHOT_KEYS : SNAPSHOT_COMPILED, names);
}

const char *name_of_rule_id(const struct xl_policy *compiled, uint32_t id)
{
    const struct xl_rule *rule = rule_with_id(compiled, id);

    return rule ? rule->name : NULL;
}
