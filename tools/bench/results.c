#include "results.h"

#include <math.h>
#include <string.h>

#include "util/memory.h"

void mean_add(struct mean *mean, double value)
{
    mean->count++;
    mean->logarithms += log(value);
}

double mean_value(struct mean mean)
{
    return mean.count ? exp(mean.logarithms / (double)mean.count) : NAN;
}

json_t *sample_add(json_t *samples, const char *scene, const char *contender)
{
    json_t *sample = json_pack("{s:s,s:s}", "scene", scene, "contender", contender);

    json_array_append_new(samples, sample);
    return sample;
}

void sample_set(json_t *sample, const char *field, double value)
{
    json_object_set_new(sample, field, json_real(value));
}

static bool has_text(const json_t *sample, const char *field, const char *wanted)
{
    const char *text = json_string_value(json_object_get(sample, field));

    return !wanted || (text && !strcmp(text, wanted));
}

static int compare(const void *left, const void *right)
{
    const double a = *(const double *)left;
    const double b = *(const double *)right;

    return (a > b) - (a < b);
}

struct summary summarize(const json_t *samples, const char *scene, const char *contender,
                         const char *field)
{
    AUTO_FREE double *values = allocate(json_array_size(samples), sizeof(*values));
    size_t count = 0;
    size_t index;
    const json_t *sample;

    json_array_foreach(samples, index, sample) {
        const json_t *value = json_object_get(sample, field);

        if (value && has_text(sample, "scene", scene) && has_text(sample, "contender", contender))
            values[count++] = json_number_value(value);
    }
    if (!count)
        return (struct summary){0, NAN, NAN, NAN};
    qsort(values, count, sizeof(*values), compare);
    return (struct summary){
        .count = count,
        .median = (values[(count - 1) / 2] + values[count / 2]) / 2,
        .low = values[0],
        .high = values[count - 1],
    };
}

bool did_job(const json_t *samples, const char *scene, const char *contender)
{
    return summarize(samples, scene, contender, "did_job").low > 0;
}
