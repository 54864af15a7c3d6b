/* A lab for one test, which also has an empty /etc and state folder, and keeps to one CPU. */
#pragma once

#include "lab/lab.h"

/* Every suite's .init. */
void lab_open(void);
