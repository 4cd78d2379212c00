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

/* From now on each fork also takes this one lock, and both processes release it. Call it between those two.
 */
void mt_hold_across_forks(pthread_mutex_t *lock);

/* dl_iterate_phdr, between those two. */
int mt_each_loaded_object(int (*visit)(struct dl_phdr_info *info, size_t size, void *data), void *data);

/* In a forked child: whether some thread was at such work all the same. */
bool mt_was_forked_amid_locks(void);
