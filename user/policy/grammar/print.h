/* A policy as the text that reads back as the same policy. */
#pragma once

#include <stdio.h>

#include "policy/model/policy.h"

/* The words after "limit NAME", with defaults left out. The caller frees them. */
char *rule_words(const struct rule *rule);

/* Those of them that say which traffic it is for, less the unit. */
char *rule_match_words(const struct rule *rule);

/* Of a scoped allow: the words after "allow", and those of them that follow its sources. */
char *allow_words(const struct rule *allow);
char *allow_scope_words(const struct rule *allow);

void policy_print(const struct policy *policy, FILE *out);

/* policy_print() without the interfaces and `sources`. */
void policy_print_statements(const struct policy *policy, FILE *out);

/* The statement `include`. The caller frees it. */
char *include_line(const char *pattern);

/* Prints each line of `text`, which may be NULL, after `margin`. */
void lines_print(const char *text, const char *margin, FILE *out);

/* These print whole lines, each after `margin`. A list's entries are printed only if typed. */
void rule_print(const struct rule *rule, const char *margin, FILE *out);
void list_print(const struct list *list, const char *margin, FILE *out);
void key_list_print(const struct key_list *list, const char *margin, FILE *out);
void guard_print(enum xl_guard which, struct guard guard, const char *margin, FILE *out);
void defence_print(struct defence defence, const char *margin, FILE *out);
void notify_print(const char *program, const char *margin, FILE *out);

bool guard_equal(struct guard a, struct guard b);
bool defence_equal(struct defence a, struct defence b);
