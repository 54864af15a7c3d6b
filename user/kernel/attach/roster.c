#include "kernel/attach/roster.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "kernel/load/notes.h"
#include "kernel/state/events.h"
#include "util/memory.h"
#include "util/text.h"

static char *note_name(void)
{
    return format_text("roster_%" PRIu64, netns_current());
}

enum result roster_read(const struct limiter *limiter, struct roster *roster)
{
    CLEANUP(note_free) struct note note = {0};
    AUTO_FREE char *name = note_name();

    *roster = (struct roster){0};
    TRY(note_read(limiter, name, &note));
    for (size_t i = 0; i < note.size / sizeof(*roster->items); i++)
        APPEND(roster->items, roster->count, ((struct roster_entry *)note.bytes)[i]);
    return RESULT_OK;
}

void roster_free(struct roster *roster)
{
    free(roster->items);
    *roster = (struct roster){0};
}

enum result roster_write(const struct limiter *limiter, const struct roster *roster)
{
    AUTO_FREE char *name = note_name();

    return note_write(limiter, name, roster->items, roster->count * sizeof(*roster->items));
}

bool is_pattern(const char *name)
{
    return strpbrk(name, "*?[");
}

/* Whoever writes `*` does not mean to limit what the host says to itself. */
bool pattern_matches(const char *pattern, const char *name)
{
    return !strcmp(pattern, name) || (strcmp(name, "lo") != 0 && !fnmatch(pattern, name, 0));
}

struct roster_entry *roster_find(const struct roster *roster, const char *name)
{
    for (size_t i = 0; i < roster->count; i++)
        if (!strcmp(roster->items[i].name, name))
            return &roster->items[i];
    return NULL;
}

const struct roster_entry *roster_pattern_for(const struct roster *roster, const char *name)
{
    for (size_t i = 0; i < roster->count; i++) {
        const struct roster_entry *entry = &roster->items[i];

        if (!entry->is_excluded && is_pattern(entry->name) && pattern_matches(entry->name, name))
            return entry;
    }
    return NULL;
}

const struct roster_entry *roster_entry_for(const struct roster *roster, const char *name)
{
    const struct roster_entry *entry =
        roster_find(roster, name) ?: roster_pattern_for(roster, name);

    return entry && !entry->is_excluded ? entry : NULL;
}

bool roster_covers(const struct roster *roster, const char *name, enum attach_mode mode)
{
    const struct roster_entry *entry = roster_entry_for(roster, name);

    return entry && entry->mode == mode;
}

struct roster_entry *roster_put(struct roster *roster, const char *name, enum attach_mode mode)
{
    struct roster_entry entry = {.mode = mode}, *place = roster_find(roster, name);

    text_copy(entry.name, sizeof(entry.name), name);
    if (!place) {
        APPEND(roster->items, roster->count, entry);
        place = &roster->items[roster->count - 1];
    }
    *place = entry;
    return place;
}

bool roster_drop(struct roster *roster, const char *name)
{
    struct roster_entry *entry = roster_find(roster, name);

    if (entry)
        memmove(entry, entry + 1, (roster->items + --roster->count - entry) * sizeof(*entry));
    return entry;
}

enum result roster_release(struct roster *roster, const char *name)
{
    char main_name[IF_NAMESIZE];
    uint32_t ifindex, other;

    TRY(interface_index(name, &ifindex));
    TRY(interface_name(ifindex, main_name));
    roster_drop(roster, name);
    for (size_t i = roster->count; ifindex && i-- > 0;) {
        TRY(interface_index(roster->items[i].name, &other));
        if (other == ifindex)
            roster_drop(roster, roster->items[i].name);
    }
    if (roster_pattern_for(roster, ifindex ? main_name : name))
        roster_put(roster, ifindex ? main_name : name, MODE_AUTO)->is_excluded = true;
    return RESULT_OK;
}

static void print_surplus(const struct roster *roster, const struct roster *other, char sign,
                          FILE *out)
{
    for (size_t i = 0; i < roster->count; i++) {
        const struct roster_entry *entry = &roster->items[i];
        const struct roster_entry *same = roster_find(other, entry->name);

        if (!entry->is_excluded && (!same || memcmp(same, entry, sizeof(*entry)) != 0) &&
            !if_nametoindex(entry->name))
            fprintf(out, "%c interface %s %s\n", sign, entry->name, attach_mode_name(entry->mode));
    }
}

void roster_print_difference(const struct roster *before, const struct roster *after, FILE *out)
{
    print_surplus(before, after, '-', out);
    print_surplus(after, before, '+', out);
}

static bool is_listed(const struct wanted_interfaces *wanted, uint32_t ifindex)
{
    for (size_t i = 0; i < wanted->count; i++)
        if (wanted->items[i].ifindex == ifindex)
            return true;
    return false;
}

enum result roster_resolve(const struct roster *roster, struct wanted_interfaces *wanted)
{
    CLEANUP(interfaces_free) struct if_nameindex *interfaces = NULL;
    bool has_pattern = false;

    *wanted = (struct wanted_interfaces){0};
    for (size_t i = 0; i < roster->count; i++) {
        struct wanted_interface named = {.entry = &roster->items[i]};

        has_pattern |= is_pattern(named.entry->name);
        if (named.entry->is_excluded || is_pattern(named.entry->name))
            continue;
        TRY(interface_index(named.entry->name, &named.ifindex));
        TRY(interface_name(named.ifindex, named.name));
        if (!*named.name) {
            named.ifindex = 0;
            text_copy(named.name, sizeof(named.name), named.entry->name);
        }
        APPEND(wanted->items, wanted->count, named);
    }
    if (has_pattern)
        TRY(interfaces_list(&interfaces));
    for (const struct if_nameindex *at = interfaces; at && at->if_index; at++) {
        struct wanted_interface matched = {"", at->if_index, roster_entry_for(roster, at->if_name)};

        text_copy(matched.name, sizeof(matched.name), at->if_name);
        if (matched.entry && !is_listed(wanted, at->if_index))
            APPEND(wanted->items, wanted->count, matched);
    }
    return RESULT_OK;
}

void wanted_interfaces_free(struct wanted_interfaces *wanted)
{
    free(wanted->items);
    *wanted = (struct wanted_interfaces){0};
}

const struct link_status *link_of_wanted(const struct link_status *links, size_t count,
                                         const struct wanted_interface *wanted)
{
    for (const struct link_status *link = links; link < links + count; link++)
        if (!link->elsewhere && (link->state == LINK_VANISHED ? !strcmp(link->name, wanted->name)
                                                              : link->ifindex == wanted->ifindex))
            return link;
    return NULL;
}

enum result links_add_awaited(const struct limiter *limiter, struct link_status *links, size_t room,
                              size_t *count)
{
    CLEANUP(roster_free) struct roster roster = {0};
    CLEANUP(wanted_interfaces_free) struct wanted_interfaces wanted = {0};

    TRY(roster_read(limiter, &roster));
    TRY(roster_resolve(&roster, &wanted));
    for (size_t i = 0; i < wanted.count && *count < room; i++) {
        const struct wanted_interface *each = &wanted.items[i];
        struct link_status awaited = {.link = NO_LINK,
                                      .state = each->ifindex ? LINK_DETACHED : LINK_VANISHED,
                                      .mode = each->entry->mode,
                                      .ifindex = each->ifindex};

        text_copy(awaited.name, sizeof(awaited.name), each->name);
        if (!link_of_wanted(links, *count, each))
            links[(*count)++] = awaited;
    }
    return RESULT_OK;
}

enum result links_reclaim(struct limiter *limiter)
{
    CLEANUP(roster_free) struct roster roster = {0};
    struct link_status links[XL_MAX_LINKS];
    size_t count;

    TRY(roster_read(limiter, &roster));
    TRY(links_status(limiter, links, &count));
    for (const struct link_status *link = links; link < links + count; link++) {
        const enum attach_mode mode = limiter->control->links[link->link].wanted_mode;

        if (link->state != LINK_VANISHED)
            continue;
        if (!link->elsewhere && !roster_covers(&roster, link->name, mode)) {
            roster_put(&roster, link->name, mode);
            TRY(roster_write(limiter, &roster));
        }

        AUTO_FREE char *text = format_text("%s has vanished", link->name);

        link_forget(limiter, link->link);
        event_log(limiter, XL_EVENT_INTERFACE, NULL, 0, text);
    }
    return RESULT_OK;
}
