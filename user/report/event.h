/* One event, for people and for programs. */
#pragma once

#include "kernel/state/events.h"
#include "report/json.h"

/* Only if the event has an address. */
struct subject event_subject(const struct xl_event *event);

bool event_names_key(const struct xl_event *event);

/* "refusal", "ban" and so on. */
const char *event_kind_name(const struct xl_event *event);

/* What happened, safe for a terminal. `labels` may be NULL. The caller frees it. */
char *event_describe(const struct xl_event *event, const struct policy *labels);

json_t *event_json(const struct xl_event *event, const struct policy *labels);
