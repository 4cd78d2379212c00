#include "trace/handover.h"

#include "trace/chunks.h"
#include "trace/disk.h"
#include "trace/exit_info.h"
#include "trace/writer_state.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Preparing ends once a round has had so little to copy, or after so many rounds. */
enum { FEW_CHUNKS = 2, MOST_ROUNDS = 16 };

/* Only one file is open at a time, since the job may close a descriptor and the next would get its number. */
typedef struct mt_copying {
    mt_writer *writer, *draft;
    mt_chunks trace; /* its descriptor is valid only inside mt_with_file */
    mt_cursor definitions, events;
    mt_chunk_kind kind; /* that is being copied */
    bool has_more;
} copying;

static bool is_read(mt_read_status status) {
    if (status > MT_READ_SYSTEM_ERROR)
        errno = ESTALE;
    return status == MT_READ_OK;
}

/* Seals the draft's last chunk, and sets up its writer as though that had written the file. */
static bool resume_draft(int file, void *data) {
    mt_writer *draft = data;
    mt_slots *slots = &draft->slots;
    mt_chunks found;
    bool is_resumed = is_read(mt_chunks_open(file, &found));
    slots->count = found.slots;
    slots->compressed = slots->replaced = found.events.first;
    slots->sealed = slots->placed = found.events.end;
    draft->events.chunks = found.events.end;
    for (uint32_t sequence = found.events.first; is_resumed && sequence < found.events.end; sequence++) {
        uint32_t slot = found.events.slots[sequence - found.events.first];
        slots->of_events[sequence % MT_MOST_EVENT_SLOTS] = slot;
        found.headers[slot].is_sealed = 1;
        is_resumed = mt_write_at(file, &found.headers[slot], sizeof *found.headers, mt_slot_offset(slot));
    }
    if (is_resumed && found.last_compressed) {
        slots->last_compressed_slot = found.last_compressed - 1;
        slots->last_compressed = found.headers[slots->last_compressed_slot];
    }
    found.file = -1;
    mt_chunks_close(&found);
    return is_resumed;
}

static bool refresh_trace(int file, void *data) {
    mt_chunks *trace = data;
    trace->file = file;
    return is_read(mt_chunks_refresh(trace));
}

static mt_cursor *cursor_of(copying *work) {
    return work->kind == MT_CHUNK_EVENTS ? &work->events : &work->definitions;
}

static bool load_more(int file, void *data) {
    copying *work = data;
    work->trace.file = file;
    cursor_of(work)->status = MT_READ_OK;
    work->has_more = mt_load_more(&work->trace, cursor_of(work), work->kind);
    return is_read(cursor_of(work)->status);
}

/* Chunks are copied as they are, so the writer's open ones can go on in the draft. */
static bool copy_kind(copying *work, mt_chunk_kind kind) {
    work->kind = kind;
    mt_cursor *cursor = cursor_of(work);
    mt_appender *records = mt_appender_of(work->draft, kind);
    for (;;) {
        uint32_t before = cursor->next_chunk;
        if (!mt_with_file(work->writer->path, 0, load_more, work))
            return false;
        if (!work->has_more)
            return true;
        if (cursor->next_chunk != before && !mt_begin_chunk(work->draft, kind))
            return false;
        memcpy(records->chunk + 1, cursor->bytes, cursor->used);
        records->chunk->used = cursor->position = cursor->used;
    }
}

static bool copy_news(copying *work) {
    return mt_writer_flush(work->writer) &&
           mt_with_file(work->writer->path, 0, refresh_trace, &work->trace) &&
           copy_kind(work, MT_CHUNK_DEFINITIONS) && copy_kind(work, MT_CHUNK_EVENTS) &&
           mt_writer_flush(work->draft);
}

bool mt_prepare_handover(mt_writer *writer, mt_handover *handover) {
    copying *work = handover->work = calloc(1, sizeof *work);
    if (!work)
        return false;
    work->writer = writer;
    work->trace.header.version = MT_FORMAT_VERSION;
    work->events.next_chunk = handover->first_kept_chunk;
    bool is_prepared = (work->draft = mt_new_writer(handover->draft, MT_WRITE_BUFFERED)) &&
                       (work->draft->header = mt_map_zeros(NULL, MT_HEADER_SIZE)) &&
                       mt_with_file(handover->draft, 0, resume_draft, work->draft);
    for (int round = 0; is_prepared && round < MOST_ROUNDS; round++) {
        uint32_t before = work->events.next_chunk;
        is_prepared = copy_news(work);
        if (work->events.next_chunk - before <= FEW_CHUNKS)
            break;
    }
    if (!is_prepared)
        mt_end_handover(handover);
    return is_prepared;
}

static bool write_header(int file, void *data) {
    const copying *work = data;
    mt_file_header header = work->trace.header;
    header.slot_count = work->draft->slots.count;
    return mt_write_at(file, &header, sizeof header, 0);
}

typedef struct {
    int64_t offsets[3]; /* -1 for none */
    void *parts[3];
} mappings;

static bool map_parts(int file, void *data) {
    mappings *wanted = data;
    for (size_t i = 0; i < 3; i++)
        if (wanted->offsets[i] >= 0 && !wanted->parts[i] &&
            !(wanted->parts[i] = mt_map_part(file, wanted->offsets[i])))
            return false;
    return true;
}

static int64_t open_offset(const mt_appender *buffered) {
    return buffered->chunk ? mt_slot_offset(((const mt_buffer *)buffered->chunk)->slot) : -1;
}

/* Its buffers stay with it, to be freed when it is closed. */
static bool map_draft(mt_writer *draft) {
    mappings wanted = {.offsets = {0, open_offset(&draft->definitions), open_offset(&draft->events)}};
    bool is_mapped = mt_with_file(draft->path, 0, map_parts, &wanted);
    munmap(draft->header, MT_HEADER_SIZE);
    draft->mode = MT_WRITE_MAPPED;
    draft->header = wanted.parts[0];
    draft->definitions.chunk = wanted.parts[1];
    draft->events.chunk = wanted.parts[2];
    return is_mapped;
}

#define SWAP(field)                                                                                          \
    do {                                                                                                     \
        __auto_type old_ = writer->field;                                                                    \
        writer->field = draft->field;                                                                        \
        draft->field = old_;                                                                                 \
    } while (0)

/* The draft's writer is left with the old file's parts, and frees them. */
static void exchange_files(mt_writer *writer, mt_writer *draft) {
    if (writer->mode == MT_WRITE_MAPPED) {
        mt_write_exit_info(writer->path,
                           writer->header->exit_info); /* Another process may have just written it. */
        SWAP(header);
    } else {
        SWAP(first);
        SWAP(last);
    }
    SWAP(definitions.chunk);
    SWAP(events.chunk);
    writer->events.chunks = draft->events.chunks;
    mt_compressor *old = writer->slots.compressor;
    writer->slots = draft->slots;
    draft->slots.compressor = old;
}

bool mt_hand_over(mt_writer *writer, mt_handover *handover) {
    copying *work = handover->work;
    mt_writer *draft = work->draft;
    draft->defers_compression = writer->defers_compression;
    pthread_mutex_lock(&writer->compressing);
    bool is_done = copy_news(work) && mt_with_file(draft->path, 0, write_header, work) &&
                   (writer->mode == MT_WRITE_BUFFERED || map_draft(draft));
    pthread_mutex_lock(&writer->file_lock);
    is_done = is_done && mt_writer_is_in_place(writer) && rename(draft->path, writer->path) == 0;
    if (is_done)
        exchange_files(writer, draft);
    pthread_mutex_unlock(&writer->file_lock);
    pthread_mutex_unlock(&writer->compressing);
    mt_end_handover(handover);
    return is_done;
}

void mt_end_handover(mt_handover *handover) {
    copying *work = handover->work;
    if (!work)
        return;
    if (work->draft)
        mt_discard_writer(work->draft);
    work->trace.file = -1;
    mt_chunks_close(&work->trace);
    mt_cursor_free(&work->events);
    free(work);
    handover->work = NULL;
}
