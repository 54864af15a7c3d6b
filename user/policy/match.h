/* The comma-separated lists that follow the match words of a rule. Each ends up normalised. */
#pragma once

#include "policy/policy.h"
#include "policy/words.h"

enum result protocols_parse(struct words *words, bool protocols[PROTOCOL_COUNT]);
enum result ports_parse(struct words *words, struct port_match *match);
enum result sources_parse(struct words *words, struct source_match *match);
enum result destinations_parse(struct words *words, struct ranges *ranges);

/* How many protocols are set. */
size_t protocols_count(const bool protocols[PROTOCOL_COUNT]);
