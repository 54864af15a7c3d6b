#include "await.h"

#include <time.h>
#include <unistd.h>

#include "assertions.h"
#include "command.h"

void await_success(const char *command)
{
    const time_t start = time(NULL);

    for (struct outcome last; (last = attempt("%s", command)).status != 0; usleep(100000))
        cr_assert(time(NULL) - start < 60, "`%s` never succeeded:\n%.3000s", command, last.err);
}
