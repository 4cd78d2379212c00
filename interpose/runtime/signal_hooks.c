/* The job's calls that set the action for SIGBUS or block it: see bus_errors.h. Any other signal's action is
 * passed straight on. */
#include "interpose/runtime/bus_errors.h"

#include <dlfcn.h>

static mt_sigaction *next_sigaction;
static int (*next_sigmask)(int how, const sigset_t *set, sigset_t *old);
static int (*next_sigprocmask)(int how, const sigset_t *set, sigset_t *old);
static sighandler_t (*next_signal)(int number, sighandler_t handler);

/* At load, since signal handlers call these; or earlier, if another library's constructor does. */
__attribute__((constructor(101))) static void find_next(void) {
    if (next_signal)
        return;
    mt_real_sigaction = next_sigaction = dlsym(RTLD_NEXT, "sigaction");
    next_sigmask = dlsym(RTLD_NEXT, "pthread_sigmask");
    next_sigprocmask = dlsym(RTLD_NEXT, "sigprocmask");
    next_signal = dlsym(RTLD_NEXT, "signal");
}

MT_EXPORT_AS("sigaction",
             int hook_sigaction(int number, const struct sigaction *action, struct sigaction *old)) {
    find_next();
    return number == SIGBUS ? mt_change_bus_action(action, old) : next_sigaction(number, action, old);
}

MT_EXPORT_AS("signal", sighandler_t hook_signal(int number, sighandler_t handler)) {
    find_next();
    if (number != SIGBUS || handler == SIG_ERR)
        return next_signal(number, handler);
    struct sigaction old, action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    return mt_change_bus_action(&action, &old) == 0 ? old.sa_handler : SIG_ERR;
}

MT_EXPORT_AS("pthread_sigmask", int hook_sigmask(int how, const sigset_t *set, sigset_t *old)) {
    find_next();
    mt_forget_signal_mask();
    return next_sigmask(how, set, old);
}

MT_EXPORT_AS("sigprocmask", int hook_sigprocmask(int how, const sigset_t *set, sigset_t *old)) {
    find_next();
    mt_forget_signal_mask();
    return next_sigprocmask(how, set, old);
}
