/* The addresses that this host and its operator cannot do without. */
#pragma once

#include "policy/grammar/statement.h"

/* The caller's SSH address, the gateways, the host's own addresses, 0.0.0.0 and ::. */
struct statement_context lifelines_find(bool force);
void lifelines_free(struct statement_context *context);

/* The port that the caller has logged in to by SSH, or 0. */
uint16_t login_port(void);
