#include "interpose/torch/callback_lock.h"

#include "interpose/core/abi.h"
#include "interpose/core/fork_gate.h"
#include "interpose/core/relocations.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

typedef int locker(pthread_mutex_t *mutex);

static struct link_map *torch_library;
static MT_THREAD_LOCAL bool is_watching;

static int note_and_lock(pthread_mutex_t *mutex) {
    if (is_watching)
        mt_hold_across_forks(mutex);
    is_watching = false;
    return pthread_mutex_lock(mutex);
}

static uintptr_t replace_locker(const char *name, void *stand_in) {
    return strcmp(name, "pthread_mutex_lock") == 0 ? (uintptr_t)stand_in : 0;
}

static void lock_with(locker *function) {
    if (torch_library)
        mt_redirect_library(torch_library, replace_locker, (void *)function);
}

/* No fork may begin meanwhile, since it would not yet know of the lock. */
void mt_watch_for_callback_lock(const void *add_callback) {
    mt_hold_off_fork();
    dladdr1(add_callback, &(Dl_info){0}, (void **)&torch_library, RTLD_DL_LINKMAP);
    lock_with(note_and_lock);
    is_watching = true;
}

void mt_stop_watching_for_callback_lock(void) {
    is_watching = false;
    lock_with(pthread_mutex_lock);
    mt_allow_fork();
}
