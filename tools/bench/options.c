#include "options.h"

#include <argp.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "util/memory.h"

/* Keeps every flood far short of the point where its sources would repeat. */
enum {
    MAX_SECONDS = 60,
    MAX_ROUNDS = 100
};

enum {
    OPTION_PEER_PROGRAM = 256,
    OPTION_PEER_OBJECT,
};

static const struct argp_option known[] = {
    {"scenes", 's', "PATTERN,...", 0, "Only these scenes, or whole sections", 0},
    {"contenders", 'c', "NAME,...", 0, "Only these contenders", 0},
    {"list", 'l', NULL, 0, "List the chosen scenes, with their sections and contenders", 0},
    {"rounds", 'r', "N", 0, "Rounds of each timed trial (3)", 0},
    {"duration", 'd', "SECONDS", 0, "Length of each round (0.3)", 0},
    {"beside", 'b', "COMMAND", 0,
     "Run this in the server's namespaces during each round of a flood, with the receiving threads "
     "in "
     "$NAPI_THREADS",
     0},
    {"program", 'p', "PATH", 0, "The xdplimit to measure (build/xdplimit)", 0},
    {"peer-program", OPTION_PEER_PROGRAM, "PATH", 0,
     "Time this other xdplimit too, wherever xdp or tc is timed", 0},
    {"peer-object", OPTION_PEER_OBJECT, "FILE", 0,
     "Time the first XDP program of this BPF object too, wherever xdp is timed", 0},
    {"output", 'o', "FOLDER", 0, "Where results.json and speed.svg go (build/bench)", 0},
    {"from", 'f', "FILE", 0, "Measure nothing; report on an earlier results.json", 0},
    {0},
};

static double number(const struct argp_state *state, const char *text, double low, double high)
{
    char *end = NULL;
    const double value = strtod(text, &end);

    if (*end || !(value >= low && value <= high))
        argp_error(state, "'%s' is not a number from %g to %g", text, low, high);
    return value;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct options *options = state->input;

    switch (key) {
    case 's':
        options->scenes = text;
        break;
    case 'c':
        options->contenders = text;
        break;
    case 'l':
        options->list = true;
        break;
    case 'r':
        options->rounds = (unsigned)number(state, text, 1, MAX_ROUNDS);
        break;
    case 'd':
        options->seconds = number(state, text, 0.01, MAX_SECONDS);
        break;
    case 'b':
        options->beside = text;
        break;
    case 'p':
        options->program = text;
        break;
    case OPTION_PEER_PROGRAM:
        options->peer_program = text;
        break;
    case OPTION_PEER_OBJECT:
        options->peer_object = text;
        break;
    case 'o':
        options->output = text;
        break;
    case 'f':
        options->from = text;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

struct options options_parse(int argc, char **argv)
{
    static const struct argp parser = {
        .options = known,
        .parser = parse_option,
        .doc = "Measures xdplimit beside nftables and hashlimit, in network namespaces of its own, "
               "and prints Markdown.\v"
               "Examples:\n"
               "  bench -s 'web/*/4,passing' -c nftables,xdp\n"
               "  bench -s 'web/*/4' -c xdp --peer-program /usr/sbin/xdplimit\n"
               "  bench -s web/syn-new/4 -c xdp -r 1 -d 3 \\\n"
               "      -b 'perf record -a -g -e cpu-clock -- sleep 2'",
    };
    struct options options = {
        .program = "build/xdplimit", .output = "build/bench", .rounds = 3, .seconds = 0.3};

    argp_err_exit_status = RESULT_BAD_INPUT;
    argp_parse(&parser, argc, argv, 0, NULL, &options);
    return options;
}

bool list_matches(const char *list, const char *name)
{
    AUTO_FREE char *copy = format_text("%s", list ? list : "*");

    for (char *rest = copy; rest;)
        if (fnmatch(strsep(&rest, ","), name, 0) == 0)
            return true;
    return false;
}
