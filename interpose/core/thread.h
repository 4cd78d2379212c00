#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <unistd.h>

/* With signals blocked, so that none of the job's is delivered to it; all but SIGBUS, for bus_errors.h. */
static inline bool mt_start_thread(pthread_t *thread, void *(*run)(void *unused)) {
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, NULL, run, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

/* Its deadlines are then on a clock that nobody sets. */
static inline void mt_init_monotonic_condition(pthread_cond_t *condition) {
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &monotonic);
    pthread_condattr_destroy(&monotonic);
}

/* With an empty table of its own, a thread takes no number that the job expects, and loses none to it.
 * False before Linux 5.9. */
static inline bool mt_use_own_descriptors(void) {
    enum { CLOSE_RANGE_CALL = 436, UNSHARING = 2 };
    return syscall(CLOSE_RANGE_CALL, 0, ~0U, UNSHARING) == 0;
}
