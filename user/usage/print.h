/* Usage on standard output. Each reads the records to their end. */
#pragma once

#include "usage/records.h"

void usage_print_table(struct records *summed);
void usage_print_csv(struct records *hourly);
void usage_print_json(struct records *hourly);
