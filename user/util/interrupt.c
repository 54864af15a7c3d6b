#include "util/interrupt.h"

#include <signal.h>
#include <stddef.h>

static volatile sig_atomic_t has_come;

static void note_interrupt(int number __attribute__((unused)))
{
    has_come = true;
}

void interrupt_catch(int number, int flags)
{
    sigaction(number, &(struct sigaction){.sa_handler = note_interrupt, .sa_flags = flags}, NULL);
}

bool is_interrupted(void)
{
    return has_come;
}
