/* The customers of the tests of sold plans. Acme has two keys. */
#pragma once

#include <time.h>

#include "client.h"

#define ACME_KEY    "sk-acme-0123456789"
#define ROTATED_KEY "sk-acme-9876543210"
#define ODD_KEY     "sk-odd-00123456789"
#define ODD_LABEL   "Müller \"{host}\" $uri"
#define PAID_TIER   "tier paid keys keys.txt\n"

#define AS_ACME FROM_CLIENT "X-Api-Key: " ACME_KEY "\r\n"

/* The labels come from a spreadsheet, so that they may hold anything. */
static inline void write_keys(void)
{
    write_file("/run/keys.txt", "key,label\n" ACME_KEY ",Acme\n" ROTATED_KEY ",Acme\n" ODD_KEY
                                ",\"Müller \"\"{host}\"\" $uri\"\n");
}

/* For tests of a fixed window, which must not meet its end. */
static inline void avoid_midnight(void)
{
    const long day_s = 24L * 3600, left_s = day_s - time(NULL) % day_s;

    if (left_s < 120)
        sleep(left_s + 1);
}
