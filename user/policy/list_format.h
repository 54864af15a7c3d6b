/* The formats behind list_read_stream(). Their errors leave the position to the caller. */
#pragma once

#include "policy/address.h"
#include "policy/line_reader.h"
#include "policy/selection.h"

enum result list_read_text(struct line_reader *reader, struct selection *selection,
                           struct ranges *out);
enum result list_read_json(struct line_reader *reader, struct selection *selection,
                           struct ranges *out);
