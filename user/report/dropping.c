#include "report/dropping.h"

#include "report/figures.h"

bool dropping_any(const struct droppers *droppers)
{
    for (size_t i = 0; i < droppers->count; i++)
        if (droppers->items[i].is_dropping)
            return true;
    return false;
}

json_t *dropping_json(const struct droppers *droppers)
{
    json_t *all = json_array();

    for (const struct dropper *dropper = droppers->items;
         dropper < droppers->items + droppers->count; dropper++)
        if (dropper->is_dropping)
            json_array_append_new(all, json_pack("{ss ss ss}", "kind", dropper->kind, "name",
                                                 dropper->name, "since",
                                                 utc_text(dropper->since_utc_ms).text));
    return all;
}

void dropping_add_rows(const struct droppers *droppers, struct table *table)
{
    for (const struct dropper *dropper = droppers->items;
         dropper < droppers->items + droppers->count; dropper++) {
        if (!dropper->is_dropping)
            continue;
        table_cell(table, "dropping");
        table_cell(table, "%s %s, since %s", dropper->kind, dropper->name,
                   utc_text(dropper->since_utc_ms).text);
    }
}
