/* Most statements leave the list and key files alone, and so need not read them. */
#pragma once

#include "policy/document/document.h"

/*
 * What must be read of the stored policy, whose outline this is, to apply or take back a typed
 * statement. That is all of it whenever the files or their tables may change. It may point to
 * `hull`.
 */
struct document_part statement_part(const struct policy *outline, bool removes, size_t count,
                                    char *const words[], struct range *hull);
