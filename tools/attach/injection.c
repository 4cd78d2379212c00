#include "tools/attach/injection.h"

#include "tools/arch/processor.h"
#include "tools/arch/signal_frame.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* dlopen takes the loader's and malloc's locks, so the thread must not be holding them. */
typedef enum {
    IDLE,        /* on a condition, a semaphore or a join, which libc waits for under neither lock */
    WAITING,     /* for input or time, in a call that will go on just as it was */
    LAST_RESORT, /* in a wait that will start over, or running outside libc */
    UNSAFE,
} safety;

/* Each level of safety is tried for this many rounds, a millisecond or more apart, before the next is
 * accepted. */
enum { ROUNDS_FOR_EACH = 20, MOST_ROUNDS = 2000, STACK_NEEDED = 96 << 10 };

typedef struct {
    pid_t pid;
    const char *library;
    int memory;
    mt_mappings mappings;
    mt_remote_libc libc;
} target;

static safety safety_of_call(const mt_thread_state *at) {
    const uint64_t *arguments = at->arguments;
    switch (at->call) {
    case SYS_futex:
        return (arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET ? IDLE : UNSAFE;
    case SYS_read:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_accept:
    case SYS_accept4:
    case SYS_wait4:
    case SYS_waitid:
#ifdef SYS_pause
    case SYS_pause:
    case SYS_select:
#endif
        return WAITING;
#ifdef SYS_poll
    case SYS_poll:
        return (int)arguments[2] < 0 ? WAITING : LAST_RESORT;
#else
    case SYS_ppoll: /* libc's poll and pause. The kernel counts the timeout down in place. */
        return arguments[3] ? LAST_RESORT : WAITING;
#endif
    case SYS_pselect6:
        return arguments[5] ? LAST_RESORT : WAITING;
    case SYS_clock_nanosleep:
        return arguments[1] & TIMER_ABSTIME || arguments[2] == arguments[3] ? WAITING : LAST_RESORT;
    case SYS_nanosleep:
        return arguments[0] == arguments[1] ? WAITING : LAST_RESORT;
    default:
        return UNSAFE;
    }
}

static bool may_hold_locks(const char *path) {
    static const char *const parts[] = {"/libc.so", "/libc-", "/ld-",  "/libpthread",
                                        "/libdl",   "malloc", "[vdso]"};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (strstr(path, parts[i]))
            return true;
    return false;
}

static safety safety_of(const target *process, const mt_thread_state *at) {
    const mt_mapping *stack = mt_mapping_at(&process->mappings, at->stack),
                     *code = mt_mapping_at(&process->mappings, at->instruction);
    if (!stack || !code || (at->stack - stack->start < STACK_NEEDED && strcmp(stack->path, "[stack]") != 0) ||
        strstr(code->path, "/ld-"))
        return UNSAFE;
    return at->call >= 0 ? safety_of_call(at) : may_hold_locks(code->path) ? UNSAFE : LAST_RESORT;
}

/* Judges from /proc, since stopping the thread would make some calls fail with EINTR. */
static safety likely_safety(const target *process, pid_t thread) {
    char file[48];
    snprintf(file, sizeof file, "task/%d/syscall", thread);
    char *text = mt_read_proc(process->pid, file, &(size_t){0}), *next = text;
    if (!text || mt_starts_with(text, "running")) {
        free(text);
        return LAST_RESORT;
    }
    mt_thread_state at = {.call = strtol(text, &next, 10)};
    for (size_t i = 0; i < sizeof at.arguments / sizeof *at.arguments; i++)
        at.arguments[i] = strtoull(next, &next, 16);
    free(text);
    return safety_of_call(&at);
}

typedef enum { DONE, NOT_NOW, REFUSED } outcome;

static outcome try_thread(const target *process, pid_t thread, safety accepted) {
    if (ptrace(PTRACE_SEIZE, thread, NULL, NULL) != 0)
        return errno == ESRCH || *mt_status_of(thread, "State") == 'Z' || !*mt_status_of(thread, "State")
                   ? NOT_NOW
                   : REFUSED;
    /* With WNOWAIT, a signal that stopped it first is still delivered if we die. */
    siginfo_t stop = {0};
    ptrace(PTRACE_INTERRUPT, thread, NULL, NULL);
    while (waitid(P_PID, (id_t)thread, &stop, WSTOPPED | WEXITED | WNOWAIT | __WALL) != 0 && errno == EINTR)
        continue;
    if (stop.si_code != CLD_TRAPPED) {
        waitpid(thread, NULL, __WALL | WNOHANG);
        return NOT_NOW;
    }
    mt_thread_state at;
    bool is_done = stop.si_status == (SIGTRAP | PTRACE_EVENT_STOP << 8) &&
                   mt_read_thread_state(thread, &at) && safety_of(process, &at) <= accepted &&
                   mt_call_dlopen(thread, process->memory, &process->libc, process->library);
    long signal_to_deliver = stop.si_status >> 8 ? 0 : stop.si_status;
    ptrace(PTRACE_DETACH, thread, NULL, signal_to_deliver);
    return is_done ? DONE : NOT_NOW;
}

/* The main thread comes last, since it is the one that trains. */
static outcome try_threads(const target *process, safety accepted) {
    mt_pids threads = mt_pids_in(mt_format("/proc/%d/task", process->pid));
    outcome result = NOT_NOW;
    for (size_t i = 1; i <= threads.count && result == NOT_NOW; i++) {
        pid_t thread = threads.items[i % threads.count];
        if (likely_safety(process, thread) <= accepted)
            result = try_thread(process, thread, accepted);
    }
    free(threads.items);
    return result;
}

#define OTHER_CURE "start the job with `memtrace run --dormant`, which needs no ptrace"

mt_error mt_denial(pid_t pid) {
    const char *tracer = mt_status_of(pid, "TracerPid");
    if (*tracer && *tracer != '0')
        return mt_format(
            "process %d is being traced by process %s, such as a debugger. End that, or " OTHER_CURE ".", pid,
            tracer);
    return mt_format(
        "ptrace is denied, so memtrace cannot be loaded into process %d. Either give the permission "
        "(run this with sudo, or set kernel.yama.ptrace_scope=0; in Docker, add --cap-add=SYS_PTRACE), "
        "or " OTHER_CURE ".",
        pid);
}

static mt_error inject_into(target *process) {
    if (!mt_find_remote_libc(process->memory, &process->mappings, &process->libc))
        return mt_format("process %d has no shared glibc for " MT_PROCESSOR
                         ", so memtrace cannot be loaded into it.",
                         process->pid);
    if (strstr(mt_status_of(process->pid, "x86_Thread_features"), "shstk"))
        return mt_format(
            "process %d has a shadow stack, which forbids loading memtrace into it. Instead, " OTHER_CURE ".",
            process->pid);
    for (unsigned round = 0; round < MOST_ROUNDS; round++) {
        outcome result = try_threads(process, mt_smaller(round / ROUNDS_FOR_EACH, LAST_RESORT));
        if (result != NOT_NOW)
            return result == DONE ? NULL : mt_denial(process->pid);
        usleep(1000);
    }
    return mt_format(
        "no thread of process %d came to a safe point for loading memtrace. Try again, or " OTHER_CURE ".",
        process->pid);
}

mt_error mt_inject(pid_t pid, const char *library) {
    target process = {pid, library, .memory = open(mt_format("/proc/%d/mem", pid), O_RDWR | O_CLOEXEC)};
    mt_error error = process.memory >= 0 && mt_read_mappings(pid, &process.mappings) ? inject_into(&process)
                     : errno == ENOENT || errno == ESRCH ? mt_format("process %d has exited.", pid)
                                                         : mt_denial(pid);
    free(process.mappings.items);
    if (process.memory >= 0)
        close(process.memory);
    return error;
}
