#include "interpose/runtime/recorder.h"

#include "base/clock.h"
#include "base/list.h"
#include "base/scope.h"
#include "base/size.h"
#include "interpose/arch/abi.h"
#include "interpose/runtime/backlog.h"
#include "interpose/runtime/bus_errors.h"
#include "interpose/runtime/definitions.h"
#include "interpose/runtime/flusher.h"
#include "interpose/runtime/journal.h"
#include "interpose/runtime/message.h"
#include "interpose/runtime/quick_clock.h"
#include "interpose/runtime/quick_path.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { LARGEST_JOURNAL = 4 << 20 };

typedef enum { OFF, RECORDING, FAILED } recorder_state;

MT_QUICK_DATA static _Atomic recorder_state state;
MT_QUICK_DATA static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
MT_QUICK_DATA static mt_writer *writer;
MT_QUICK_DATA static mt_quick_clock quick_clock;
MT_QUICK_DATA static bool has_checked_room; /* since the trace last grew by a chunk */
static bool keeps_journal, is_attach, is_full, can_open = true;
static _Atomic int unsaid_error;
MT_QUICK_DATA static uint64_t started_at;
static _Atomic unsigned own_threads_inside;

bool mt_is_recording(void) {
    return state == RECORDING;
}

void mt_claim_thread(bool can_speak) {
    mt_this_thread.is_own = true;
    mt_this_thread.is_mute = !can_speak;
}

static void say_failure(void) {
    int error = mt_this_thread.is_mute || !unsaid_error ? 0 : atomic_exchange(&unsaid_error, 0);
    if (error == EOVERFLOW)
        mt_say("what is live does not fit in a trace of this size, so it ends here. The job goes on. "
               "Raise " MT_MAX_SIZE_VARIABLE " to record all of it.");
    else if (error == ESTALE || error == ENOENT)
        mt_say("the trace was emptied, replaced or removed, or its disk failed, so recording ends here. The "
               "job goes on. To bound a trace's size, use " MT_MAX_SIZE_VARIABLE ".");
    else if (error)
        mt_say(
            "cannot write the trace (%s), so it ends here. The job goes on. %s a folder with room to record "
            "all of it.",
            strerror(error), is_attach ? "Give -o" : "Set MEMTRACE_OUTPUT to");
}

mt_guard mt_enter(void) {
    mt_guard guard = {.entered = state != OFF && !mt_this_thread.is_busy, .saved_errno = errno};
    if (!guard.entered)
        return guard;
    mt_this_thread.is_busy = true;
    if (mt_this_thread.is_own)
        own_threads_inside++;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &guard.cancel_state);
    if (state == FAILED) {
        say_failure();
        mt_count_loss();
        mt_leave(&guard);
        guard.entered = false;
    }
    return guard;
}

void mt_leave(const mt_guard *guard) {
    if (!guard->entered)
        return;
    pthread_setcancelstate(guard->cancel_state, NULL);
    if (mt_this_thread.is_own)
        own_threads_inside--;
    mt_this_thread.is_busy = false;
    errno = guard->saved_errno;
}

/* A trace with a hole would give wrong totals from there on, so the first failure ends it. */
static void fail(int error) {
    state = FAILED;
    unsaid_error = error ? error : EIO;
    say_failure();
}

static void end_writing(mt_writer *const *used) {
    (void)used;
    MT_KEEP_ERRNO;
    mt_end_writing();
    mt_wake_flusher();
}

/* Until the end of the block, a fault in the writer's mappings is survived. Then the flusher hears of it. */
#define WRITING(target)                                                                                      \
    mt_writer *const writing_ __attribute__((cleanup(end_writing), unused)) =                                \
        (mt_begin_writing(target), target)

static bool write_record(const mt_record *record) {
    WRITING(writer);
    errno = MT_ASK(lacks_room, writer);
    uint32_t chunk = mt_writer_open_chunk(writer);
    bool is_written = !errno && mt_writer_append(writer, record);
    has_checked_room = mt_is_event(record->type) && chunk == mt_writer_open_chunk(writer) &&
                       mt_writer_mode(writer) == MT_WRITE_MAPPED;
    return is_written;
}

static bool append(const mt_record *record) {
    if (state == RECORDING && !write_record(record))
        fail(errno);
    return state == RECORDING;
}

static void count_loss(void) {
    WRITING(writer);
    mt_writer_count_loss(writer);
}

/* A definition that the journal lacks would be unknown to every later trace, so none may be opened. */
static void lose_definition(void) {
    can_open = false;
    if (state == RECORDING)
        fail(ENOMEM);
}

/* A hook may still be defining things when its trace has been closed. */
static bool append_definition(const mt_record *definition) {
    bool is_kept = keeps_journal && mt_journal_add(definition);
    if (keeps_journal && !is_kept)
        lose_definition();
    return append(definition) || is_kept;
}

static void append_event(mt_record *event) {
    event->time = mt_less(event->time, started_at);
    if (!append(event) && state == FAILED)
        count_loss();
}

static void write_backlog(void) {
    for (mt_record event; mt_backlog_take(&event);)
        append_event(&event);
}

/* Whoever gives up the lock looks again, so no event is left behind by a thread that found it taken. */
static void clear_backlog(void) {
    while (mt_backlog_is_ready() && pthread_mutex_trylock(&lock) == 0) {
        write_backlog();
        pthread_mutex_unlock(&lock);
    }
}

static void unlock(void) {
    pthread_mutex_unlock(&lock);
    clear_backlog();
}

static void await_backlog(void) {
    pthread_mutex_lock(&lock);
    write_backlog();
    pthread_mutex_unlock(&lock);
}

void mt_emit(mt_record *event) {
    event->time = mt_microseconds();
    if (mt_backlog_is_empty() && pthread_mutex_trylock(&lock) == 0) {
        append_event(event);
        unlock();
        return;
    }
    while (!mt_backlog_add(event)) {
        await_backlog();
        sched_yield(); /* The oldest may be that of a thread that is waiting for a core. */
    }
    /* memtrace's own threads may be descheduled while they hold the lock. Waiting for them keeps the job's
     * latest events out of the backlog, which SIGKILL would lose. */
    if (own_threads_inside > 0)
        await_backlog();
    clear_backlog();
}

__attribute__((cold, noinline)) static void clear_backlog_in_guard(void) {
    MT_GUARD(guard);
    (void)guard;
    clear_backlog();
}

MT_QUICK bool mt_emit_quickly(uint64_t address, uint64_t size, uint32_t context, uint32_t shape) {
    mt_thread *thread = &mt_this_thread;
    if (thread->is_busy || !thread->takes_bus_errors)
        return false;
    bool is_written = false;
    thread->is_busy = true;
    if (mt_backlog_is_empty() && pthread_mutex_trylock(&lock) == 0) {
        thread->writer = writer;
        is_written = state == RECORDING && has_checked_room &&
                     mt_writer_append_block(writer, mt_less(mt_read_quick_clock(&quick_clock), started_at),
                                            address, size, context, shape);
        thread->writer = NULL;
        pthread_mutex_unlock(&lock);
    }
    thread->is_busy = false;
    if (!mt_backlog_is_empty())
        clear_backlog_in_guard();
    return is_written;
}

void mt_enter_and_emit(mt_record *event) {
    MT_GUARD(guard);
    if (guard.entered)
        mt_emit(event);
}

void mt_count_loss(void) {
    pthread_mutex_lock(&lock);
    if (state != OFF)
        count_loss();
    unlock();
}

void mt_set_trace_worth(uint32_t worth) {
    pthread_mutex_lock(&lock);
    if (state != OFF) {
        WRITING(writer);
        mt_writer_set_worth(writer, worth);
    }
    unlock();
}

void mt_emit_mark(mt_mark kind) {
    mt_emit(&(mt_record){.type = MT_MARK, .mark = {kind}});
}

uint64_t mt_emit_bookmark(void) {
    pthread_mutex_lock(&lock);
    write_backlog();
    mt_record mark = {MT_MARK, mt_microseconds(), .mark = {MT_MARK_BOOKMARK}};
    append_event(&mark);
    unlock();
    return mark.time;
}

static uint32_t define_anew(const mt_record *definition, bool remembers) {
    return append_definition(definition) ? mt_next_id(definition, remembers) : 0;
}

static uint32_t define_vital(const mt_record *definition) {
    uint32_t id = mt_known_id(definition);
    return id ? id : define_anew(definition, true);
}

static mt_record string_record(const char *text) {
    return (mt_record){.type = MT_STRING, .string = {text, strlen(text)}};
}

static void write_property(const char *key, const char *value) {
    const mt_record texts[] = {string_record(key), string_record(value)};
    define_anew(
        &(mt_record){.type = MT_PROPERTY, .property = {define_vital(&texts[0]), define_vital(&texts[1])}},
        false);
}

static bool has_room_for(mt_record_type type) {
    bool has_room = mt_has_ids_left(type) && (!keeps_journal || mt_journal_size() < LARGEST_JOURNAL) &&
                    (state == OFF || !MT_ASK(has_enough_definitions, writer));
    if (!has_room && !is_full)
        write_property(MT_DEFINITIONS_FULL, "1");
    is_full |= !has_room;
    return has_room;
}

/* Devices and optimizer ranges are always defined, since totals and steps depend on them. */
static bool is_vital(const mt_record *definition) {
    const size_t prefix = sizeof MT_RANGE_OPTIMIZER_PREFIX - 1;
    return definition->type == MT_DEVICE ||
           (definition->type == MT_STRING && definition->string.length >= prefix &&
            memcmp(definition->string.bytes, MT_RANGE_OPTIMIZER_PREFIX, prefix) == 0);
}

uint32_t mt_define(const mt_record *definition) {
    const mt_context *context = &definition->context;
    pthread_mutex_lock(&lock);
    uint32_t id = mt_known_id(definition);
    if (!id && (is_vital(definition) || has_room_for(definition->type)))
        id = define_anew(definition, true);
    else if (!id && definition->type == MT_CONTEXT)
        id = define_vital(&(mt_record){.type = MT_CONTEXT,
                                       .context = {context->device, .flags = context->flags,
                                                   .outermost_module = context->outermost_module}});
    unlock();
    return id;
}

uint32_t mt_define_string(const char *text) {
    const mt_record record = string_record(text);
    return mt_define(&record);
}

uint32_t mt_define_vital_string(const char *text) {
    const mt_record record = string_record(text);
    pthread_mutex_lock(&lock);
    uint32_t id = define_vital(&record);
    unlock();
    return id;
}

uint32_t mt_define_cached(mt_cache *cache, const mt_record *definition) {
    mt_content key = mt_content_of(definition);
    const mt_cached *found = mt_cache_find(cache, key.bytes, key.size);
    if (found)
        return found->id;
    uint32_t id = mt_define(definition);
    mt_cache_remember(cache, key.bytes, key.size, (mt_cached){.id = id});
    return id;
}

uint32_t mt_redefine(const mt_record *definition) {
    pthread_mutex_lock(&lock);
    uint32_t id = has_room_for(definition->type) ? define_anew(definition, false) : 0;
    unlock();
    return id;
}

void mt_set_number(const char *key, long long value) {
    char text[24];
    snprintf(text, sizeof text, "%lld", value);
    mt_set_property(key, text);
}

void mt_set_property(const char *key, const char *value) {
    pthread_mutex_lock(&lock);
    write_property(key, value);
    unlock();
}

static bool write_journal(mt_writer *opened) {
    if (mt_writer_mode(opened) == MT_WRITE_MAPPED)
        mt_catch_bus_errors();
    WRITING(opened);
    return mt_journal_write(opened);
}

bool mt_recorder_open(const char *path, mt_trace_use use) {
    pthread_mutex_lock(&lock);
    errno = EBUSY;
    mt_writer *opened = state == OFF && can_open ? mt_writer_create(path, MT_WRITE_MAPPED) : NULL;
    bool is_open = opened && write_journal(opened);
    MT_KEEP_ERRNO;
    if (is_open) {
        writer = opened;
        has_checked_room = false;
        MT_NOTIFY(trace_opens, writer, path);
        mt_start_flusher(writer);
        keeps_journal |= use != MT_ONLY_TRACE;
        is_attach = use == MT_TRACE_OF_ATTACH;
        started_at = mt_microseconds();
        state = RECORDING;
    } else if (opened) {
        mt_writer_close(opened);
        unlink(path);
    }
    unlock();
    return is_open;
}

/* The job may have given up the right to open the trace, which does a mapped one no harm. */
static bool is_on_disk(void) {
    return mt_writer_flush(writer) && (mt_writer_is_in_place(writer) || (errno != ESTALE && errno != ENOENT));
}

static bool close_with(mt_record last) {
    pthread_mutex_lock(&lock);
    write_backlog();
    last.time = mt_microseconds() - started_at;
    mt_stop_flusher(); /* A reader that sees the trailer must have all the definitions. */
    bool whole = append(&last);
    if (state != OFF && !is_on_disk() && whole) {
        fail(errno);
        whole = false;
    }
    say_failure();
    MT_NOTIFY(trace_closes);
    /* Exit may come from a signal handler, in the middle of malloc. */
    if (state != OFF && last.type != MT_END)
        mt_writer_close(writer);
    state = OFF;
    can_open &= last.type != MT_END;
    unlock();
    return whole;
}

void mt_recorder_detach(void) {
    close_with((mt_record){.type = MT_MARK, .mark = {MT_MARK_DETACHED}});
}

bool mt_recorder_close(int exit_status) {
    /* Busy means that a signal handler called exit in the middle of a hook, perhaps under the lock. */
    return state != OFF && !mt_this_thread.is_busy &&
           close_with((mt_record){.type = MT_END, .end = {(uint8_t)exit_status}});
}

/* In a forked child, which shares the parent's mapping and must not write to it. Ids start again from 1. */
static void reset_in_child(void) {
    state = OFF;
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    keeps_journal = is_full = false;
    unsaid_error = 0;
    own_threads_inside = 0;
}
MT_LISTEN(forked, reset_in_child);
