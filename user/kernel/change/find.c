#include "kernel/change/find.h"

#include "kernel/change/replace.h"
#include "util/memory.h"

/* Packets may still be counted in the old tables, so even a reader has to finish the work. */
static enum result resume_replacement(struct limiter *limiter, enum access access)
{
    const bool is_abandoned = limiter_lock_if_abandoned(limiter);
    enum result result = RESULT_OK;

    if (limiter->control->is_staged)
        result = pins_find(&limiter->pins, PREDECESSOR_PIN, &limiter->predecessor);
    if (result == RESULT_OK && (is_abandoned || access != ACCESS_READ))
        result = replacement_resume(limiter);
    if (is_abandoned)
        pins_unlock(&limiter->pins);
    return result;
}

/* Leaves the format at 0 if no limiter is loaded. */
static enum result find(const char *pin_dir, enum access access, struct limiter *limiter,
                        uint32_t *format)
{
    *format = 0;
    TRY(pins_open(pin_dir, access, &limiter->pins));
    if (limiter->pins.folder >= 0)
        TRY(pins_find(&limiter->pins, map_pin_name(MAP_CONTROL), &limiter->maps[MAP_CONTROL]));
    if (limiter->maps[MAP_CONTROL] < 0)
        return RESULT_OK;
    TRY(limiter_read_format(limiter, format));
    if (*format != XL_FORMAT_VERSION)
        return RESULT_OK;
    TRY(limiter_open_maps(limiter));
    return resume_replacement(limiter, access);
}

enum result limiter_find_any(const char *pin_dir, struct limiter **limiter, uint32_t *format)
{
    *limiter = limiter_new();
    return find(pin_dir, ACCESS_CHANGE, *limiter, format);
}

enum result limiter_find(const char *pin_dir, enum access access, struct limiter **limiter)
{
    for (;; limiter_close(limiter)) {
        uint32_t format;

        *limiter = limiter_new();

        const enum result result = find(pin_dir, access, *limiter, &format);

        /* A reader may have opened the maps of two limiters. */
        if (format && access == ACCESS_READ && !limiter_is_pinned_one(*limiter))
            continue;
        if (result != RESULT_OK || !format || format == XL_FORMAT_VERSION)
            return result;
        return FAIL("the limiter in %s was loaded by an earlier release, and goes on limiting; run "
                    "'xdplimit upgrade', which keeps all its state",
                    (*limiter)->pins.path);
    }
}

enum result limiter_follow(struct limiter **limiter)
{
    CLEANUP(limiter_close) struct limiter *other = NULL;
    struct limiter *earlier = *limiter;

    if (limiter_is_current(earlier))
        return RESULT_OK;
    TRY(limiter_find(earlier->pins.path, ACCESS_READ, &other));
    if (map_id(other->maps[MAP_RULES]) != map_id(earlier->maps[MAP_RULES]))
        return FAIL("the limiter was unloaded");
    *limiter = other;
    other = earlier;
    return RESULT_OK;
}

enum result limiter_open(const char *pin_dir, enum access access, struct limiter **limiter)
{
    TRY(limiter_find(pin_dir, access, limiter));
    return (*limiter)->control ? RESULT_OK : limiter_missing(*limiter);
}
