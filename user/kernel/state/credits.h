/* Credits. Each raises the limit of one key or customer under one rule, for the current period. */
#pragma once

#include "kernel/state/ledger.h"

/* Whose budget a customer's name stands for under a rule. `policy` must hold its keys. */
enum result credit_subject(const struct policy *policy, const struct xl_rule *rule,
                           const char *name, struct subject *subject);

/*
 * The credit in force, with one more given now. It ends with the window; under a rule with none
 * open, a period after the first.
 */
struct top_up credit_with(const struct limiter *limiter, const struct xl_rule *rule,
                          struct subject subject, uint64_t amount);

/* Raises what is in force to `total`, so a second time changes nothing. */
void credit_put(const struct limiter *limiter, const struct xl_rule *rule, struct subject subject,
                struct top_up total);

/*
 * A server that hears of a credit leaves a mark of its id in the ledger, as a credit that is
 * nobody's. So a command knows one that was given elsewhere. The mark's amount is the credit's
 * terms: a hash, never 0, of who got how much.
 */
uint64_t credit_terms(struct subject subject, uint64_t amount);
void credit_mark(const struct limiter *limiter, const struct xl_rule *rule, uint64_t id,
                 struct top_up terms);
uint64_t credit_marked_terms(const struct limiter *limiter, const struct xl_rule *rule,
                             uint64_t id);
bool is_credit_mark(struct xl_address digest);

/* Tells the daemon that the state folder has a new one. */
void credits_announce(const struct limiter *limiter);
uint64_t credits_serial(const struct limiter *limiter);
