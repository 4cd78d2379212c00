#include "base/parallel.h"

#include "base/keys.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

typedef struct {
    size_t count;
    void (*work)(size_t index, void *argument);
    void *argument;
    _Atomic size_t next;
} job;

static void *take_work(void *shared) {
    job *all = shared;
    for (size_t index; (index = all->next++) < all->count;)
        all->work(index, all->argument);
    return NULL;
}

size_t mt_count_cores(void) {
    cpu_set_t allowed;
    return (size_t)(sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                        : sysconf(_SC_NPROCESSORS_ONLN));
}

void mt_in_parallel(size_t count, void (*work)(size_t index, void *argument), void *argument) {
    job all = {count, work, argument, 0};
    size_t cores = mt_count_cores(), started = 0;
    pthread_t *threads = mt_allocate(cores, sizeof *threads);
    /* This thread works too, so one that cannot be started only costs time. */
    while (started + 1 < cores && started + 1 < count &&
           pthread_create(&threads[started], NULL, take_work, &all) == 0)
        started++;
    take_work(&all);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    free(threads);
}
