#include "interpose/control/size_limit.h"

#include "base/list.h"
#include "base/size.h"
#include "interpose/runtime/message.h"
#include "interpose/runtime/own_threads.h"
#include "interpose/runtime/recorder.h"
#include "trace/abridge/abridge.h"
#include "trace/format.h"
#include "trace/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

/* The trace and its draft share the cap, in sixteenths. A small cap has too few chunks to share, so there the
 * trace may fill it, and the draft is briefly over it. */
enum { TRACE = 9, DRAFT = 7, SMALL_TRACE = 16, SMALL_DRAFT = 14 };
enum { SMALLEST_SHARED_CAP = 8 << 20, LEAST_ROOM_FOR_DEFINITIONS = 512 << 10 };

/* The work goes on beside the job, which waits only if it outruns it. What the job writes meanwhile goes into
 * the draft too, and may take this part of the room there. */
enum { PART_FOR_MEANWHILE = 3 };

static uint64_t cap = MT_DEFAULT_CAP, most_in_trace, most_in_draft;
static int64_t saved_in_draft; /* by compression, when the last one was handed over */
static char trace[PATH_MAX], draft[PATH_MAX + 16];

static mt_writer *capped;
static mt_abridgement work;
static mt_handover handover;
static pthread_t worker;
static _Atomic bool is_at_work;
static bool has_thread;
static sem_t is_prepared, is_handed_over;
static int error;

static uint64_t whole_chunks(uint64_t bytes) {
    return bytes / MT_CHUNK_SIZE * MT_CHUNK_SIZE;
}

uint64_t mt_read_cap(void) {
    static bool has_warned;
    const char *text = getenv(MT_MAX_SIZE_VARIABLE);
    uint64_t size = text && *text ? mt_read_size(text) : MT_DEFAULT_CAP;
    if (size < MT_SMALLEST_CAP && !has_warned)
        mt_say(size ? MT_MAX_SIZE_VARIABLE " is below the least that a trace needs, so it is taken as 1 MiB."
                    : MT_MAX_SIZE_VARIABLE
                   " is not a size, so it is taken as 1 GiB. Give one such as 500MiB.");
    has_warned |= size < MT_SMALLEST_CAP;
    return size == 0 ? MT_DEFAULT_CAP : mt_larger(size, MT_SMALLEST_CAP);
}

/* For a new trace. */
static void begin(mt_writer *writer, const char *path) {
    cap = mt_read_cap();
    most_in_trace = whole_chunks(cap / 16 * (cap < SMALLEST_SHARED_CAP ? SMALL_TRACE : TRACE));
    most_in_draft = whole_chunks(cap / 16 * (cap < SMALLEST_SHARED_CAP ? SMALL_DRAFT : DRAFT));
    /* A slot is left for the record that make_room has just let pass. */
    mt_writer_defer_compression(writer, most_in_trace - MT_CHUNK_SIZE);
    saved_in_draft = 0;
    snprintf(trace, sizeof trace, "%s", path);
    snprintf(draft, sizeof draft, "%s" MT_DRAFT_SUFFIX, path);
}
MT_LISTEN(trace_opens, begin);

/* Definitions cannot be abridged, so they may take only a part of the trace. */
static bool has_enough_definitions(const mt_writer *writer) {
    return mt_writer_definitions_size(writer) > mt_larger(cap / 4, LEAST_ROOM_FOR_DEFINITIONS);
}
MT_LISTEN(has_enough_definitions, has_enough_definitions);

static void prepare_draft(void) {
    error =
        mt_writer_flush(capped) && mt_abridge(&work) && mt_prepare_handover(capped, &handover) ? 0 : errno;
    sem_post(&is_prepared);
}

static void await(sem_t *signal) {
    while (sem_wait(signal) != 0)
        continue;
}

/* Keeps the old file open past the handover, so that this thread, and not the job, pays for freeing it. */
static void *run(void *unused) {
    pthread_setname_np(pthread_self(), "memtrace-cap");
    int old_file = mt_use_own_descriptors() ? open(trace, O_RDONLY | O_CLOEXEC) : -1;
    prepare_draft();
    await(&is_handed_over);
    if (old_file >= 0)
        close(old_file);
    return unused;
}

static void await_thread(void) {
    if (has_thread)
        pthread_join(worker, NULL);
    has_thread = false;
}

static int64_t uncompressed_size(const mt_writer *writer) {
    return mt_slot_offset(mt_writer_open_chunk(writer) + 1) + (int64_t)mt_writer_definitions_size(writer);
}

/* Under a small cap, the size on disk depends mostly on how far compression lags. New chunks count in full
 * there, so that what is kept does not depend on timing. */
static uint64_t counted_size(const mt_writer *writer) {
    uint64_t on_disk = mt_writer_size(writer);
    return cap < SMALLEST_SHARED_CAP
               ? mt_larger(on_disk, (uint64_t)(uncompressed_size(writer) - saved_in_draft))
               : on_disk;
}

/* What the draft has for events, besides the chunk that is open. */
static uint64_t room_for_events(const mt_writer *writer) {
    return mt_less(most_in_draft, MT_HEADER_SIZE + mt_writer_definitions_size(writer) + MT_CHUNK_SIZE);
}

static void start(mt_writer *writer) {
    await_thread();
    uint64_t meanwhile = mt_less(most_in_trace, counted_size(writer));
    uint64_t room = mt_less(room_for_events(writer), meanwhile);
    capped = writer;
    work = (mt_abridgement){trace, draft, mt_writer_open_chunk(writer), .room = room};
    handover = (mt_handover){draft, .first_kept_chunk = work.end_chunk};
    sem_init(&is_prepared, 0, 0);
    sem_init(&is_handed_over, 0, 0);
    is_at_work = true;
    has_thread = mt_start_thread(&worker, run);
    if (!has_thread)
        prepare_draft();
}

static void finish(bool wants_draft) {
    if (wants_draft && !error && !mt_hand_over(capped, &handover))
        error = errno;
    mt_end_handover(&handover);
    if (!wants_draft || error)
        unlink(draft);
    is_at_work = false;
    sem_post(&is_handed_over);
}

static int make_room(mt_writer *writer) {
    uint64_t size = counted_size(writer);
    if (!is_at_work) {
        if (size + whole_chunks(room_for_events(writer) / PART_FOR_MEANWHILE) < most_in_trace)
            return 0;
        start(writer);
    }
    if (size >= most_in_trace)
        await(&is_prepared);
    else if (sem_trywait(&is_prepared) != 0)
        return 0;
    finish(true);
    saved_in_draft = uncompressed_size(writer) - (int64_t)mt_writer_size(writer);
    return error ? error : mt_writer_size(writer) < most_in_trace ? 0 : EOVERFLOW;
}
MT_LISTEN(lacks_room, make_room);

/* Before the writer is closed. Gives up any work under way. */
static void end(void) {
    if (is_at_work) {
        work.is_cancelled = true;
        await(&is_prepared);
        finish(false);
    }
    await_thread();
}
MT_LISTEN(trace_closes, end);

void mt_discard_draft(void) {
    if (is_at_work)
        unlink(draft);
}

static void reset_in_child(void) {
    is_at_work = has_thread = false;
}
MT_LISTEN(forked, reset_in_child);
