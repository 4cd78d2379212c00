#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* With every signal blocked, so that none of the job's is delivered to it. */
static inline bool mt_start_thread(pthread_t *thread, void *(*run)(void *unused)) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, NULL, run, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}
