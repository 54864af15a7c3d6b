/* Tables on standard output. A figure that was not measured shows as a dash. */
#pragma once

#include "results.h"
#include "util/error.h"

/* `columns` is "A | B | C". The first `text_columns` are aligned left, the rest right. */
void table_begin(const char *columns, unsigned text_columns);
void cell(const char *format, ...) PRINTF_LIKE(1);
void cell_number(double value, int decimals, const char *unit);

/* The median, then the lowest and highest round. */
void cell_summary(struct summary summary, int decimals, bool job_done);
void row_end(void);

enum bound {
    AT_LEAST,
    AT_MOST,
};

struct target {
    enum bound bound;
    double value;
    int decimals;
    const char *unit;
};

void targets_begin(void);

/* Prints nothing for NaN. A figure from a limiter that failed at its job meets no target. */
void target_row(const char *what, struct target target, double measured, bool job_done);
