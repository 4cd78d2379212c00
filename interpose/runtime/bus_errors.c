#include "interpose/runtime/bus_errors.h"

#include "interpose/runtime/notices.h"
#include "interpose/runtime/thread.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

mt_sigaction *mt_real_sigaction = sigaction;

static struct sigaction jobs_action;
static _Atomic pid_t catcher; /* the process that set jobs_action; 0 until we handle the signal */

static MT_THREAD_LOCAL bool has_unblocked;

static bool has_handler(const struct sigaction *action) {
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

/* The raised signal arrives once our handler has returned, so a core dump shows where the job was. */
static void die_of(siginfo_t *details) {
    mt_real_sigaction(SIGBUS, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), SIGBUS, details) != 0)
        raise(SIGBUS);
}

static void on_bus_error(int number, siginfo_t *details, void *context) {
    int saved_errno = errno;
    bool is_fault = details->si_code > 0;
    bool is_ours =
        is_fault && mt_this_thread.writer && mt_writer_survive_fault(mt_this_thread.writer, details->si_addr);
    const struct sigaction action = jobs_action;
    if (!is_ours && !has_handler(&action) && (is_fault || action.sa_handler == SIG_DFL))
        die_of(details); /* The kernel lets no fault be ignored. */
    if (!is_ours && has_handler(&action) && action.sa_flags & (int)SA_RESETHAND)
        mt_change_bus_action(&(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    errno = saved_errno;
    if (is_ours || !has_handler(&action))
        return;
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(number, details, context);
    else
        action.sa_handler(number);
}

/* Installs our handler with the job's mask and stack, since the job's handler is called from it. */
static int install(void) {
    struct sigaction ours =
        has_handler(&jobs_action) ? jobs_action : (struct sigaction){.sa_flags = SA_RESTART};
    ours.sa_sigaction = on_bus_error;
    ours.sa_flags = (ours.sa_flags | SA_SIGINFO) & ~(int)SA_RESETHAND;
    return mt_real_sigaction(SIGBUS, &ours, NULL);
}

void mt_catch_bus_errors(void) {
    if (catcher || mt_real_sigaction(SIGBUS, NULL, &jobs_action) != 0)
        return;
    catcher = getpid();
    install();
}

/* After vfork, the memory is still the parent's, but the actions are the child's own. */
int mt_change_bus_action(const struct sigaction *action, struct sigaction *old) {
    if (catcher != getpid())
        return mt_real_sigaction(SIGBUS, action, old);
    const struct sigaction before = jobs_action;
    if (action)
        jobs_action = *action;
    if (old)
        *old = before;
    return action ? install() : 0;
}

void mt_forget_signal_mask(void) {
    mt_this_thread.takes_bus_errors = false;
}

/* Returns whether SIGBUS was blocked before. */
static bool change_mask(int how) {
    uint64_t bus = UINT64_C(1) << (SIGBUS - 1), before = 0;
    syscall(SYS_rt_sigprocmask, how, &bus, &before, sizeof bus);
    return before & bus;
}

/* A fault kills a thread that has the signal blocked, whatever the action. */
void mt_begin_writing(mt_writer *writer) {
    mt_this_thread.writer = writer;
    if (mt_this_thread.takes_bus_errors || mt_writer_mode(writer) != MT_WRITE_MAPPED)
        return;
    has_unblocked = change_mask(SIG_UNBLOCK);
    mt_this_thread.takes_bus_errors = !has_unblocked;
}

void mt_end_writing(void) {
    if (has_unblocked)
        change_mask(SIG_BLOCK);
    has_unblocked = false;
    mt_this_thread.writer = NULL;
}

/* In a forked child. */
static void inherit_action(void) {
    if (catcher)
        catcher = getpid();
}
MT_LISTEN(forked, inherit_action);
