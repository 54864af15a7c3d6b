#include "lab/command.h"

#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum {
    MAX_WORDS = 64,
    LINE_SIZE = 1024
};

static enum result spawn(char *const *words, int output_fd, int error_fd)
{
    posix_spawn_file_actions_t actions;
    pid_t child = 0;
    int status = 0;

    if (!words[0])
        return FAIL("empty command");
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, error_fd, STDERR_FILENO);
    errno = posix_spawnp(&child, words[0], &actions, NULL, words, environ);
    const int failure = errno;
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        return FAIL("%s; 'tools/setup bench' installs what is needed", strerror(failure));
    if (waitpid(child, &status, 0) < 0 || !WIFEXITED(status) || WEXITSTATUS(status))
        return FAIL("failed");
    return RESULT_OK;
}

static char *contents(int fd)
{
    const off_t size = lseek(fd, 0, SEEK_END);
    char *text = allocate(size > 0 ? (size_t)size + 1 : 1, 1);

    if (size > 0 && pread(fd, text, (size_t)size, 0) == size && text[size - 1] == '\n')
        text[size - 1] = '\0';
    return text;
}

enum result command_read(const char *line, char **output)
{
    AUTO_FREE char *copy = format_text("%s", line);
    AUTO_CLOSE const int output_fd = memfd_create("output", MFD_CLOEXEC);
    AUTO_CLOSE const int error_fd = memfd_create("errors", MFD_CLOEXEC);
    char *words[MAX_WORDS + 1] = {0};
    char *rest = copy;

    if (output_fd < 0 || error_fd < 0)
        return FAIL("cannot hold the output of '%s': %m", line);
    for (size_t i = 0; i < MAX_WORDS && rest; i++)
        words[i] = strsep(&rest, " ");
    if (spawn(words, output_fd, error_fd) != RESULT_OK) {
        AUTO_FREE char *errors = contents(error_fd);
        return FAIL("'%s': %s %s", line, error_message(), errors);
    }
    if (output)
        *output = contents(output_fd);
    return RESULT_OK;
}

enum result command_run(const char *format, ...)
{
    char line[LINE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    return command_read(line, NULL);
}

enum result command_read_json(const char *line, json_t **output)
{
    AUTO_FREE char *text = NULL;
    json_error_t error;

    TRY(command_read(line, &text));
    *output = json_loads(text, 0, &error);
    return *output ? RESULT_OK : FAIL("'%s' printed no JSON: %s", line, error.text);
}

enum result command_shell(const char *script)
{
    AUTO_FREE char *copy = format_text("%s", script);
    char *const words[] = {"sh", "-c", copy, NULL};

    if (spawn(words, STDERR_FILENO, STDERR_FILENO) != RESULT_OK)
        return FAIL("'%s': %s", script, error_message());
    return RESULT_OK;
}

enum result file_write(const char *path, const char *format, ...)
{
    AUTO_FCLOSE FILE *file = fopen(path, "we");
    va_list arguments;

    if (!file)
        return FAIL("cannot open %s: %m", path);
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    return fflush(file) ? FAIL("cannot write %s: %m", path) : RESULT_OK;
}
