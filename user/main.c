/* One table drives both the choice of command and the help. */
#include <sodium.h>
#include <string.h>

#include "cli/command.h"
#include "policy/grammar/print.h"
#include "policy/text/words.h"
#include "util/memory.h"

const char *argp_program_version = "xdplimit " XDPLIMIT_VERSION;

static const struct {
    const char *heading;
    const struct command *commands[10];
} groups[] = {
    {"Interfaces",
     {&attach_command, &detach_command, &watch_command, &upgrade_command, &unload_command}},
    {"Change the policy, live",
     {&limit_command, &allow_command, &deny_command, &tier_command, &guard_command, &nat64_command,
      &sampling_command, &remove_command}},
    {"Floods",
     {&floods_command, &suggest_command, &defend_command, &notify_command, &capture_command}},
    {"Policy files",
     {&apply_command, &check_command, &show_command, &save_command, &replay_command}},
    {"Bans and credits", {&ban_command, &unban_command, &bans_command, &credit_command}},
    {"State", {&resize_command, &backup_command, &restore_command}},
    {"Reports",
     {&status_command, &stats_command, &top_command, &events_command, &explain_command,
      &usage_command}},
    {"Daemon", {&serve_command}},
};

static char *describe_commands(void)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    fputs("Limit the rate of each source, in the kernel.\v", out);
    for (size_t i = 0; i < ARRAY_SIZE(groups); i++) {
        fprintf(out, "%s:\n", groups[i].heading);
        for (const struct command *const *command = groups[i].commands; *command; command++)
            fprintf(out, "  %-9s %s\n", (*command)->name, (*command)->summary);
    }
    fputs("\nEach command has its own --help. To begin:\n"
          "  xdplimit suggest --policy > policy.conf\n"
          "  xdplimit apply policy.conf\n"
          "  xdplimit stats",
          out);
    fclose(out);
    return text;
}

static enum result find_command(const char *name, const struct command **found)
{
    struct suggestion suggestion = {.word = name};

    for (size_t i = 0; i < ARRAY_SIZE(groups); i++) {
        for (size_t j = 0; j < ARRAY_SIZE(groups[i].commands); j++) {
            *found = groups[i].commands[j];
            if (*found && keyword_is(name, (*found)->name))
                return RESULT_OK;
            if (*found)
                suggestion_offer(&suggestion, (*found)->name);
        }
    }
    if (suggestion.best)
        return BAD_INPUT("unknown command '%s'; did you mean '%s'?", name, suggestion.best);
    return BAD_INPUT("unknown command '%s'; list them with 'xdplimit --help'", name);
}

static error_t parse_leading(int key, char *value __attribute__((unused)), struct argp_state *state)
{
    struct call *call = state->input;

    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = call;
    else if (key == OPTION_JSON)
        call->options[OPTION_JSON - OPTION_FIRST] = "";
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static enum result run(int argc, char **argv)
{
    AUTO_FREE char *help = describe_commands();
    const struct argp_option options[] = {{"json", OPTION_JSON, NULL, OPTION_HIDDEN, NULL, 0}, {0}};
    const struct argp_child children[] = {{.argp = &common_options}, {0}};
    const struct argp parser = {options, parse_leading, "[COMMAND [ARGUMENT...]]", help, children,
                                NULL,    NULL};
    const struct command *command = &status_command;
    struct call call = {0};
    int first = argc;

    argp_parse(&parser, argc, argv, ARGP_IN_ORDER, &first, &call);
    if (first == argc)
        return command_run(command, 1, (char *[]){NULL, NULL}, &call);
    if (strcmp(argv[first], "help") != 0) {
        TRY(find_command(argv[first], &command));
        return command_run(command, argc - first, argv + first, &call);
    }
    if (first + 1 == argc) {
        argp_help(&parser, stdout, ARGP_HELP_STD_HELP, "xdplimit");
        return RESULT_OK;
    }
    TRY(find_command(argv[first + 1], &command));
    return command_run(command, 2, (char *[]){NULL, "--help", NULL}, &call);
}

int main(int argc, char **argv)
{
    argp_err_exit_status = RESULT_BAD_INPUT;

    enum result result = sodium_init() < 0 ? FAIL("libsodium cannot start") : run(argc, argv);

    if ((fflush(stdout) || ferror(stdout)) && result == RESULT_OK)
        result = FAIL("cannot write the output: %m");
    if (result != RESULT_OK)
        fprintf(stderr, "%s%s\n", error_has_position() ? "" : "xdplimit: ", error_message());
    return result;
}
