#include "report/event.h"

#include <string.h>

#include "kernel/state/counters.h"
#include "report/figures.h"
#include "util/memory.h"
#include "util/text.h"

static const char *const kind_names[XL_EVENT_KINDS] = {
    [XL_EVENT_REFUSAL] = "refusal", [XL_EVENT_OBSERVED] = "observed",
    [XL_EVENT_BAN] = "ban",         [XL_EVENT_UNBAN] = "unban",
    [XL_EVENT_POLICY] = "policy",   [XL_EVENT_INTERFACE] = "interface",
    [XL_EVENT_CREDIT] = "credit",   [XL_EVENT_FLOOD] = "flood",
};

/* The stored texts, ended and made printable. */
struct wording {
    char source[SUBJECT_TEXT_SIZE];
    char rule[XL_NAME_SIZE];
    char text[XL_EVENT_TEXT_SIZE];
};

struct subject event_subject(const struct xl_event *event)
{
    return (struct subject){event->address, event->key_kind, .length = event->prefix_length};
}

bool event_names_key(const struct xl_event *event)
{
    return event->has_address && event->key_kind == XL_KEY_API;
}

const char *event_kind_name(const struct xl_event *event)
{
    return event->kind < XL_EVENT_KINDS ? kind_names[event->kind] : "other";
}

static struct wording wording_of(const struct xl_event *event, const struct policy *labels)
{
    struct wording wording = {0};
    struct xl_event ended = *event;

    ended.rule[sizeof(ended.rule) - 1] = ended.text[sizeof(ended.text) - 1] = '\0';
    text_copy_printable(wording.rule, sizeof(wording.rule), ended.rule);
    text_copy_printable(wording.text, sizeof(wording.text), ended.text);
    if (event->kind == XL_EVENT_FLOOD && !*wording.rule && event->reason < XL_REASONS)
        snprintf(wording.rule, sizeof(wording.rule), "guard %s", reason_name(event->reason));
    if (event->has_address)
        subject_format(event_subject(event), labels, wording.source);
    return wording;
}

static char *describe_ban(const struct xl_event *event, const struct wording *wording)
{
    return format_text(
        "%s banned %s%s by %s%s%s%s", event->has_address ? wording->source : wording->text,
        event->duration_ms == XL_FOREVER ? "" : "for ", span_text(event->duration_ms).text,
        *wording->rule ? "rule " : "hand", wording->rule,
        event->has_address && *wording->text ? ": " : "", event->has_address ? wording->text : "");
}

char *event_describe(const struct xl_event *event, const struct policy *labels)
{
    const struct wording wording = wording_of(event, labels);

    switch (event->kind) {
    case XL_EVENT_REFUSAL:
    case XL_EVENT_OBSERVED:
        return format_text("%s%s went over %s%s%s", event->is_destination ? "traffic to " : "",
                           event->has_address ? wording.source : "the total",
                           strchr(wording.rule, ' ') ? "" : "rule ", wording.rule,
                           event->kind == XL_EVENT_OBSERVED ? ", and was let through" : "");
    case XL_EVENT_FLOOD:
        return format_text("%s%s %s%s", strchr(wording.rule, ' ') ? "" : "rule ", wording.rule,
                           event->duration_ms ? "ceased to drop, after " : "began to drop",
                           event->duration_ms ? span_text(xl_max(event->duration_ms, 1000)).text
                                              : "");
    case XL_EVENT_BAN:
        return describe_ban(event, &wording);
    case XL_EVENT_UNBAN:
        if (!event->has_address)
            return format_text("%s", wording.text);
        return format_text("%s unbanned%s%s", wording.source, *wording.text ? ": " : "",
                           wording.text);
    case XL_EVENT_CREDIT:
        return format_text("%s was credited %s under rule %s, for %s", wording.source, wording.text,
                           wording.rule, span_text(event->duration_ms).text);
    default:
        return format_text("%s", wording.text);
    }
}

json_t *event_json(const struct xl_event *event, const struct policy *labels)
{
    const struct wording wording = wording_of(event, labels);
    AUTO_FREE char *description = event_describe(event, labels);
    json_t *object =
        json_pack("{ss sI ss so ss? so}", "time", utc_text(event->utc_ms).text, "utc_ms",
                  (json_int_t)event->utc_ms, "kind", event_kind_name(event), "source",
                  event->has_address ? json_text(wording.source) : json_null(), "rule",
                  *wording.rule ? wording.rule : NULL, "text", json_text(description));

    if (event->is_destination) {
        json_object_set_new(object, "source", json_null());
        json_object_set_new(object, "destination", json_string(wording.source));
    }
    if (event->kind == XL_EVENT_FLOOD) {
        json_object_set_new(object, "state", json_string(event->duration_ms ? "ceased" : "began"));
        json_object_set_new(object, "seconds",
                            event->duration_ms
                                ? json_integer((json_int_t)(event->duration_ms + 999) / 1000)
                                : json_null());
    }
    if (event->kind == XL_EVENT_BAN) {
        json_object_set_new(object, "seconds",
                            event->duration_ms == XL_FOREVER
                                ? json_null()
                                : json_integer((json_int_t)(event->duration_ms + 999) / 1000));
        json_object_set_new(object, "reason", json_string(event->has_address ? wording.text : ""));
    }
    if (event->kind == XL_EVENT_CREDIT) {
        json_object_set_new(object, "amount", json_integer(strtoll(wording.text, NULL, 10)));
        json_object_set_new(object, "seconds",
                            json_integer((json_int_t)(event->duration_ms + 999) / 1000));
    }
    return object;
}
