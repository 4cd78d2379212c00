#include "base/progress.h"

#include "base/clock.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Milliseconds before the bar first shows, and between two redraws. */
enum { DELAY = 1000, FRAME = 100 };

#define FILLED "####################"
#define ERASE_LINE "\r\033[K"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *_Atomic title;
static uint64_t total, so_far;
static int64_t next_frame;
static bool is_shown;

void mt_begin_progress(const char *doing, uint64_t work) {
    const char *kind = getenv("TERM");
    if (!isatty(STDERR_FILENO) || (kind && strcmp(kind, "dumb") == 0))
        return;
    total = work + 1;
    so_far = 0;
    next_frame = mt_milliseconds() + DELAY;
    title = doing;
}

void mt_advance_progress(uint64_t done) {
    if (!title)
        return;
    pthread_mutex_lock(&lock);
    so_far += done;
    if (mt_milliseconds() >= next_frame) {
        const int width = sizeof FILLED - 1, percent = so_far < total ? (int)(so_far * 100 / total) : 99;
        fprintf(stderr, ERASE_LINE "%s [%-*.*s] %2d%%", title, width, percent * width / 100, FILLED, percent);
        next_frame = mt_milliseconds() + FRAME;
        is_shown = true;
    }
    pthread_mutex_unlock(&lock);
}

void mt_end_progress(void) {
    if (is_shown)
        fputs(ERASE_LINE, stderr);
    is_shown = false;
    title = NULL;
}
