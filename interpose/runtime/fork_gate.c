#include "interpose/runtime/fork_gate.h"

#include "base/scope.h"
#include "interpose/arch/abi.h"

#include <pthread.h>
#include <unistd.h>

enum { PAUSE_MICROSECONDS = 100, MOST_PAUSES = 10000 };

static _Atomic int holders, forks;
static MT_THREAD_LOCAL int depth;
static bool was_forked_amid_locks;
static pthread_mutex_t *_Atomic lock_to_hold;
static MT_THREAD_LOCAL pthread_mutex_t *held_lock;

static void pause_briefly(void) {
    MT_KEEP_ERRNO;
    usleep(PAUSE_MICROSECONDS);
}

void mt_hold_off_fork(void) {
    if (depth++ > 0)
        return;
    holders++;
    for (int pauses = 0; forks > 0 && pauses < MOST_PAUSES; pauses++) {
        holders--;
        pause_briefly();
        holders++;
    }
}

void mt_allow_fork(void) {
    if (--depth == 0)
        holders--;
}

void mt_hold_across_forks(pthread_mutex_t *lock) {
    lock_to_hold = lock;
}

int mt_each_loaded_object(int (*visit)(struct dl_phdr_info *info, size_t size, void *data), void *data) {
    mt_hold_off_fork();
    int result = dl_iterate_phdr(visit, data);
    mt_allow_fork();
    return result;
}

/* `holders` briefly counts threads that are only waiting too, so the child relies on this flag instead. */
static MT_THREAD_LOCAL bool was_kept_waiting;

static void before_fork(void) {
    forks++;
    int pauses = 0;
    for (; holders > (depth > 0) && pauses < MOST_PAUSES; pauses++)
        pause_briefly();
    was_kept_waiting = pauses == MOST_PAUSES;
    held_lock = lock_to_hold;
    if (held_lock)
        pthread_mutex_lock(held_lock);
}

static void release_lock(void) {
    if (held_lock)
        pthread_mutex_unlock(held_lock);
}

static void in_parent(void) {
    release_lock();
    forks--;
}

static void in_child(void) {
    release_lock();
    forks = 0;
    holders = depth > 0;
    was_forked_amid_locks |= was_kept_waiting || depth > 0;
}

bool mt_was_forked_amid_locks(void) {
    return was_forked_amid_locks;
}

__attribute__((constructor)) static void register_handlers(void) {
    pthread_atfork(before_fork, in_parent, in_child);
}
