#include "interpose/torch/callback_lock.h"

#include "interpose/core/abi.h"
#include "interpose/core/relocations.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

typedef int locker(pthread_mutex_t *mutex);

static struct link_map *torch_library;
static pthread_mutex_t *_Atomic callback_lock;
static MT_THREAD_LOCAL bool is_watching;
static MT_THREAD_LOCAL pthread_mutex_t *held_for_fork;

static void before_fork(void) {
    held_for_fork = callback_lock;
    if (held_for_fork)
        pthread_mutex_lock(held_for_fork);
}

static void after_fork(void) {
    if (held_for_fork)
        pthread_mutex_unlock(held_for_fork);
}

static int note_and_lock(pthread_mutex_t *mutex) {
    if (is_watching && !callback_lock)
        callback_lock = mutex;
    return pthread_mutex_lock(mutex);
}

static uintptr_t replace_locker(const char *name, void *stand_in) {
    return strcmp(name, "pthread_mutex_lock") == 0 ? (uintptr_t)stand_in : 0;
}

static void lock_with(locker *function) {
    if (torch_library)
        mt_redirect_library(torch_library, replace_locker, (void *)function);
}

void mt_watch_for_callback_lock(const void *add_callback) {
    static bool has_handlers; /* A child that was forked in the middle of this comes here again. */
    if (!dladdr1(add_callback, &(Dl_info){0}, (void **)&torch_library, RTLD_DL_LINKMAP))
        return;
    if (!has_handlers) {
        has_handlers = true;
        pthread_atfork(before_fork, after_fork, after_fork);
    }
    lock_with(note_and_lock);
    is_watching = true;
}

void mt_stop_watching_for_callback_lock(void) {
    is_watching = false;
    lock_with(pthread_mutex_lock);
}
