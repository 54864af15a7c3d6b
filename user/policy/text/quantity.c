#include "policy/text/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "policy/text/words.h"
#include "util/memory.h"
#include "util/text.h"

#define SECOND 1000ULL
#define MINUTE (60 * SECOND)
#define HOUR   (60 * MINUTE)
#define DAY    (24 * HOUR)

/* Far from overflow when added to any clock. */
#define MAX_DURATION_MS (36500 * DAY)

/* Holds MAX_DIGITS digits times the largest scale, 8 * 2^40. */
typedef unsigned __int128 wide;
enum {
    MAX_DIGITS = 24
};

/* numerator / denominator, so that decimals are exact. */
struct decimal {
    wide numerator;
    wide denominator;
};

struct scale {
    const char *name;
    uint64_t value;
};

static const struct scale time_units[] = {
    {"ms", 1},          {"msec", 1},         {"s", SECOND}, {"sec", SECOND}, {"secs", SECOND},
    {"second", SECOND}, {"seconds", SECOND}, {"m", MINUTE}, {"min", MINUTE}, {"mins", MINUTE},
    {"minute", MINUTE}, {"minutes", MINUTE}, {"h", HOUR},   {"hr", HOUR},    {"hour", HOUR},
    {"hours", HOUR},    {"d", DAY},          {"day", DAY},  {"days", DAY},   {"w", 7 * DAY},
    {"week", 7 * DAY},  {"weeks", 7 * DAY},
};

bool integer_parse(const char *text, uint32_t maximum, uint32_t *value)
{
    char *end = NULL;
    const unsigned long long parsed = strtoull(text, &end, 10);

    *value = parsed;
    return isdigit((unsigned char)*text) && !*end && parsed <= maximum;
}

/* Moves `text` past DIGITS or DIGITS.DIGITS. */
static bool decimal_take(const char **text, struct decimal *number)
{
    const char *at = *text;
    bool in_fraction = false;
    size_t digits = 0;

    *number = (struct decimal){0, 1};
    for (;; at++) {
        if (*at == '.' && digits && !in_fraction && isdigit((unsigned char)at[1])) {
            in_fraction = true;
            continue;
        }
        if (!isdigit((unsigned char)*at))
            break;
        if (++digits > MAX_DIGITS)
            return false;
        number->numerator = number->numerator * 10 + (unsigned)(*at - '0');
        number->denominator *= in_fraction ? 10 : 1;
    }
    *text = at;
    return digits > 0;
}

/* Moves `text` past k, M, G or T, or their binary forms such as Mi. */
static uint64_t multiplier_take(const char **text)
{
    static const char letters[] = "kmgt";
    const char *letter = **text ? strchr(letters, tolower((unsigned char)**text)) : NULL;
    uint64_t multiplier = 1;

    if (!letter)
        return multiplier;

    const bool binary = tolower((unsigned char)(*text)[1]) == 'i';
    for (const char *step = letters; step <= letter; step++)
        multiplier *= binary ? 1024 : 1000;
    *text += binary ? 2 : 1;
    return multiplier;
}

enum result amount_parse(const char *text, uint64_t *amount, enum xl_unit *unit)
{
    const char *suffix = text;
    struct decimal number;
    const bool numeric = decimal_take(&suffix, &number);
    const int digits = (int)(suffix - text);
    const char *measure = suffix;
    const uint64_t multiplier = multiplier_take(&measure);
    const bool bits = keyword_is(measure, "bit") || keyword_is(measure, "bits");
    const bool bytes =
        strcmp(measure, "B") == 0 || keyword_is(measure, "byte") || keyword_is(measure, "bytes");

    if (numeric && strcmp(measure, "b") == 0)
        return BAD_INPUT("'%s' could be bits or bytes; write %sit or %.*sB", text, text,
                         (int)(measure - text), text);
    if (numeric && strcmp(suffix, "m") == 0)
        return BAD_INPUT("'%s' is ambiguous; write %.*sM for millions, %.*sMB for megabytes or "
                         "%.*smbit for megabits",
                         text, digits, text, digits, text, digits, text);
    if (!numeric || (!bits && !bytes && (*measure || measure - suffix > 1)))
        return BAD_INPUT("'%.60s' is not an amount; write one like 100, 1.5k, 10MB or 100mbit",
                         text);
    /* Much of the world writes a thousand as 1.000. */
    if (number.denominator > 1 && multiplier == 1)
        return BAD_INPUT("'%s' is not a plain whole number; write 1500 or 1.5k, and for a "
                         "fraction of a rate use a longer period, like 1/2s",
                         text);

    const wide numerator = number.numerator * multiplier;
    const wide denominator = number.denominator * (bits ? 8 : 1);
    const wide value = numerator / denominator;
    const bool negligible = (bits || bytes) && value >= 1000;

    if (value > XL_MAX_AMOUNT)
        return BAD_INPUT("'%s' is too large; the most is %llu", text, XL_MAX_AMOUNT);
    if (numerator % denominator && !negligible)
        return BAD_INPUT("'%s' is not a whole number%s; round it", text,
                         bits || bytes ? " of bytes" : "");
    *amount = (uint64_t)value;
    *unit = bits || bytes ? XL_BYTES : XL_PACKETS;
    return RESULT_OK;
}

enum result count_parse(const char *text, uint64_t *count)
{
    enum xl_unit unit = XL_PACKETS;

    if (!isdigit((unsigned char)*text))
        return BAD_INPUT("'%.60s' is not a count; write one like 1000, 10k or 1.5M", text);
    TRY(amount_parse(text, count, &unit));
    if (unit == XL_BYTES)
        return BAD_INPUT("'%s' is a size; write a count, like 1000, 10k or 1.5M", text);
    return RESULT_OK;
}

/* Moves `text` past a unit of time. 0 if there is none. */
static uint64_t time_unit_take(const char **text)
{
    size_t length = 0;

    while (isalpha((unsigned char)(*text)[length]))
        length++;
    for (size_t i = 0; i < ARRAY_SIZE(time_units); i++) {
        if (strlen(time_units[i].name) == length &&
            strncasecmp(*text, time_units[i].name, length) == 0) {
            *text += length;
            return time_units[i].value;
        }
    }
    return 0;
}

enum span_kind {
    SPAN_DURATION, /* may be a bare number of seconds */
    SPAN_PERIOD,   /* may be a bare unit */
};

/* Sums terms such as 3h59m58s, each in a smaller unit than the one before. */
static bool span_parse(const char *text, enum span_kind kind, wide *ms)
{
    uint64_t previous = UINT64_MAX;

    *ms = 0;
    do {
        const bool first = previous == UINT64_MAX;
        struct decimal number = {1, 1};

        if (!(first && kind == SPAN_PERIOD && isalpha((unsigned char)*text)) &&
            !decimal_take(&text, &number))
            return false;
        /* On its own, a capital M may as well be months. */
        if (first && strcmp(text, "M") == 0)
            return false;

        const bool bare = first && kind == SPAN_DURATION && !*text;
        const uint64_t unit = bare ? SECOND : time_unit_take(&text);
        if (!unit || unit >= previous || number.numerator * unit % number.denominator)
            return false;
        *ms += number.numerator * unit / number.denominator;
        previous = unit;
    } while (*text);
    return true;
}

enum result duration_parse(const char *text, uint64_t *ms)
{
    wide span = 0;

    if (keyword_is(text, "forever") || strcmp(text, "-1") == 0) {
        *ms = XL_FOREVER;
        return RESULT_OK;
    }
    if (!span_parse(text, SPAN_DURATION, &span))
        return BAD_INPUT("'%.60s' is not a duration; write one like 3600, 10min, 3h59m58s, 30d "
                         "or forever",
                         text);
    if (!span)
        return BAD_INPUT("the duration '%s' is no time at all; write one like 10min, or forever",
                         text);
    if (span > (wide)MAX_DURATION_MS)
        return BAD_INPUT("the duration '%s' is over 100 years; write a shorter one, or forever",
                         text);
    *ms = (uint64_t)span;
    return RESULT_OK;
}

static bool is_month(const char *text)
{
    text += *text == '1';
    return keyword_is(text, "month") || keyword_is(text, "mo");
}

enum result rate_parse(const char *text, struct rate *rate, enum xl_unit *unit)
{
    const char *slash = strchr(text, '/');
    wide period = 0;

    if (!slash || slash == text)
        return BAD_INPUT("'%.60s' is not a rate; write an amount and a period with no space, "
                         "like 100/s, 5/10s, 1M/day or 20mbit/s",
                         text);

    AUTO_FREE char *amount = format_text("%.*s", (int)(slash - text), text);
    TRY(amount_parse(amount, &rate->amount, unit));
    if (is_month(slash + 1)) {
        rate->period_ms = XL_MONTH_MS;
        return RESULT_OK;
    }
    if (!span_parse(slash + 1, SPAN_PERIOD, &period))
        return BAD_INPUT(
            "'%.60s' has no valid period; after the slash write s, min, h, day, month, or "
            "a span like 500ms, 10s or 30d",
            text);
    if (period < XL_MIN_PERIOD_MS || period > (wide)XL_MAX_PERIOD_MS)
        return BAD_INPUT("the period of '%s' is too %s; use one from 100ms to 31d", text,
                         period < XL_MIN_PERIOD_MS ? "short" : "long");
    rate->period_ms = (uint64_t)period;
    return RESULT_OK;
}

/* The first scale that divides `value`. Each table ends with one that divides everything. */
static const struct scale *scale_of(const struct scale *scales, uint64_t value)
{
    while (scales->value > 1 && (!value || value % scales->value))
        scales++;
    return scales;
}

const char *amount_format(uint64_t amount, enum xl_unit unit, char text[QUANTITY_TEXT_SIZE])
{
    static const struct scale counts[] = {{"G", 1000000000}, {"M", 1000000}, {"k", 1000}, {"", 1}};
    static const struct scale sizes[] = {
        {"GiB", 1 << 30}, {"GB", 1000000000}, {"gbit", 125000000}, {"MiB", 1 << 20},
        {"MB", 1000000},  {"mbit", 125000},   {"KiB", 1 << 10},    {"kB", 1000},
        {"kbit", 125},    {"B", 1},
    };
    const struct scale *scale = scale_of(unit == XL_BYTES ? sizes : counts, amount);

    if (unit != XL_BYTES && amount == 1000)
        scale = &counts[ARRAY_SIZE(counts) - 1];
    snprintf(text, QUANTITY_TEXT_SIZE, "%" PRIu64 "%s", amount / scale->value, scale->name);
    return text;
}

static const struct scale printed_times[] = {
    {"d", DAY}, {"h", HOUR}, {"min", MINUTE}, {"s", SECOND}, {"ms", 1},
};

enum result term_parse(const char *text, uint64_t *ms)
{
    if (duration_parse(text, ms) != RESULT_OK || *ms > 3653ULL * DAY)
        return BAD_INPUT("a temporary rule cannot last '%.60s'; give a duration like 90s or 10min, "
                         "of up to ten years",
                         text);
    return RESULT_OK;
}

const char *duration_format(uint64_t ms, char text[QUANTITY_TEXT_SIZE])
{
    size_t used = 0;

    text_copy(text, QUANTITY_TEXT_SIZE, ms == XL_FOREVER ? "forever" : "0s");
    for (const struct scale *unit = printed_times; ms && ms != XL_FOREVER; unit++) {
        const bool compound = used || ms % unit->value;

        if (ms >= unit->value)
            used +=
                snprintf(text + used, QUANTITY_TEXT_SIZE - used, "%" PRIu64 "%s", ms / unit->value,
                         compound && unit->value == MINUTE ? "m" : unit->name);
        ms %= unit->value;
    }
    return text;
}

const char *rate_format(struct rate rate, enum xl_unit unit, char text[QUANTITY_TEXT_SIZE])
{
    const struct scale *period = scale_of(printed_times, rate.period_ms);
    const size_t used = strlen(amount_format(rate.amount, unit, text));

    if (rate.period_ms == XL_MONTH_MS)
        snprintf(text + used, QUANTITY_TEXT_SIZE - used, "/month");
    else if (rate.period_ms == period->value)
        snprintf(text + used, QUANTITY_TEXT_SIZE - used, "/%s",
                 period->value == DAY ? "day" : period->name);
    else
        snprintf(text + used, QUANTITY_TEXT_SIZE - used, "/%" PRIu64 "%s",
                 rate.period_ms / period->value, period->name);
    return text;
}
