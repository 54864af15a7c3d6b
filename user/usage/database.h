/* The usage database. It is apart from the store, as a group may read it and invoices need it. */
#pragma once

#include "database/database.h"

#define DATABASE_NAME "usage.db"

enum {
    SCHEMA_WITH_UNITS_AND_CREDITS = 2,
    SCHEMA_WITH_BUDGETS = 3, /* and drafts */
};

enum result usage_begin_reading(const char *state_dir, struct database *database);
enum result usage_begin_in_memory(const char *name, struct database *database);
enum result usage_begin_writing(const char *state_dir, struct database *database);
