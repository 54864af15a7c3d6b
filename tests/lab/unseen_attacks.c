#include "lab/attack.h"

const struct attack unseen_attacks[1];
const size_t unseen_attack_count = 0;
