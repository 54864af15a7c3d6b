#include "cli/command.h"

#include <string.h>

#include "kernel/load/object.h"
#include "util/memory.h"

static error_t store_option(int key, char *value, struct argp_state *state)
{
    static char minus_one[] = "-1";
    struct call *call = state->input;

    if (key >= OPTION_FIRST && key < OPTION_END) {
        call->options[key - OPTION_FIRST] = value ? value : "";
        APPEND(call->given, call->given_count, ((struct given_option){key, option(call, key)}));
    } else if (key == ARGP_KEY_INIT && state->child_inputs) {
        state->child_inputs[0] = call;
    } else if (key == ARGP_KEY_ARG || key == '1') {
        APPEND(call->arguments, call->count, key == '1' ? minus_one : value);
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static error_t store_common_option(int key, char *value, struct argp_state *state)
{
    return key == OPTION_PIN_DIR || key == OPTION_VERBOSE ? store_option(key, value, state)
                                                          : ARGP_ERR_UNKNOWN;
}

const struct argp common_options = {
    .options =
        (const struct argp_option[]){
            {"pin-dir", OPTION_PIN_DIR, "DIR", 0,
             "Where the limiter is pinned (default: $XDPLIMIT_PIN_DIR, or " DEFAULT_PIN_DIR ")",
             -1},
            {"verbose", OPTION_VERBOSE, NULL, 0, "Show what libbpf, libxdp and the verifier say",
             -1},
            {0},
        },
    .parser = store_common_option,
};

static enum result check_arguments(const struct command *command, const struct call *call)
{
    const char *usage = command->usage ? command->usage : "";
    const int first_form = (int)strcspn(usage, "\n");

    if (call->count < command->least_arguments)
        return BAD_INPUT("too few arguments; write 'xdplimit %s %.*s', or see its --help",
                         command->name, first_form, usage);
    if (call->count > command->most_arguments)
        return BAD_INPUT("unexpected argument '%s'; see 'xdplimit %s --help'",
                         call->arguments[command->most_arguments], command->name);
    return RESULT_OK;
}

enum result command_run(const struct command *command, int argc, char **argv, struct call *call)
{
    const struct argp_child children[] = {{.argp = &common_options}, {0}};
    const struct argp parser = {.options = command->options,
                                .parser = store_option,
                                .args_doc = command->usage,
                                .doc = command->help,
                                .children = children};
    const char *from_environment = getenv("XDPLIMIT_PIN_DIR");
    char title[32];

    snprintf(title, sizeof(title), "xdplimit %s", command->name);
    argv[0] = title;
    argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, call);
    call->command = command->name;
    call->pin_dir = option(call, OPTION_PIN_DIR);
    if (!call->pin_dir)
        call->pin_dir = from_environment && *from_environment ? from_environment : DEFAULT_PIN_DIR;
    kernel_set_verbose(option(call, OPTION_VERBOSE));

    enum result result = check_arguments(command, call);

    if (result == RESULT_OK)
        result = command->run(call);
    free(call->arguments);
    free(call->given);
    return result;
}
