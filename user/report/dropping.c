#include "report/dropping.h"

#include "report/figures.h"

bool dropping_any(const struct floods *floods)
{
    for (size_t i = 0; i < floods->count; i++)
        if (floods->items[i].is_dropping)
            return true;
    return false;
}

json_t *dropping_json(const struct floods *floods)
{
    json_t *all = json_array();

    for (const struct flood *flood = floods->items; flood < floods->items + floods->count; flood++)
        if (flood->is_dropping)
            json_array_append_new(all,
                                  json_pack("{ss ss ss}", "kind", flood->kind, "name", flood->name,
                                            "since", utc_text(flood->since_utc_ms).text));
    return all;
}

void dropping_add_rows(const struct floods *floods, struct table *table)
{
    for (const struct flood *flood = floods->items; flood < floods->items + floods->count;
         flood++) {
        if (!flood->is_dropping)
            continue;
        table_cell(table, "dropping");
        table_cell(table, "%s %s, since %s", flood->kind, flood->name,
                   utc_text(flood->since_utc_ms).text);
    }
}
