/* The comments of a policy file, carried over to a new text of the policy. */
#pragma once

#include <stdint.h>

#include "policy/text/words.h"

/* A statement of the file, with the comments that go with it. */
struct remark {
    char *above;  /* whole lines, blank ones too */
    char *beside; /* with the space before it; "" if there is none */
    char *statement;
    struct words words;
    bool placed;
};

struct comments {
    char *head; /* up to the last blank line before the first statement */
    char *tail; /* after the last statement */
    struct remark *remarks;
    size_t count;
};

/* Takes a file that is no valid policy too. A missing one has no comments. */
enum result comments_read(const char *path, struct comments *comments);
void comments_free(struct comments *comments);

/*
 * A copy of `text`, a policy as it is printed, with each comment at its statement. A statement that
 * is gone but had a comment goes to the end with it, commented out. The old file's relative paths
 * start at `folder`.
 */
char *comments_restore(struct comments *comments, const char *folder, const char *text);
