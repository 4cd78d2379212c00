#include "preload/watch.h"

#include "base/command.h"
#include "base/notes.h"
#include "base/process.h"
#include "base/run_folder.h"
#include "base/text.h"
#include "base/words.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define RECORDER "libmemtrace.so"
#define VIRTUAL_GPU "libmemtrace-vgpu.so"
#define PRELOAD_PREFIX "LD_PRELOAD="

/* The launch settings, saved at load. */
static bool had_recorder, had_virtual_gpu;
static char run_folder[PATH_MAX];
static mt_command command;
static struct stat first_error_stream;

/* The value of LD_PRELOAD, or NULL. If it is set twice, the loader takes the last. */
static const char *preload_in(char *const *environment) {
    const char *list = NULL;
    for (; environment && *environment; environment++)
        if (mt_starts_with(*environment, PRELOAD_PREFIX))
            list = *environment + strlen(PRELOAD_PREFIX);
    return list;
}

static bool has_library(const char *list, const char *name) {
    return list && strstr(list, name);
}

__attribute__((constructor)) static void remember_launch(void) {
    int saved_errno = errno;
    const char *list = preload_in(environ), *folder = getenv(MT_OUTPUT_VARIABLE);
    Dl_info own;
    bool is_in_recorder = dladdr(run_folder, &own) && strstr(own.dli_fname, RECORDER);
    /* Both libraries link this file. Where both are loaded, only the recorder's copy warns. */
    if (is_in_recorder || !has_library(list, RECORDER)) {
        had_recorder = has_library(list, RECORDER);
        had_virtual_gpu = has_library(list, VIRTUAL_GPU);
        snprintf(run_folder, sizeof run_folder, "%s", had_recorder && folder ? folder : "");
        command = mt_announced_command();
        fstat(STDERR_FILENO, &first_error_stream);
    }
    errno = saved_errno;
}

static bool names_python(const char *word) {
    const char *name = basename(word);
    size_t stem = strlen("python");
    return (strncmp(name, "python", stem) == 0 && !name[stem + strspn(name + stem, "0123456789.t")]) ||
           strcmp(name, "torchrun") == 0 || strcmp(name, "accelerate") == 0 ||
           strcmp(name, "deepspeed") == 0 || mt_ends_with(name, ".py");
}

static bool is_system_tool(const char *program) {
    static const char *const folders[] = {"/usr/bin/", "/bin/", "/usr/sbin/", "/sbin/"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        char path[NAME_MAX + sizeof "/usr/sbin/"];
        snprintf(path, sizeof path, "%s%.*s", folders[i], NAME_MAX, program);
        if (strchr(program, '/') ? mt_starts_with(program, folders[i]) : access(path, X_OK) == 0)
            return true;
    }
    return false;
}

static bool is_users_program(const char *word) {
    struct stat file;
    return strchr(word, '/') && !is_system_tool(word) && stat(word, &file) == 0 && S_ISREG(file.st_mode) &&
           file.st_mode & S_IXUSR;
}

/* Jobs give a clean environment to tools such as git and ldconfig on purpose, and lose nothing by it. So any
 * process may start Python, but only a launch line is taken to start other programs that use a GPU. */
static bool may_be_job(const char *program, char *const *arguments) {
    const char *starter = program_invocation_short_name;
    bool is_launch_line = strcmp(starter, "env") == 0 || mt_is_shell(getpid());
    if (names_python(program) ||
        (is_launch_line && (mt_is_shell_name(basename(program)) || !is_system_tool(program))))
        return true;
    for (; arguments && *arguments; arguments++) /* As in numactl python train.py, or nohup ./train.sh. */
        if (names_python(*arguments) || (is_launch_line && is_users_program(*arguments)))
            return true;
    return false;
}

/* A descriptor for the standard error that the user reads, or -1. This process's own may be one that the job
 * captures, where a line of ours would change its results. */
static int open_users_stream(void) {
    char path[48];
    snprintf(path, sizeof path, "/proc/%ld/fd/%d", command.pid, STDERR_FILENO);
    struct stat own, users;
    bool has_command = mt_is_command_alive(command) && stat(path, &users) == 0;
    if (!has_command)
        users = first_error_stream;
    if (fstat(STDERR_FILENO, &own) == 0 && own.st_dev == users.st_dev && own.st_ino == users.st_ino)
        return fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    return has_command ? open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
}

/* A write to a closed pipe, or past the limit on a file's size, would raise a signal in the job. */
static bool is_safe_to_write(int stream) {
    struct pollfd state = {stream, POLLOUT, 0};
    struct rlimit limit;
    return poll(&state, 1, 0) >= 0 && !(state.revents & (POLLERR | POLLHUP)) &&
           getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
           (limit.rlim_cur == RLIM_INFINITY || lseek(stream, 0, SEEK_CUR) < 0);
}

static bool loses_recorder(const char *list) {
    return had_recorder && !has_library(list, RECORDER);
}

static bool loses_virtual_gpu(const char *list) {
    return had_virtual_gpu && !has_library(list, VIRTUAL_GPU);
}

static void tell_of_loss(const char *name, const char *list) {
    if (*run_folder)
        mt_write_note(run_folder, MT_NOTE_LOST_PRELOAD, name);
    const char *effect = !loses_virtual_gpu(list) ? "is not recorded"
                         : loses_recorder(list)   ? "is not recorded and has no virtual GPU"
                                                  : "has no virtual GPU";
    char quoted[NAME_MAX], line[2 * NAME_MAX + 128];
    snprintf(line, sizeof line, "memtrace: the launch line %s LD_PRELOAD, so %s %s. " MT_PRELOAD_CURE "\n",
             list && *list ? "replaced" : "cleared", mt_shell_word(name, quoted, sizeof quoted), effect);
    int stream = open_users_stream();
    if (stream < 0)
        return;
    if (is_safe_to_write(stream))
        (void)!write(stream, line, strlen(line));
    close(stream);
}

void mt_watch_program(const char *program, char *const *arguments, char *const *environment) {
    const char *list = preload_in(environment);
    if (!program || !(loses_recorder(list) || loses_virtual_gpu(list)))
        return;
    int saved_errno = errno;
    /* Some callers try each folder of the PATH in turn. */
    if ((!strchr(program, '/') || access(program, X_OK) == 0) && may_be_job(program, arguments))
        tell_of_loss(basename(program), list);
    errno = saved_errno;
}

void mt_watch_shell_line(const char *line) {
    const char *list = preload_in(environ);
    if (!line || !(loses_recorder(list) || loses_virtual_gpu(list)))
        return;
    int saved_errno = errno;
    for (char word[NAME_MAX]; *(line += strspn(line, " '\";")); line += strcspn(line, " '\";")) {
        snprintf(word, sizeof word, "%.*s", (int)strcspn(line, " '\";"), line);
        if (names_python(word)) {
            tell_of_loss(basename(word), list);
            break;
        }
    }
    errno = saved_errno;
}
