/* The formats behind list_read_stream(). Their errors leave the position to the caller. */
#pragma once

#include "policy/text/address.h"
#include "policy/readers/line_reader.h"
#include "policy/readers/selection.h"

enum result list_read_text(struct line_reader *reader, struct selection *selection,
                           struct ranges *out);
enum result list_read_json(struct line_reader *reader, struct selection *selection,
                           struct ranges *out);
