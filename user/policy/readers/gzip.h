/* Lists and captures are often published or rotated with gzip. */
#pragma once

#include <stdio.h>

/*
 * A stream of what `packed` unpacks to, or NULL if it is not gzip. It borrows `packed`. Reading
 * fails with EBADMSG where the data is damaged or cut short.
 */
FILE *gzip_open(FILE *packed);
