/* The words for TCP flags, ICMP types and payloads. */
#pragma once

#include "policy/model/policy.h"
#include "policy/text/words.h"

enum result flags_parse(struct words *words, uint8_t *flags);
enum result icmp_types_parse(struct words *words, struct icmp_match *match);

/* "HEX [at N]" */
enum result pattern_parse(struct words *words, struct xl_pattern *pattern);

/* These print `lead` and a list, or nothing if that is empty. */
void flags_print(const char *lead, uint8_t flags, FILE *out);
void pattern_print(const char *lead, const struct xl_pattern *pattern, FILE *out);
void icmp_types_print(const char *lead, const struct icmp_match *match, FILE *out);

/* The bit of icmp_match.names for a type, or 0 if it has no name. */
uint32_t icmp_type_name_bit(enum xl_family family, uint8_t type);

bool icmp_types_given(const struct icmp_match *match);
bool icmp_types_take(const struct icmp_match *match, enum xl_family family, uint8_t type);

/* Whether the rule says flags, length, ttl, type or payload. */
bool rule_has_field_match(const struct rule *rule);
