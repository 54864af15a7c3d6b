#include "usage/database.h"

#include "util/memory.h"

static const char *const migrations[] = {
    "CREATE TABLE usage (\n"
    "  hour INTEGER NOT NULL, -- its start, in seconds since 1970\n"
    "  host TEXT NOT NULL,\n"
    "  customer TEXT NOT NULL, -- '' for clients with no key\n"
    "  tier TEXT NOT NULL,\n"
    "  rule TEXT NOT NULL,\n"
    "  admitted INTEGER NOT NULL,\n"
    "  refused INTEGER NOT NULL,\n"
    "  PRIMARY KEY (hour, host, customer, tier, rule)\n"
    ") WITHOUT ROWID;\n"
    "CREATE TABLE writers (\n"
    "  id BLOB PRIMARY KEY, -- one run of a daemon\n"
    "  batch INTEGER NOT NULL -- the last that it stored\n"
    ") WITHOUT ROWID;",

    /* No old row is written again, so this is quick and needs no room, however large the file. */
    "ALTER TABLE usage ADD COLUMN surcharge INTEGER NOT NULL DEFAULT 0;\n"
    "ALTER TABLE usage ADD COLUMN units INTEGER AS (admitted + surcharge);\n"
    "CREATE TABLE credits (\n"
    "  id INTEGER PRIMARY KEY, -- random\n"
    "  time_ms INTEGER NOT NULL, -- when it was given, since 1970\n"
    "  host TEXT NOT NULL,\n"
    "  customer TEXT NOT NULL,\n"
    "  rule TEXT NOT NULL,\n"
    "  amount INTEGER NOT NULL,\n"
    "  end_ms INTEGER NOT NULL,\n"
    "  total INTEGER NOT NULL, -- with the period's earlier credits\n"
    "  period_ms INTEGER NOT NULL, -- the rule's\n"
    "  subject BLOB NOT NULL -- the digest that the rule counts the customer under\n"
    ");",

    /* The first is NULL where it is the rule's name, and the second unless `credit` had --id. */
    "ALTER TABLE credits ADD COLUMN budget TEXT;\n"
    "ALTER TABLE credits ADD COLUMN reference TEXT;\n"
    "CREATE TABLE drafts ( -- a large batch that is still growing, and not yet in `usage`\n"
    "  writer BLOB NOT NULL,\n"
    "  page INTEGER NOT NULL,\n"
    "  rows BLOB NOT NULL, -- as in user/usage/tally.h\n"
    "  PRIMARY KEY (writer, page)\n"
    ");\n"
    "ALTER TABLE writers ADD COLUMN host TEXT;",
};

static const struct schema schema = {
    .title = "usage database",
    .application_id = 0x78646c75, /* "xdlu" */
    .migrations = migrations,
    .version = ARRAY_SIZE(migrations),
    .mode = 0640,
    .busy_ms = 5000,
};

enum result usage_begin_reading(const char *state_dir, struct database *database)
{
    AUTO_FREE char *path = format_text("%s/" DATABASE_NAME, state_dir);

    return database_begin_reading(&schema, path, database);
}

enum result usage_begin_writing(const char *state_dir, struct database *database)
{
    AUTO_FREE char *path = format_text("%s/" DATABASE_NAME, state_dir);

    return database_begin_writing(&schema, path, database);
}

enum result usage_begin_in_memory(const char *name, struct database *database)
{
    return database_begin_in_memory(&schema, name, NULL, 0, database);
}
