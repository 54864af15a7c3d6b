#include "report/groups.h"

#include <ctype.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/param.h>

#include "policy/grammar/details.h"
#include "policy/text/words.h"
#include "report/figures.h"
#include "report/json.h"
#include "report/table.h"
#include "traffic/fields.h"
#include "util/memory.h"
#include "util/text.h"

static const char *const field_names[GROUP_FIELDS] = {
    [BY_PROTOCOL] = "proto",    [BY_PORT] = "port",
    [BY_SOURCE_PORT] = "sport", [BY_FLAGS] = "flags",
    [BY_LENGTH] = "length",     [BY_TTL] = "ttl",
    [BY_SOURCE] = "source",     [BY_DESTINATION] = "destination",
    [BY_VERDICT] = "verdict",
};

_Static_assert((int)BY_TTL == (int)FIELD_TTL, "the numbers come in the same order");

enum result groups_set_fields(struct groups *groups, const char *text)
{
    CLEANUP(words_free) struct words words = {0};
    unsigned given = 0;

    words_append(&words, "--by");
    words_take(&words);
    TRY(words_split_argument(&words, text));
    do {
        const char *word = NULL;
        size_t index = 0;

        TRY(words_need(&words, "fields, like proto,sport,length", &word));
        TRY(keyword_choose(word, "field", field_names, GROUP_FIELDS, &index));
        if (!(given >> index & 1))
            groups->fields[groups->field_count++] = index;
        given |= 1U << index;
    } while (words_accept(&words, ","));
    return words_end(&words, "--by FIELD,FIELD...");
}

static struct group_key key_of(const struct groups *groups, const struct top *top,
                               struct grouping grouping, const struct xl_sample *sample)
{
    const struct fields fields = fields_of(sample);
    struct group_key key = {0};

    for (enum group_field field = 0; field < GROUP_FIELDS; field++)
        key.numbers[field] = FIELD_ABSENT;
    for (size_t i = 0; i < groups->field_count; i++) {
        const enum group_field field = groups->fields[i];

        if (field <= BY_TTL) {
            key.numbers[field] = fields.numbers[field];
        } else if (field == BY_VERDICT) {
            key.numbers[field] = sample->marks & XL_SAMPLE_DROPPED ? sample->reason : XL_PASSED;
        } else if (fields.is_ip) {
            key.numbers[field] = 0;
            key.addresses[field - BY_SOURCE] = grouping_apply(
                grouping, field == BY_SOURCE ? top_sender(top, fields.source)
                                             : subject_of_prefix(fields.destination));
        }
    }
    if (key.numbers[BY_PROTOCOL] == IPPROTO_ICMPV6)
        key.numbers[BY_PROTOCOL] = IPPROTO_ICMP;
    return key;
}

static int compare_keys(const void *a, const void *b)
{
    const struct group_key *left = a, *right = b;

    for (enum group_field field = 0; field < GROUP_FIELDS; field++)
        if (left->numbers[field] != right->numbers[field])
            return left->numbers[field] - right->numbers[field];
    return subject_compare(&left->addresses[0], &right->addresses[0])
               ?: subject_compare(&left->addresses[1], &right->addresses[1]);
}

static int compare_sizes(const void *a, const void *b)
{
    const struct top_counts *left = &((const struct group *)a)->total,
                            *right = &((const struct group *)b)->total;

    return descending(left->passed + left->dropped, right->passed + right->dropped)
               ?: compare_keys(a, b);
}

void groups_rank(struct groups *groups, const struct top *top, struct grouping grouping)
{
    const size_t count = top->samples.count;

    free(groups->items);
    groups->items = allocate(count + 1, sizeof(*groups->items));
    groups->count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct xl_sample *sample = &top->samples.items[i];
        struct group *group = &groups->items[i];

        group->key = key_of(groups, top, grouping, sample);
        group->bytes = sample_weight(sample) * sample->length;
        top_count_sample(top, sample, &group->total, &group->fresh);
    }
    qsort(groups->items, count, sizeof(*groups->items), compare_keys);
    for (size_t i = 0; i < count; i++) {
        const struct group next = groups->items[i];
        struct group *last = groups->count ? &groups->items[groups->count - 1] : NULL;

        if (!last || compare_keys(last, &next)) {
            groups->items[groups->count++] = next;
            continue;
        }
        top_counts_add(&last->total, next.total);
        top_counts_add(&last->fresh, next.fresh);
        last->bytes += next.bytes;
    }
    qsort(groups->items, groups->count, sizeof(*groups->items), compare_sizes);
}

void groups_free(struct groups *groups)
{
    free(groups->items);
    groups->items = NULL;
    groups->count = 0;
}

static struct figure flags_text(uint8_t flags)
{
    struct figure figure = {"none"};
    AUTO_FCLOSE FILE *out = flags ? fmemopen(figure.text, sizeof(figure.text), "w") : NULL;

    if (out) {
        flags_print("", flags, out);
        fflush(out);
    }
    return figure;
}

/* With no group, the field's heading. */
static struct figure field_text(const struct group *group, enum group_field field)
{
    const int32_t number = group ? group->key.numbers[field] : 0;
    struct figure figure = {"-"};

    if (!group) {
        for (size_t i = 0; i <= strlen(field_names[field]); i++)
            figure.text[i] = (char)toupper(field_names[field][i]);
    } else if (number == FIELD_ABSENT) {
        return field == BY_PROTOCOL ? (struct figure){"other"} : figure;
    } else if (field == BY_SOURCE || field == BY_DESTINATION) {
        prefix_format(subject_prefix(group->key.addresses[field - BY_SOURCE]), figure.text);
    } else if (field == BY_VERDICT) {
        text_copy(figure.text, sizeof(figure.text), number ? reason_name(number) : "passed");
    } else if (field == BY_FLAGS) {
        return flags_text(number);
    } else if (field == BY_PROTOCOL && protocol_name(number)) {
        text_copy(figure.text, sizeof(figure.text), protocol_name(number));
    } else {
        snprintf(figure.text, sizeof(figure.text), "%d", number);
    }
    return figure;
}

static bool is_numeric(enum group_field field)
{
    return field == BY_PORT || field == BY_SOURCE_PORT || field == BY_LENGTH || field == BY_TTL;
}

const char *group_line(const struct groups *groups, const struct group *group, size_t first,
                       size_t end, char line[GROUP_LINE_SIZE])
{
    size_t used = 0;

    for (size_t i = 0; i < groups->field_count && used < GROUP_LINE_SIZE; i++) {
        const enum group_field field = groups->fields[i];
        int width = (int)strlen(field_names[field]);

        for (size_t row = first; row < end; row++)
            width = MAX(width, (int)strlen(field_text(&groups->items[row], field).text));
        used += snprintf(line + used, GROUP_LINE_SIZE - used, "%s%*s", i ? "  " : "",
                         is_numeric(field) ? width : -width, field_text(group, field).text);
    }
    return line;
}

void groups_print_table(const struct groups *groups, size_t most)
{
    char alignment[GROUP_FIELDS + sizeof("rrr")] = "";
    CLEANUP(table_free) struct table table = {.alignment = alignment};

    for (size_t i = 0; i < groups->field_count + 3; i++)
        alignment[i] = i >= groups->field_count || is_numeric(groups->fields[i]) ? 'r' : 'l';
    for (size_t i = 0; i < groups->field_count; i++)
        table_cell(&table, "%s", field_text(NULL, groups->fields[i]).text);
    table_row(&table, "PASSED\tDROPPED\tBYTES");
    for (size_t row = 0; row < MIN(groups->count, most); row++) {
        const struct group *group = &groups->items[row];

        for (size_t i = 0; i < groups->field_count; i++)
            table_cell(&table, "%s", field_text(group, groups->fields[i]).text);
        table_cell(&table, "%s", count_text(group->total.passed).text);
        table_cell(&table, "%s", count_text(group->total.dropped).text);
        table_cell(&table, "%s", bytes_text(group->bytes).text);
    }
    if (groups->count)
        table_print(&table, stdout);
    else
        puts(TOP_NOBODY);
}

static json_t *field_json(const struct group *group, enum group_field field)
{
    const int32_t number = group->key.numbers[field];

    if (number == FIELD_ABSENT && field != BY_PROTOCOL)
        return json_null();
    return is_numeric(field) ? json_integer(number) : json_string(field_text(group, field).text);
}

static void print_row_json(const void *state, size_t index)
{
    const struct groups *groups = state;
    const struct group *group = &groups->items[index];
    json_t *row = json_object();

    for (size_t i = 0; i < groups->field_count; i++)
        json_object_set_new(row, field_names[groups->fields[i]],
                            field_json(group, groups->fields[i]));
    json_object_update_new(row, json_pack("{sIsIsI}", "passed", (json_int_t)group->total.passed,
                                          "dropped", (json_int_t)group->total.dropped, "bytes",
                                          (json_int_t)group->bytes));
    json_print_part(row);
}

void groups_print_json(const struct groups *groups, size_t most)
{
    json_print_rows(json_object(), "groups", MIN(groups->count, most), print_row_json, groups);
}
