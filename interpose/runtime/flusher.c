#include "interpose/runtime/flusher.h"

#include "base/scope.h"
#include "interpose/runtime/notices.h"
#include "interpose/runtime/own_threads.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

/* The first event after a lull is written at once. This is how much of a burst SIGKILL can lose. */
enum { PAUSE_MICROSECONDS = 2000, LONGEST_WAIT_MS = 1000 };

static mt_writer *writer;
static pthread_t thread;
static sem_t woken;
static _Atomic bool is_buffered, may_start, is_running, is_stopping, has_news, is_writing;
static _Atomic uint64_t rounds;

static void *run(void *unused) {
    pthread_setname_np(pthread_self(), "memtrace-flush");
    mt_use_own_descriptors();
    while (!is_stopping) {
        sem_wait(&woken);
        do {
            is_writing = true;
            has_news = false;
            mt_writer_flush(writer);
            rounds++;
            is_writing = false;
        } while (!is_stopping && mt_writer_compress(writer));
        if (is_buffered && !is_stopping)
            usleep(PAUSE_MICROSECONDS);
    }
    return unused;
}

static void start_thread(void) {
    may_start = false;
    is_running = sem_init(&woken, 0, 0) == 0 && mt_start_thread(&thread, run);
}

void mt_start_flusher(mt_writer *opened) {
    writer = opened;
    is_buffered = mt_writer_mode(writer) == MT_WRITE_BUFFERED;
    is_stopping = has_news = is_writing = false;
    may_start = true;
    if (is_buffered)
        start_thread();
}

void mt_wake_flusher(void) {
    if (!writer || !(is_buffered || mt_writer_can_compress(writer)))
        return;
    if (may_start)
        start_thread();
    if (!is_running)
        mt_writer_flush(writer);
    else if (!atomic_exchange(&has_news, true))
        sem_post(&woken);
}

void mt_stop_flusher(void) {
    if (atomic_exchange(&is_running, false)) {
        is_stopping = true;
        sem_post(&woken);
        pthread_join(thread, NULL);
    }
    if (writer)
        mt_writer_flush(writer);
    writer = NULL;
}

void mt_await_flusher(void) {
    /* The round under way may have begun too early. Other threads may never stop appending. */
    uint64_t enough = rounds + 2;
    MT_KEEP_ERRNO;
    for (int waited = 0; is_buffered && is_running && (has_news || is_writing) && rounds < enough &&
                         waited < 10 * LONGEST_WAIT_MS;
         waited++)
        usleep(100);
}

static void reset_in_child(void) {
    writer = NULL;
    is_running = false;
}
MT_LISTEN(forked, reset_in_child);
