#include "trace/disk.h"
#include "trace/writer_state.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Past this, appending waits for the disk. */
enum { MOST_BUFFERED_CHUNKS = 64 };

/* Not from malloc, since the trace may be closed from a signal handler. */
static void *map_zeros(void *place, size_t size) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0);
    void *mapping = mmap(place, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    return mapping == MAP_FAILED ? NULL : mapping;
}

static bool make_header(int file, void *data) {
    mt_writer *writer = data;
    const mt_file_header header = {.magic = MT_TRACE_MAGIC, .version = MT_FORMAT_VERSION};
    if (!mt_reserve(file, 0) || !mt_write_at(file, &header, sizeof header, 0))
        return false;
    writer->header = writer->mode == MT_WRITE_MAPPED ? (mt_file_header *)mt_map_part(file, 0) : NULL;
    if (writer->header || (writer->mode == MT_WRITE_MAPPED && errno == EBADF))
        return writer->header != NULL;
    writer->mode = MT_WRITE_BUFFERED;
    writer->header = map_zeros(NULL, MT_HEADER_SIZE);
    return writer->header != NULL;
}

/* The file gets its name only once it has a header, so that a reader never meets it half made. */
static bool create_file(mt_writer *writer) {
    char *draft;
    if (access(writer->path, F_OK) == 0) {
        errno = EEXIST;
        return false;
    }
    if (asprintf(&draft, "%s.new", writer->path) < 0)
        return false;
    bool created =
        mt_with_file(draft, O_CREAT | O_EXCL, make_header, writer) && rename(draft, writer->path) == 0;
    int error = errno;
    if (!created)
        unlink(draft);
    free(draft);
    errno = error;
    return created;
}

mt_writer *mt_writer_create(const char *path, mt_write_mode preferred) {
    mt_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return NULL;
    *writer = (mt_writer){strdup(path), preferred, .flushing = PTHREAD_MUTEX_INITIALIZER};
    if (writer->path && create_file(writer))
        return writer;
    int error = errno;
    writer->mode = MT_WRITE_MAPPED; /* There is nothing to flush. */
    mt_writer_close(writer);
    errno = error;
    return NULL;
}

mt_write_mode mt_writer_mode(const mt_writer *writer) {
    return writer->mode;
}

/* Records first and their count after, so that a reader sees only whole ones. */
static bool flush_buffer(mt_writer *writer, int file, mt_buffer *buffer) {
    const mt_chunk_header *own = (const mt_chunk_header *)buffer->bytes;
    mt_chunk_header header = {own->kind, own->sequence,
                              .used = __atomic_load_n(&own->used, __ATOMIC_ACQUIRE)};
    int64_t offset = mt_chunk_offset(buffer->index);
    uint32_t start = sizeof header + buffer->flushed, count = buffer->index + 1;
    bool is_new = count > writer->chunks_on_disk;
    if (!is_new && header.used == buffer->flushed)
        return true;
    if ((is_new && !mt_reserve(file, offset)) ||
        !mt_write_at(file, buffer->bytes + start, header.used - buffer->flushed, offset + start) ||
        !mt_write_at(file, &header, sizeof header, offset) ||
        (is_new && !mt_write_at(file, &count, sizeof count, offsetof(mt_file_header, chunk_count))))
        return false;
    writer->chunks_on_disk += is_new;
    buffer->flushed = header.used;
    return true;
}

/* The exit_info between the two fields are other processes' to write. */
static bool flush_header(const mt_writer *writer, int file) {
    uint64_t lost = __atomic_load_n(&writer->header->lost_events, __ATOMIC_RELAXED);
    uint32_t worth = __atomic_load_n(&writer->header->worth, __ATOMIC_RELAXED);
    return (!lost || mt_write_at(file, &lost, sizeof lost, offsetof(mt_file_header, lost_events))) &&
           mt_write_at(file, &worth, sizeof worth, offsetof(mt_file_header, worth));
}

/* It stops at the buffer that was last when it began, since every earlier chunk of that kind was whole by
 * then. */
static bool flush_to(int file, void *data) {
    mt_writer *writer = data;
    if (!mt_is_trace_of(file, writer->chunks_on_disk) || !flush_header(writer, file))
        return false;
    const mt_buffer *last = writer->lasting_error ? NULL : writer->last;
    for (mt_buffer *_Atomic *link = &writer->first; last;) {
        mt_buffer *buffer = *link;
        bool is_sealed = buffer->is_sealed;
        if (!flush_buffer(writer, file, buffer))
            return false;
        if (buffer == last)
            break;
        if (is_sealed) {
            *link = buffer->next;
            munmap(buffer, sizeof *buffer);
        } else {
            link = &buffer->next;
        }
    }
    return true;
}

static bool is_sound(const mt_writer *writer) {
    int error = writer->lasting_error;
    if (error)
        errno = error;
    return !error;
}

bool mt_flush_buffers(mt_writer *writer) {
    if (writer->mode == MT_WRITE_BUFFERED && writer->lasting_error != ESTALE &&
        !mt_with_file(writer->path, 0, flush_to, writer) && !writer->lasting_error) {
        writer->lasting_error = errno;
        mt_writer_count_loss(writer); /* At least one was waiting. */
    }
    return is_sound(writer);
}

bool mt_writer_flush(mt_writer *writer) {
    pthread_mutex_lock(&writer->flushing);
    bool is_flushed = mt_flush_buffers(writer);
    pthread_mutex_unlock(&writer->flushing);
    return is_flushed;
}

mt_buffer *mt_new_buffer(uint32_t index) {
    mt_buffer *buffer = map_zeros(NULL, sizeof *buffer);
    if (buffer)
        buffer->index = index;
    return buffer;
}

void mt_queue_buffer(mt_writer *writer, mt_buffer *buffer) {
    mt_buffer *last = writer->last;
    *(last ? &last->next : &writer->first) = buffer;
    writer->last = buffer;
}

static bool begin_buffered_chunk(mt_writer *writer, mt_stream *records, mt_chunk_header header) {
    uint32_t index = mt_chunks_written(writer);
    if (index - writer->chunks_on_disk >= MOST_BUFFERED_CHUNKS && !mt_writer_flush(writer))
        return false;
    mt_buffer *buffer = mt_new_buffer(index);
    if (!buffer)
        return false;
    *(mt_chunk_header *)buffer->bytes = header;
    if (records->chunk)
        ((mt_buffer *)records->chunk)->is_sealed = true;
    records->chunk = buffer->bytes;
    mt_queue_buffer(writer, buffer);
    return true;
}

typedef struct {
    uint32_t index;
    uint8_t *mapping;
} new_chunk;

static bool map_new_chunk(int file, void *data) {
    new_chunk *chunk = data;
    int64_t offset = mt_chunk_offset(chunk->index);
    return mt_is_trace_of(file, chunk->index) && mt_reserve(file, offset) &&
           (chunk->mapping = mt_map_part(file, offset));
}

static bool begin_mapped_chunk(mt_writer *writer, mt_stream *records, mt_chunk_header header) {
    new_chunk chunk = {.index = mt_chunks_written(writer)};
    if (!mt_with_file(writer->path, 0, map_new_chunk, &chunk)) {
        writer->lasting_error = errno == ESTALE ? ESTALE : 0;
        return false;
    }
    if (records->chunk)
        munmap(records->chunk, MT_CHUNK_SIZE);
    records->chunk = chunk.mapping;
    atomic_signal_fence(
        memory_order_seq_cst); /* mt_writer_survive_fault must know of it before it is touched. */
    *(mt_chunk_header *)chunk.mapping = header;
    __atomic_store_n(&writer->header->chunk_count, chunk.index + 1, __ATOMIC_RELEASE);
    return true;
}

static bool begin_chunk(mt_writer *writer, mt_stream *records, mt_chunk_kind kind) {
    const mt_chunk_header header = {.kind = kind, .sequence = records->chunks};
    if (!(writer->mode == MT_WRITE_MAPPED ? begin_mapped_chunk : begin_buffered_chunk)(writer, records,
                                                                                       header))
        return false;
    records->open_index = mt_chunks_written(writer);
    records->chunks++;
    records->used = 0;
    records->codec = (mt_codec){0};
    return true;
}

bool mt_writer_append(mt_writer *writer, const mt_record *record) {
    int stream = mt_is_event(record->type) ? MT_EVENTS_STREAM : MT_DEFINITIONS_STREAM;
    mt_stream *records = &writer->streams[stream];
    mt_chunk_header *header = (mt_chunk_header *)records->chunk;
    /* A mapping shows another file's bytes once that is copied over ours, and zeros after a fault. */
    if (header && (header->kind != mt_kind_of_stream(stream) || header->used != records->used))
        writer->lasting_error = ESTALE;
    if (!is_sound(writer) || ((!header || records->used + mt_encoded_size_bound(record) > MT_CHUNK_ROOM) &&
                              !begin_chunk(writer, records, mt_kind_of_stream(stream))))
        return false;
    header = (mt_chunk_header *)records->chunk;
    records->used += (uint32_t)mt_encode(&records->codec, record, (uint8_t *)(header + 1) + records->used);
    __atomic_store_n(&header->used, records->used, __ATOMIC_RELEASE);
    return true;
}

static bool is_own_file(int file, void *writer) {
    return mt_is_trace_of(file, mt_chunks_written(writer));
}

bool mt_writer_is_in_place(mt_writer *writer) {
    return mt_with_file(writer->path, 0, is_own_file, writer);
}

void mt_writer_count_loss(mt_writer *writer) {
    if (writer->lasting_error != ESTALE)
        __atomic_fetch_add(&writer->header->lost_events, 1, __ATOMIC_RELAXED);
}

void mt_writer_set_worth(mt_writer *writer, uint32_t worth) {
    if (writer->lasting_error != ESTALE)
        __atomic_store_n(&writer->header->worth, worth, __ATOMIC_RELAXED);
}

bool mt_writer_survive_fault(mt_writer *writer, const void *address) {
    void *parts[] = {writer->header, writer->streams[0].chunk, writer->streams[1].chunk};
    for (size_t i = 0; writer->mode == MT_WRITE_MAPPED && i < sizeof parts / sizeof *parts; i++)
        if (parts[i] && (uintptr_t)address - (uintptr_t)parts[i] < MT_CHUNK_SIZE) {
            writer->lasting_error = ESTALE;
            return map_zeros(parts[i], MT_CHUNK_SIZE) != NULL;
        }
    return false;
}

uint64_t mt_writer_size(const mt_writer *writer) {
    return (uint64_t)mt_chunk_offset(mt_chunks_written(writer));
}

uint64_t mt_writer_definitions_size(const mt_writer *writer) {
    return (uint64_t)writer->streams[MT_DEFINITIONS_STREAM].chunks * MT_CHUNK_SIZE;
}

uint32_t mt_writer_open_chunk(const mt_writer *writer) {
    return writer->streams[MT_EVENTS_STREAM].open_index;
}

void mt_unmap_chunks(mt_writer *writer) {
    for (int stream = 0; writer->mode == MT_WRITE_MAPPED && stream < MT_STREAMS; stream++)
        if (writer->streams[stream].chunk)
            munmap(writer->streams[stream].chunk, MT_CHUNK_SIZE);
    for (mt_buffer *buffer = writer->first, *next; buffer; buffer = next) {
        next = buffer->next;
        munmap(buffer, sizeof *buffer);
    }
    writer->first = writer->last = NULL;
}

void mt_writer_close(mt_writer *writer) {
    mt_writer_flush(writer);
    mt_unmap_chunks(writer);
    if (writer->header)
        munmap(writer->header, MT_HEADER_SIZE);
    free(writer->path);
    free(writer);
}
