#include "interpose/control/oom_answer.h"

#include "base/attempt.h"
#include "base/notes.h"
#include "base/oom_answer.h"
#include "base/process.h"
#include "base/text.h"
#include "interpose/control/rank.h"
#include "interpose/runtime/loader.h"
#include "interpose/runtime/message.h"
#include "interpose/runtime/process.h"
#include "interpose/runtime/recorder.h"

#include <dlfcn.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define PRELOAD_PREFIX "LD_PRELOAD="

enum { MOST_VARIABLES = 1024, PAUSE_MICROSECONDS = 5000 };

static const char *folder_at_load, *own_folder;
static char command[PATH_MAX + 32];
static __typeof__(posix_spawn) *real_spawn;
static bool is_python;
static _Atomic pid_t answerer;

void mt_prepare_oom_answer(const char *run_folder) {
    mt_loaded_object ourselves;
    char library[PATH_MAX];
    if (mt_object_at((uintptr_t)command, &ourselves) && realpath(ourselves.name, library))
        snprintf(command, sizeof command, "%.*s../bin/memtrace", (int)(basename(library) - library), library);
    folder_at_load = run_folder;
    real_spawn = dlsym(RTLD_NEXT, "posix_spawn");
    is_python = dlsym(RTLD_DEFAULT, "Py_IsInitialized") != NULL;
    dlerror();
}

void mt_allow_oom_answer(const char *run_folder) {
    own_folder = run_folder;
}

static bool has_in_proc(long pid, const char *file, const char *text) {
    size_t size;
    char *content = mt_read_proc(pid, file, &size);
    bool has = content && memmem(content, size, text, strlen(text));
    free(content);
    return has;
}

/* torchrun and torch.multiprocessing.spawn end with a long traceback of their own, and stop the other ranks
 * at once. So they answer, if they have memtrace loaded and know the folder. */
static pid_t choose_answerer(void) {
    mt_attempt attempt;
    long launcher = mt_find_attempt(&attempt) ? attempt.agent_pid : mt_is_spawned_rank() ? getppid() : 0;
    bool can_answer = launcher && folder_at_load && strcmp(folder_at_load, own_folder) == 0 &&
                      has_in_proc(launcher, "maps", "/libmemtrace.so") &&
                      !has_in_proc(launcher, "cmdline", "multiprocessing.forkserver");
    return can_answer ? (pid_t)launcher : getpid();
}

static void note_oom(bool is_of_tensor) {
    (void)is_of_tensor;
    if (!own_folder || answerer || mt_is_quiet())
        return;
    answerer = choose_answerer();
    mt_set_number(MT_OOM_ANSWERED_BY, answerer);
    if (answerer != getpid())
        mt_write_note(own_folder, MT_NOTE_OOM, "\n");
}
MT_LISTEN(out_of_memory, note_oom);

void mt_withdraw_oom(void) {
    if (atomic_exchange(&answerer, 0))
        mt_set_number(MT_OOM_ANSWERED_BY, 0);
}

static pid_t start_command(const char *folder) {
    static char *environment[MOST_VARIABLES + 1];
    size_t count = 0;
    for (char **each = environ; each && *each && count < MOST_VARIABLES; each++)
        if (!mt_starts_with(*each, PRELOAD_PREFIX))
            environment[count++] = *each;
    char *arguments[] = {"memtrace", MT_OOM_ANSWER_SWITCH, (char *)folder, NULL};
    pid_t child;
    return real_spawn && real_spawn(&child, command, NULL, NULL, arguments, environment) == 0 ? child : 0;
}

/* The command keeps its own time limit. This one is for a command that hangs in the kernel. */
static void await_command(pid_t child) {
    for (int waited = 0; waited < (MT_OOM_ANSWER_SECONDS + 1) * 1000000 && waitpid(child, NULL, WNOHANG) == 0;
         waited += PAUSE_MICROSECONDS)
        usleep(PAUSE_MICROSECONDS);
}

/* After an error that nothing caught, Python, multiprocessing and Hydra all exit with 1. Only a forked worker
 * then leaves by _exit. */
static bool may_be_by_error(int status, bool is_quick) {
    return !is_python || ((uint8_t)status == 1 && (!is_quick || mt_began_as_worker()));
}

/* NULL unless this process is to answer. */
static const char *folder_to_answer(int status, bool is_quick) {
    if (answerer == getpid())
        return may_be_by_error(status, is_quick) ? own_folder : NULL;
    char text[2];
    bool may_be_launcher = !is_quick && is_python && folder_at_load;
    return may_be_launcher && mt_read_note(folder_at_load, MT_NOTE_OOM, text, sizeof text) ? folder_at_load
                                                                                           : NULL;
}

void mt_answer_oom(int status, bool is_quick) {
    const char *folder = folder_to_answer(status, is_quick);
    pid_t child = folder && !mt_is_quiet() ? start_command(folder) : 0;
    if (child)
        await_command(child);
}

static void reset_in_child(void) {
    answerer = 0;
    own_folder = NULL;
}
MT_LISTEN(forked, reset_in_child);
