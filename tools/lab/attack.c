/*
 * Sends calm traffic at server 1 from the hub, and then an attack on top of it. Prints a line for
 * each second of the attack: its packets sent and got in, and those of calm traffic.
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "lab/stage.h"

enum {
    SERVER = 1,
    CALM_RATE = 2000,
    FLOOD_RATE = 100000,
    CALM_SECONDS = 3,
    FLOOD_SECONDS = 6,
};

int main(int count, char **arguments)
{
    const struct attack *attack = count == 2 ? attack_named(arguments[1]) : NULL;
    struct stage stage;

    if (!attack)
        errx(RESULT_BAD_INPUT, "usage: ATTACK, such as ntp");
    stage_open(&stage, sender_open(HOST_SERVER, text("h%d", SERVER), lab_fleet_end(SERVER)),
               HOST_FLEET + SERVER, "eth0");
    stage.calm_rate = CALM_RATE;
    stage.flood_rate = FLOOD_RATE;
    stage_run(&stage, CALM_SECONDS);
    stage.attacker.attack = attack;
    for (unsigned second = 0; second < FLOOD_SECONDS; second++) {
        const struct stage_count row = stage_run(&stage, 1);

        printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", row.flood.sent,
               row.flood.got_in, row.calm.sent, row.calm.got_in);
        fflush(stdout);
    }
    return 0;
}
