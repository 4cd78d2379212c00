#include "tools/attach/reach.h"

#include "base/process.h"
#include "tools/attach/injection.h"
#include "tools/attach/process.h"
#include "tools/launch.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { LOADING_SECONDS = 10, STARTING_SECONDS = 60 };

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
    return error ? error
                 : await_socket(
                       pid, LOADING_SECONDS, status,
                       mt_format("process %d did not load %s. Check that the job's user can read it and "
                                 "write to /tmp, and that it was "
                                 "built for the job's libc; or start the job with `memtrace run --dormant`.",
                                 pid, mt_quoted(library)));
}

mt_error mt_reach(pid_t pid, mt_control_message *status) {
    if (*mt_status_of(pid, "State") == 'T')
        return mt_format("process %d is stopped. Let it go on first, with fg or kill -CONT.", pid);
    if (mt_ask(pid, status))
        return NULL;
    mt_mappings mappings;
    if (!mt_read_mappings(pid, &mappings))
        return mt_denial(pid);
    bool has_memtrace = mt_mapping_named(&mappings, "/libmemtrace.so"),
         has_cuda = mt_mapping_named(&mappings, "/libcuda.so");
    free(mappings.items);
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
