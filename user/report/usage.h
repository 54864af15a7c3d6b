/* Usage on standard output. Tables and JSON have the credits too, after the usage. */
#pragma once

#include "usage/records.h"

#define NO_KEY "(no key)"

void usage_print_table(struct usage_records *records, enum listing listing);
void usage_print_csv(struct usage_records *records, enum listing listing);
void usage_print_json(struct usage_records *records, enum listing listing);
