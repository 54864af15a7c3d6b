/* Lists in JSON. An error leaves the position to the caller. */
#pragma once

#include "policy/readers/line_reader.h"
#include "policy/readers/selection.h"
#include "policy/text/address.h"

enum result list_read_json(struct line_reader *reader, struct selection *selection,
                           struct ranges *out);
