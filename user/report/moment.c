#include "report/moment.h"

#include <ctype.h>
#include <regex.h>
#include <string.h>
#include <time.h>

#include "policy/text/quantity.h"
#include "util/memory.h"

enum {
    MAX_EPOCH_DIGITS = 11, /* more would be milliseconds */
};

/* strptime() is too lenient: it takes 2026-1-2. A fraction of a second is dropped. */
#define TWO  "([0-9]{2})"
#define TIME "[T ]" TWO ":" TWO "(:" TWO "([.,][0-9]+)?)?"
#define ZONE " ?(Z|UTC|([+-])([01][0-9]|2[0-3])(:?([0-5][0-9]))?)?"
#define DATE "^([0-9]{4})-" TWO "(-" TWO "(" TIME ZONE ")?)?$"

/* Its groups. */
enum date_part {
    YEAR = 1,
    MONTH = 2,
    DAY = 4,
    HOUR = 6,
    MINUTE = 7,
    SECOND = 9,
    ZONE_SIGN = 12,
    ZONE_HOURS = 13,
    ZONE_MINUTES = 15,
    DATE_PARTS,
};

static bool split_date(const char *text, struct tm *time, int *east_seconds)
{
    CLEANUP(regfree) regex_t pattern = {0};
    regmatch_t parts[DATE_PARTS];
    int numbers[DATE_PARTS] = {0};

    if (regcomp(&pattern, DATE, REG_EXTENDED | REG_ICASE) ||
        regexec(&pattern, text, DATE_PARTS, parts, 0))
        return false;
    for (enum date_part part = YEAR; part < DATE_PARTS; part++)
        for (regoff_t at = parts[part].rm_so; at < parts[part].rm_eo && isdigit(text[at]); at++)
            numbers[part] = numbers[part] * 10 + text[at] - '0';
    *time = (struct tm){.tm_year = numbers[YEAR] - 1900,
                        .tm_mon = numbers[MONTH] - 1,
                        .tm_mday = parts[DAY].rm_so < 0 ? 1 : numbers[DAY],
                        .tm_hour = numbers[HOUR],
                        .tm_min = numbers[MINUTE],
                        .tm_sec = numbers[SECOND]};
    *east_seconds = numbers[ZONE_HOURS] * 3600 + numbers[ZONE_MINUTES] * 60;
    if (*east_seconds && text[parts[ZONE_SIGN].rm_so] == '-')
        *east_seconds = -*east_seconds;
    return true;
}

static enum result not_a_time(const char *text)
{
    return BAD_INPUT("'%.60s' is not a time; write how long ago, like 10min or 2h, or a date in "
                     "UTC, like 2026-12-31 or 2026-12-31T10:00",
                     text);
}

static enum result date_parse(const char *text, uint64_t *utc_ms)
{
    struct tm typed = {0};
    int east_seconds = 0;

    if (!split_date(text, &typed, &east_seconds))
        return not_a_time(text);

    struct tm normal = typed;
    const int64_t seconds = timegm(&normal) - east_seconds;

    if (normal.tm_mon != typed.tm_mon || normal.tm_mday != typed.tm_mday ||
        normal.tm_hour != typed.tm_hour || normal.tm_min != typed.tm_min)
        return BAD_INPUT("there is no such time as '%s'; write year-month-day, then hours from 00 "
                         "to 23",
                         text);
    *utc_ms = seconds < 0 ? 0 : (uint64_t)seconds * 1000;
    return RESULT_OK;
}

static enum result epoch_parse(const char *text, uint64_t *utc_ms)
{
    const size_t digits = strspn(text + 1, "0123456789");

    if (!digits || digits > MAX_EPOCH_DIGITS || text[1 + digits])
        return BAD_INPUT("'%.60s' is not a time; after the @ write whole seconds since 1970", text);
    *utc_ms = 0;
    for (const char *digit = text + 1; *digit; digit++)
        *utc_ms = *utc_ms * 10 + (uint64_t)(*digit - '0') * 1000;
    return RESULT_OK;
}

static bool resembles_date(const char *text)
{
    const size_t digits = strspn(text, "0123456789");

    return !text[digits] && (digits >= 8 || (digits == 4 && strncmp(text, "20", 2) == 0));
}

enum result moment_parse(const char *text, uint64_t now_utc_ms, uint64_t *utc_ms)
{
    uint64_t ago_ms = 0;

    if (*text == '@')
        return epoch_parse(text, utc_ms);
    if (strchr(text, '-'))
        return date_parse(text, utc_ms);
    /* A duration may be bare seconds, but 2026 and 20261231 are more likely meant as dates. */
    if (duration_parse(text, &ago_ms) != RESULT_OK || ago_ms == XL_FOREVER || resembles_date(text))
        return not_a_time(text);
    *utc_ms = ago_ms < now_utc_ms ? now_utc_ms - ago_ms : 0;
    return RESULT_OK;
}
