#include "trace/handover.h"

#include "trace/disk.h"
#include "trace/exit_info.h"
#include "trace/writer_state.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Preparing ends once a round has had so little to copy, or after so many rounds. */
enum { FEW_CHUNKS = 2, MOST_ROUNDS = 16 };

/* Only one file is open at a time, since the job may close a descriptor and the next would get its number. */
typedef struct {
    mt_writer *writer;
    mt_handover *handover;
    uint32_t end[MT_STREAMS];        /* the first chunk of the trace not to copy */
    uint32_t last_index[MT_STREAMS]; /* in the draft, of the last that was copied */
    int stream;
    uint8_t *bytes; /* the chunk on its way */
    mt_file_header header;
    mt_writer next;
} copying;

static uint32_t total(const mt_handover *handover) {
    return handover->chunks[MT_DEFINITIONS_STREAM] + handover->chunks[MT_EVENTS_STREAM];
}

static bool count_drafts_chunks(int draft, void *data) {
    mt_handover *handover = data;
    mt_file_header header;
    if (!mt_read_at(draft, &header, sizeof header, 0))
        return false;
    handover->chunks[MT_EVENTS_STREAM] = header.chunk_count;
    handover->next_index[MT_EVENTS_STREAM] = handover->first_kept_chunk;
    return true;
}

/* Moves on to the stream's next chunk and reads it, or else to the end. */
static bool read_chunk(int trace, void *data) {
    copying *work = data;
    for (uint32_t *index = &work->handover->next_index[work->stream]; *index < work->end[work->stream];
         ++*index) {
        mt_chunk_header header;
        if (!mt_read_at(trace, &header, sizeof header, mt_chunk_offset(*index)))
            return false;
        if (header.kind == mt_kind_of_stream(work->stream))
            return mt_read_at(trace, work->bytes, MT_CHUNK_SIZE, mt_chunk_offset(*index));
    }
    return true;
}

static bool write_chunk(int draft, void *data) {
    const copying *work = data;
    uint32_t index = total(work->handover);
    ((mt_chunk_header *)work->bytes)->sequence = work->handover->chunks[work->stream];
    return mt_is_trace_of(draft, index) && mt_reserve(draft, mt_chunk_offset(index)) &&
           mt_write_at(draft, work->bytes, MT_CHUNK_SIZE, mt_chunk_offset(index));
}

static bool copy_stream(copying *work) {
    mt_handover *handover = work->handover;
    uint32_t *index = &handover->next_index[work->stream];
    while (mt_with_file(work->writer->path, 0, read_chunk, work)) {
        if (*index >= work->end[work->stream])
            return true;
        if (!mt_with_file(handover->draft, 0, write_chunk, work))
            return false;
        work->last_index[work->stream] = total(handover);
        handover->chunks[work->stream]++;
        ++*index;
    }
    return false;
}

static bool copy(copying *work) {
    work->bytes = malloc(MT_CHUNK_SIZE);
    bool is_copied = work->bytes != NULL;
    for (work->stream = 0; is_copied && work->stream < MT_STREAMS; work->stream++)
        is_copied = copy_stream(work);
    int error = errno;
    free(work->bytes);
    errno = error;
    return is_copied;
}

bool mt_prepare_handover(mt_writer *writer, mt_handover *handover) {
    if (!mt_with_file(handover->draft, 0, count_drafts_chunks, handover))
        return false;
    for (int round = 0; round < MOST_ROUNDS; round++) {
        copying work = {writer, .handover = handover};
        for (int stream = 0; stream < MT_STREAMS; stream++)
            work.end[stream] = writer->streams[stream].open_index;
        uint32_t before = total(handover);
        if (!mt_writer_flush(writer) || !copy(&work))
            return false;
        if (total(handover) - before <= FEW_CHUNKS)
            break;
    }
    return true;
}

static bool read_header(int trace, void *data) {
    copying *work = data;
    return mt_is_trace_of(trace, mt_chunks_written(work->writer)) &&
           mt_read_at(trace, &work->header, sizeof work->header, 0);
}

static bool open_chunk(copying *work, int draft, int stream) {
    mt_writer *next = &work->next;
    uint32_t index = work->last_index[stream];
    if (next->mode == MT_WRITE_MAPPED)
        return (next->streams[stream].chunk = mt_map_part(draft, mt_chunk_offset(index)));
    mt_buffer *buffer = mt_new_buffer(index);
    if (!buffer || !mt_read_at(draft, buffer->bytes, MT_CHUNK_SIZE, mt_chunk_offset(index))) {
        if (buffer)
            munmap(buffer, sizeof *buffer);
        return false;
    }
    buffer->flushed = work->writer->streams[stream].used;
    mt_queue_buffer(next, buffer);
    return (next->streams[stream].chunk = buffer->bytes);
}

/* Gives the draft the trace's header, and opens the chunks that the writer will go on in. */
static bool finish_draft(int draft, void *data) {
    copying *work = data;
    mt_writer *next = &work->next;
    work->header.chunk_count = total(work->handover);
    if (!mt_write_at(draft, &work->header, sizeof work->header, 0))
        return false;
    for (int stream = 0; stream < MT_STREAMS; stream++)
        if (work->writer->streams[stream].chunk && !next->streams[stream].chunk &&
            !open_chunk(work, draft, stream))
            return false;
    return next->mode == MT_WRITE_BUFFERED || (next->header = (mt_file_header *)mt_map_part(draft, 0));
}

static void adopt(mt_writer *writer, const copying *work) {
    const mt_writer *next = &work->next;
    mt_unmap_chunks(writer);
    if (next->header) {
        mt_write_exit_info(writer->path,
                           writer->header->exit_info); /* Another process may have just written one. */
        munmap(writer->header, MT_HEADER_SIZE);
        writer->header = next->header;
    }
    for (int stream = 0; stream < MT_STREAMS; stream++) {
        writer->streams[stream].chunk = next->streams[stream].chunk;
        writer->streams[stream].chunks = work->handover->chunks[stream];
        writer->streams[stream].open_index = work->last_index[stream];
    }
    writer->first = next->first;
    writer->last = next->last;
    writer->chunks_on_disk = total(work->handover);
}

bool mt_hand_over(mt_writer *writer, mt_handover *handover) {
    copying work = {writer, handover, .next.mode = writer->mode};
    for (int stream = 0; stream < MT_STREAMS; stream++)
        work.end[stream] = writer->streams[stream].chunk ? writer->streams[stream].open_index + 1 : 0;
    pthread_mutex_lock(&writer->flushing);
    bool is_done =
        mt_flush_buffers(writer) && copy(&work) && mt_with_file(writer->path, 0, read_header, &work) &&
        mt_with_file(handover->draft, 0, finish_draft, &work) && rename(handover->draft, writer->path) == 0;
    int error = errno;
    if (is_done) {
        adopt(writer, &work);
    } else {
        mt_unmap_chunks(&work.next);
        if (work.next.header)
            munmap(work.next.header, MT_HEADER_SIZE);
    }
    pthread_mutex_unlock(&writer->flushing);
    errno = error;
    return is_done;
}
