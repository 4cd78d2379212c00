/* Keeps fork from copying a lock that is not ours while we hold it: the loader's, for dl_iterate_phdr, and
 * the unwinder's. glibc does not release those in the child, which would hang in its first hook.
 *
 * Each side waits for the other for a second at most, so that neither can deadlock the job. */
#pragma once

#include <link.h>
#include <pthread.h>
#include <stdbool.h>

/* Around work that takes such a lock. They nest, and keep errno. */
void mt_hold_off_fork(void);
void mt_allow_fork(void);

/* Makes every later fork take this one lock, which both processes then release. Call it with forks held
 * off. */
void mt_hold_across_forks(pthread_mutex_t *lock);

/* dl_iterate_phdr, with forks held off. */
int mt_each_loaded_object(int (*visit)(struct dl_phdr_info *info, size_t size, void *data), void *data);

/* In a forked child: whether the fork went ahead while some thread may have held such a lock. */
bool mt_was_forked_amid_locks(void);
