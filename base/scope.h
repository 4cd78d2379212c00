/* Things that are undone when the block ends, however it is left. */
#pragma once

#include <errno.h>
#include <pthread.h>

static inline void mt_unlock(pthread_mutex_t *const *held) {
    pthread_mutex_unlock(*held);
}

static inline void mt_restore_errno(const int *saved) {
    errno = *saved;
}

#define MT_LOCK(mutex)                                                                                       \
    pthread_mutex_t *const held_ __attribute__((cleanup(mt_unlock), unused)) =                               \
        (pthread_mutex_lock(mutex), mutex)

#define MT_KEEP_ERRNO const int saved_errno_ __attribute__((cleanup(mt_restore_errno), unused)) = errno
