/* Preloaded into Redis, sets its clock SKEW_SECONDS off. No namespace can do that for UTC. */
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>

int gettimeofday(struct timeval *restrict tv, void *restrict tz)
{
    const char *skew = getenv("SKEW_SECONDS");
    struct timespec now;

    (void)tz;
    clock_gettime(CLOCK_REALTIME, &now);
    *tv = (struct timeval){now.tv_sec + (skew ? strtol(skew, NULL, 10) : 0), now.tv_nsec / 1000};
    return 0;
}
