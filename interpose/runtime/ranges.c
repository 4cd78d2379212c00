#include "interpose/runtime/ranges.h"

#include "base/scope.h"
#include "interpose/arch/abi.h"
#include "interpose/runtime/recorder.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_EARLY_RANGES = 64 };

typedef struct {
    char *name;
    uint32_t thread;
    uint64_t track;
} open_range;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static open_range early[MOST_EARLY_RANGES];
static size_t early_count;
static _Atomic bool is_early = true, has_trace;

static void emit(mt_record_type type, const char *name, uint32_t thread, uint64_t track) {
    static MT_THREAD_LOCAL mt_cache names;
    uint32_t id =
        name ? mt_define_cached(&names, &(mt_record){.type = MT_STRING, .string = {name, strlen(name)}}) : 0;
    mt_emit(&(mt_record){.type = type, .range = {id, thread, track}});
}

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void drop_lock(void) {
    pthread_mutex_unlock(&lock);
}

/* A data loader's workers are forked, and have ranges of their own. */
static void survive_forks(void) {
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

static void begin_early(const char *name, uint32_t thread, uint64_t track) {
    char *copy = early_count < MOST_EARLY_RANGES ? strdup(name ? name : "") : NULL;
    if (copy)
        early[early_count++] = (open_range){copy, thread, track};
}

static void end_early(const char *name, uint32_t thread, uint64_t track) {
    for (size_t i = early_count; i-- > 0;) {
        if (early[i].thread == thread && early[i].track == track &&
            (!name || strcmp(name, early[i].name) == 0)) {
            free(early[i].name);
            memmove(early + i, early + i + 1, (--early_count - i) * sizeof *early);
            return;
        }
    }
}

/* Tracks the open ranges. Returns true if there is no trace yet to write to. */
static bool keep_for_later(mt_record_type type, const char *name, uint32_t thread, uint64_t track) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    MT_KEEP_ERRNO;
    pthread_once(&once, survive_forks);
    MT_LOCK(&lock);
    if (is_early)
        (type == MT_RANGE_BEGIN ? begin_early : end_early)(name, thread, track);
    return !has_trace;
}

void mt_record_range(mt_record_type type, const char *name, uint32_t thread, uint64_t track) {
    if (is_early ? keep_for_later(type, name, thread, track) : !has_trace)
        return;
    MT_GUARD(guard);
    if (guard.entered)
        emit(type, name, thread, track);
}

void mt_record_open_ranges(bool is_last) {
    MT_LOCK(&lock);
    for (size_t i = 0; i < early_count; i++)
        emit(MT_RANGE_BEGIN, early[i].name, early[i].thread, early[i].track);
    while (is_last && early_count > 0)
        free(early[--early_count].name);
    is_early = is_early && !is_last;
    has_trace = true;
}

static void reset_in_child(void) {
    has_trace = false;
}
MT_LISTEN(forked, reset_in_child);
