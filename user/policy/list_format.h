/* The layouts behind list_read_stream(). Their errors leave the position to the caller. */
#pragma once

#include "policy/address.h"
#include "policy/line_reader.h"

enum result list_read_text(struct line_reader *reader, struct ranges *out);
enum result list_read_json(struct line_reader *reader, struct ranges *out);

/* Parses and appends one entry, unless the list is full. */
enum result list_append(struct ranges *out, const char *text);
