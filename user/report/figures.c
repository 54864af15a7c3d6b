#include "report/figures.h"

#include <inttypes.h>
#include <time.h>

#include "policy/text/quantity.h"
#include "util/memory.h"

struct figure count_text(uint64_t count)
{
    struct figure figure = {0};
    char digits[24];
    const int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);

    for (int from = 0, to = 0; from < length; from++) {
        if (from && (length - from) % 3 == 0)
            figure.text[to++] = ',';
        figure.text[to++] = digits[from];
    }
    return figure;
}

struct figure bytes_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct figure figure;
    double size = (double)bytes;
    size_t unit = 0;

    for (; size >= 1024 && unit + 1 < ARRAY_SIZE(units); unit++)
        size /= 1024;
    snprintf(figure.text, sizeof(figure.text), "%.*f %s", unit > 0, size, units[unit]);
    return figure;
}

struct figure span_text(uint64_t ms)
{
    struct figure figure = {"0s"};

    if (ms)
        duration_format(ms < 1000 || ms == XL_FOREVER ? ms : (ms + 999) / 1000 * 1000, figure.text);
    return figure;
}

struct figure utc_text(uint64_t utc_ms)
{
    const time_t seconds = (time_t)(utc_ms / 1000);
    struct figure figure = {0};
    struct tm parts;

    if (gmtime_r(&seconds, &parts))
        strftime(figure.text, sizeof(figure.text), "%FT%TZ", &parts);
    return figure;
}

const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
