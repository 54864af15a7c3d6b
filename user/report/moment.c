#include "report/moment.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

#include "policy/quantity.h"

enum {
    MAX_EPOCH_DIGITS = 11, /* more would be milliseconds */
};

/* These move `*at` past what they accept. */
static bool take(const char **at, const char *any_of)
{
    if (!**at || !strchr(any_of, **at))
        return false;
    (*at)++;
    return true;
}

static bool take_digits(const char **at, int digits, int *value)
{
    for (*value = 0; digits > 0; digits--, (*at)++) {
        if (!isdigit((unsigned char)**at))
            return false;
        *value = *value * 10 + (**at - '0');
    }
    return true;
}

/* A fraction, as logs have, is dropped. */
static bool take_seconds(const char **at, int *seconds)
{
    if (!take_digits(at, 2, seconds))
        return false;
    if (!take(at, ".,"))
        return true;

    const size_t digits = strspn(*at, "0123456789");

    *at += digits;
    return digits;
}

static bool take_zone(const char **at, int *east_seconds)
{
    int hours = 0, minutes = 0;

    take(at, " ");
    if (strcasecmp(*at, "UTC") == 0)
        *at += strlen(*at);

    const int sign = **at == '-' ? -1 : 1;

    if (take(at, "Zz") || !take(at, "+-"))
        return true;
    if (!take_digits(at, 2, &hours) || ((take(at, ":") || **at) && !take_digits(at, 2, &minutes)))
        return false;
    *east_seconds = sign * (hours * 3600 + minutes * 60);
    return hours < 24 && minutes < 60;
}

/* strptime() is too lenient for this: it takes 2026-1-2, and a 31st of any month. */
static bool split_date(const char *at, struct tm *parts, int *east_seconds)
{
    if (!take_digits(&at, 4, &parts->tm_year) || !take(&at, "-") ||
        !take_digits(&at, 2, &parts->tm_mon))
        return false;
    parts->tm_year -= 1900;
    parts->tm_mon -= 1;
    parts->tm_mday = 1;
    if (!*at)
        return true;
    if (!take(&at, "-") || !take_digits(&at, 2, &parts->tm_mday))
        return false;
    if (!*at)
        return true;
    if (!take(&at, "Tt ") || !take_digits(&at, 2, &parts->tm_hour) || !take(&at, ":") ||
        !take_digits(&at, 2, &parts->tm_min))
        return false;
    if (take(&at, ":") && !take_seconds(&at, &parts->tm_sec))
        return false;
    return take_zone(&at, east_seconds) && !*at;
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
