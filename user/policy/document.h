/*
 * The stored form of a policy: its statements and the entries of its list and key files, so that it
 * opens whole after those files change or vanish. It holds no interfaces. Equal policies give equal
 * bytes.
 */
#pragma once

#include "policy/policy.h"

struct document {
    void *bytes;
    size_t size;
};

struct document document_from_policy(const struct policy *policy);
enum result document_to_policy(struct document document, struct policy **policy);
void document_free(struct document *document);
