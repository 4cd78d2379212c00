#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <unistd.h>

/* The thread blocks signals, so that it gets none of the job's. SIGBUS stays open, for bus_errors.h. */
static inline bool mt_start_thread(pthread_t *thread, void *(*run)(void *unused)) {
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, NULL, run, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

static inline bool mt_start_detached_thread(void *(*run)(void *unused)) {
    pthread_t thread;
    return mt_start_thread(&thread, run) && pthread_detach(thread) == 0;
}

/* The condition's deadlines are then those of mt_deadline_after. */
static inline void mt_init_monotonic_condition(pthread_cond_t *condition) {
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &monotonic);
    pthread_condattr_destroy(&monotonic);
}

/* Gives the calling thread an empty descriptor table, so that it and the job cannot disturb each other's.
 * False before Linux 5.9. */
static inline bool mt_use_own_descriptors(void) {
    enum { CLOSE_RANGE_CALL = 436, UNSHARING = 2 };
    return syscall(CLOSE_RANGE_CALL, 0, ~0U, UNSHARING) == 0;
}
