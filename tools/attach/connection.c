#include "tools/attach/connection.h"

#include "base/process.h"
#include "report/render/terminal.h"
#include "tools/attach/injection.h"
#include "tools/attach/process.h"
#include "tools/launch.h"

#include <glob.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { TIMEOUT_MS = 3000, LOADING_SECONDS = 10, STARTING_SECONDS = 60 };

/* Checks the peer's pid, since anyone can leave a socket with the right name. */
static int connect_if_genuine(const char *path, pid_t pid) {
    int connection = mt_control_connect(path);
    struct ucred peer;
    if (connection < 0 ||
        (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
         peer.pid == pid))
        return connection;
    close(connection);
    return -1;
}

static int connect_under(const char *root, const char *name, pid_t pid) {
    int connection = -1;
    glob_t matches;
    if (glob(mt_format("%s/" MT_CONTROL_FOLDER "*/%s", root, name), 0, NULL, &matches) == 0)
        for (size_t i = 0; i < matches.gl_pathc && connection < 0; i++)
            connection = connect_if_genuine(matches.gl_pathv[i], pid);
    globfree(&matches);
    return connection;
}

/* In a container or a Slurm job, a process has its own /tmp, and perhaps its own pid. */
int mt_connect_to(pid_t pid) {
    static const char *const roots[] = {MT_CONTROL_ROOTS};
    const char *numbers = mt_status_of(pid, "NSpid"), *last = strrchr(numbers, '\t');
    const char *name =
        mt_format("%s-%" PRIu64, last ? last + 1 : mt_format("%d", pid), mt_process_start_time(pid));
    int connection = -1;
    for (size_t i = 0; i < sizeof roots / sizeof *roots && connection < 0; i++) {
        connection = connect_under(mt_format("/proc/%d/root%s", pid, roots[i]), name, pid);
        if (connection < 0)
            connection = connect_under(roots[i], name, pid);
    }
    return connection;
}

bool mt_await_answer(int connection, int milliseconds, mt_control_message *answer) {
    for (int folder; mt_control_receive(connection, milliseconds, answer, &folder);) {
        if (folder >= 0)
            close(folder);
        if (answer->kind != MT_CONTROL_NOTICE)
            return true;
        fprintf(stderr, "memtrace: %s\n", mt_printable(answer->text));
    }
    return false;
}

bool mt_ask(pid_t pid, mt_control_message *answer) {
    int connection = mt_connect_to(pid);
    if (connection < 0)
        return false;
    bool has_answer = mt_control_send(connection, MT_CONTROL_ASK, 0, "", -1) &&
                      mt_await_answer(connection, TIMEOUT_MS, answer);
    close(connection);
    return has_answer;
}

static mt_error await_socket(pid_t pid, int seconds, mt_control_message *status, mt_error otherwise) {
    time_t deadline = time(NULL) + seconds;
    for (useconds_t pause = 1000; !mt_ask(pid, status); pause += pause < 100000 ? pause / 2 : 0) {
        if (!mt_process_start_time(pid))
            return mt_format("process %d has exited.", pid);
        if (time(NULL) > deadline)
            return otherwise;
        usleep(pause);
    }
    return NULL;
}

static mt_error inject(pid_t pid, mt_control_message *status) {
    const char *library;
    mt_error error = mt_find_library(MT_LIBRARY_NAME, &library);
    if (error)
        return error;
    if (access(mt_format("/proc/%d/root%s", pid, library), F_OK) != 0)
        return mt_format("process %d cannot see %s. Run memtrace attach inside its container.", pid,
                         mt_quoted(library));
    error = mt_inject(
        pid, mt_format("%.*s" MT_NAME_WHEN_INJECTED, (int)(strrchr(library, '/') - library), library));
    mt_error silence = mt_format("process %d did not load %s. Check that the job's user can read it and "
                                 "write to /tmp, and that it was "
                                 "built for the job's libc; or start the job with `memtrace run --dormant`.",
                                 pid, mt_quoted(library));
    return error ? error : await_socket(pid, LOADING_SECONDS, status, silence);
}

mt_error mt_reach(pid_t pid, mt_control_message *status) {
    if (*mt_status_of(pid, "State") == 'T')
        return mt_format("process %d is stopped. Let it go on first, with fg or kill -CONT.", pid);
    if (mt_ask(pid, status))
        return NULL;
    char *maps = mt_read_proc(pid, "maps", &(size_t){0});
    if (!maps)
        return mt_denial(pid);
    bool has_memtrace = strstr(maps, "/libmemtrace.so"), has_cuda = strstr(maps, "/libcuda.so");
    free(maps);
    if (!has_memtrace)
        return has_cuda
                   ? inject(pid, status)
                   : mt_format("process %d has not started CUDA. Wait until it has, or name another.", pid);
    /* It may be making its socket again, which it does every two seconds. */
    mt_error silence = mt_format(
        "process %d has memtrace loaded, but does not answer. Check that it is the one that uses the "
        "GPU, that it is yours, and that it can write to /tmp.",
        pid);
    if (!await_socket(pid, 2, status, silence))
        return NULL;
    if (mt_process_start_time(pid))
        fprintf(stderr, "memtrace: waiting for process %d to use a GPU\n", pid);
    return await_socket(pid, STARTING_SECONDS, status, silence);
}
