#include "lab/attack.h"

const struct attack unseen_attacks[UNSEEN_ATTACKS];
