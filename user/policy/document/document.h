/*
 * The stored form of a policy: its statements and the entries of its list and key files, so that it
 * opens whole after those files change or vanish. It holds no interfaces. Equal policies give equal
 * bytes.
 */
#pragma once

#include "policy/model/policy.h"

struct document {
    void *bytes;
    size_t size;
};

struct document document_from_policy(const struct policy *policy);

/* The same in two parts. Only the second needs the entries of files to have been read. */
struct document document_outline(const struct policy *policy);
struct document document_of_files(const struct policy *policy);
bool document_is_outline(struct document document);

/* How many bytes at the end of the policy's document hold its API keys. */
size_t document_key_bytes(const struct policy *policy);

/* What to read of the files' entries. The others are only counted, and cost no memory. */
struct document_part {
    bool keys;
    bool addresses;
    const struct range *around; /* of those, only the ones that overlap this; NULL for all */
    bool skips_denied;
    struct document files; /* where an outline's entries are */
};

static inline bool document_part_needs_files(struct document_part part)
{
    return part.keys || part.addresses;
}

#define DOCUMENT_WHOLE ((struct document_part){.keys = true, .addresses = true})

/* A policy that was read in part is for showing, and for what statement_part() allows. */
enum result document_read(struct document document, struct document_part part,
                          struct policy **policy);

void document_free(struct document *document);
