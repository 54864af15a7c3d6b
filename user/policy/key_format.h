/* The formats behind keys_read_stream(). Their errors leave the position to the caller. */
#pragma once

#include "policy/line_reader.h"
#include "policy/policy.h"
#include "policy/selection.h"

enum result keys_read_text(struct line_reader *reader, struct selection *selection,
                           struct key_list *list);
enum result keys_read_json(struct line_reader *reader, struct selection *selection,
                           struct key_list *list);
