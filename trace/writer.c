#include "base/scope.h"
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

static bool make_header(int file, void *data) {
    mt_writer *writer = data;
    const mt_file_header header = {.magic = MT_TRACE_MAGIC, .version = MT_FORMAT_VERSION};
    if (!mt_reserve(file, 0) || !mt_write_at(file, &header, sizeof header, 0))
        return false;
    writer->header = writer->mode == MT_WRITE_MAPPED ? (mt_file_header *)mt_map_part(file, 0) : NULL;
    if (writer->header || (writer->mode == MT_WRITE_MAPPED && errno == EBADF))
        return writer->header != NULL;
    writer->mode = MT_WRITE_BUFFERED;
    writer->header = mt_map_zeros(NULL, MT_HEADER_SIZE);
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
    MT_KEEP_ERRNO;
    if (!created)
        unlink(draft);
    free(draft);
    return created;
}

mt_writer *mt_new_writer(const char *path, mt_write_mode mode) {
    mt_writer *writer = calloc(1, sizeof *writer);
    if (!writer || !(writer->path = strdup(path))) {
        free(writer);
        return NULL;
    }
    writer->mode = mode;
    writer->most_size = UINT64_MAX;
    writer->compressing = writer->file_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return writer;
}

mt_writer *mt_writer_create(const char *path, mt_write_mode preferred) {
    mt_writer *writer = mt_new_writer(path, preferred);
    if (!writer || create_file(writer))
        return writer;
    mt_discard_writer(writer);
    return NULL;
}

mt_writer *mt_writer_create_within(const char *path, mt_write_mode preferred) {
    mt_writer *writer = mt_new_writer(path, preferred);
    if (!writer || mt_with_file(path, 0, make_header, writer))
        return writer;
    mt_discard_writer(writer);
    return NULL;
}

void mt_writer_defer_compression(mt_writer *writer, uint64_t most_size) {
    writer->defers_compression = true;
    writer->most_size = most_size;
}

mt_write_mode mt_writer_mode(const mt_writer *writer) {
    return writer->mode;
}

/* Records first and their count after, so that a reader sees only whole ones. */
static bool flush_buffer(mt_writer *writer, int file, mt_buffer *buffer) {
    const mt_chunk_header *own = (const mt_chunk_header *)buffer->bytes;
    mt_chunk_header header = {own->kind, own->sequence, .used = 0};
    bool is_new = buffer->slot == MT_NO_SLOT;
    if (!mt_place_chunk(&writer->slots, file, header, &buffer->slot))
        return false;
    writer->buffers_without_slot -= is_new;
    header.is_sealed = __atomic_load_n(&own->is_sealed, __ATOMIC_ACQUIRE);
    header.used = __atomic_load_n(&own->used, __ATOMIC_ACQUIRE);
    uint32_t start = buffer->flushed.used;
    if (header.used == start && header.is_sealed == buffer->flushed.is_sealed)
        return true;
    if (!mt_write_at(file, (const uint8_t *)(own + 1) + start, header.used - start,
                     mt_chunk_bytes_offset(buffer->slot) + start) ||
        !mt_write_at(file, &header, sizeof header, mt_slot_offset(buffer->slot)))
        return false;
    buffer->flushed = header;
    writer->slots.sealed += header.is_sealed && header.kind == MT_CHUNK_EVENTS;
    return true;
}

/* The exit info between the two fields is other processes' to write. */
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
    if (!mt_is_trace_of(file, writer->slots.count) || !flush_header(writer, file))
        return false;
    uint32_t final = __atomic_load_n(&writer->header->final_chunks, __ATOMIC_ACQUIRE);
    const mt_buffer *last = writer->lasting_error ? NULL : writer->last;
    for (mt_buffer *_Atomic *link = &writer->first; last;) {
        mt_buffer *buffer = *link;
        if (!flush_buffer(writer, file, buffer))
            return false;
        if (buffer == last)
            return !final || mt_write_at(file, &final, sizeof final, offsetof(mt_file_header, final_chunks));
        if (buffer->flushed.is_sealed) {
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

bool mt_writer_flush(mt_writer *writer) {
    pthread_mutex_lock(&writer->file_lock);
    if (writer->mode == MT_WRITE_BUFFERED && writer->lasting_error != ESTALE &&
        !mt_with_file(writer->path, 0, flush_to, writer) && !writer->lasting_error) {
        writer->lasting_error = errno;
        mt_writer_count_loss(writer); /* At least one was waiting. */
    }
    pthread_mutex_unlock(&writer->file_lock);
    return is_sound(writer);
}

static mt_buffer *queue_buffer(mt_writer *writer, mt_chunk_header header) {
    mt_buffer *buffer = mt_map_zeros(NULL, sizeof *buffer), *last = writer->last;
    if (!buffer)
        return NULL;
    *(mt_chunk_header *)buffer->bytes = header;
    buffer->slot = MT_NO_SLOT;
    writer->buffers_without_slot++;
    *(last ? &last->next : &writer->first) = buffer;
    writer->last = buffer;
    return buffer;
}

typedef struct {
    mt_slots *slots;
    mt_chunk_header header;
    uint32_t slot;
    uint8_t *mapping;
} new_chunk;

static bool map_new_chunk(int file, void *data) {
    new_chunk *chunk = data;
    return mt_is_trace_of(file, chunk->slots->count) &&
           mt_place_chunk(chunk->slots, file, chunk->header, &chunk->slot) &&
           (chunk->mapping = mt_map_part(file, mt_slot_offset(chunk->slot)));
}

static void *open_chunk(mt_writer *writer, mt_chunk_header header) {
    if (writer->mode == MT_WRITE_BUFFERED)
        return writer->buffers_without_slot < MOST_BUFFERED_CHUNKS || mt_writer_flush(writer)
                   ? queue_buffer(writer, header)
                   : NULL;
    new_chunk chunk = {&writer->slots, header, .slot = MT_NO_SLOT};
    MT_LOCK(&writer->file_lock);
    if (!mt_with_file(writer->path, 0, map_new_chunk, &chunk))
        writer->lasting_error = errno;
    return chunk.mapping;
}

static void seal(mt_writer *writer, mt_appender *records) {
    /* From here a buffer is the flush's to free. */
    __atomic_store_n(&records->chunk->is_sealed, 1, __ATOMIC_RELEASE);
    if (writer->mode == MT_WRITE_MAPPED) {
        munmap(records->chunk, MT_CHUNK_SIZE);
        writer->slots.sealed += records == &writer->events;
    }
    records->chunk = NULL;
}

bool mt_begin_chunk(mt_writer *writer, mt_chunk_kind kind) {
    mt_appender *records = mt_appender_of(writer, kind);
    if (records->chunk)
        seal(writer, records);
    if (!writer->defers_compression && mt_writer_flush(writer) && mt_writer_can_compress(writer) &&
        !mt_writer_compress(writer))
        writer->lasting_error = errno;
    if (!is_sound(writer) ||
        !(records->chunk = open_chunk(writer, (mt_chunk_header){kind, .sequence = records->chunks})))
        return false;
    /* mt_writer_survive_fault must know of the mapping before it is touched. */
    atomic_signal_fence(memory_order_seq_cst);
    records->chunks++;
    records->used = 0;
    records->codec = (mt_codec){0};
    return true;
}

bool mt_writer_append(mt_writer *writer, const mt_record *record) {
    mt_chunk_kind kind = mt_is_event(record->type) ? MT_CHUNK_EVENTS : MT_CHUNK_DEFINITIONS;
    mt_appender *records = mt_appender_of(writer, kind);
    mt_chunk_header *header = records->chunk;
    /* A mapping shows another file's bytes once that is copied over ours, and zeros after a fault. */
    if (header && (header->kind != kind || header->used != records->used))
        writer->lasting_error = ESTALE;
    if (!is_sound(writer) || ((!header || records->used + mt_encoded_size_bound(record) > MT_CHUNK_ROOM) &&
                              !mt_begin_chunk(writer, kind)))
        return false;
    header = records->chunk;
    records->used += (uint32_t)mt_encode(&records->codec, record, (uint8_t *)(header + 1) + records->used);
    __atomic_store_n(&header->used, records->used, __ATOMIC_RELEASE);
    if (record->type == MT_END)
        __atomic_store_n(&writer->header->final_chunks, records->chunks, __ATOMIC_RELEASE);
    return true;
}

__attribute__((hot)) bool mt_writer_append_block(mt_writer *writer, uint64_t time, uint64_t address,
                                                 uint64_t size, uint32_t context, uint32_t shape) {
    enum { LONGEST = 2 + 5 * MT_LONGEST_VARINT };
    mt_appender *events = &writer->events;
    mt_chunk_header *header = events->chunk;
    if (!header || header->kind != MT_CHUNK_EVENTS || header->used != events->used || writer->lasting_error ||
        events->used + LONGEST > MT_CHUNK_ROOM)
        return false;
    uint8_t *out = (uint8_t *)(header + 1) + events->used, *end = mt_put_time(&events->codec, time, out + 2);
    end = size ? mt_put_birth(&events->codec, address, size, context, end)
               : mt_put_varint(end, mt_pack_address(&events->codec.address, address));
    end = shape ? mt_put_varint(end, shape) : end;
    out[0] = size ? MT_BLOCK_ALLOC : MT_BLOCK_FREE;
    out[1] = (uint8_t)(end - out - 2);
    events->used += (uint32_t)(end - out);
    __atomic_store_n(&header->used, events->used, __ATOMIC_RELEASE);
    return true;
}

static bool is_own_file(int file, void *writer) {
    return mt_is_trace_of(file, ((mt_writer *)writer)->slots.count);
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
    void *parts[] = {writer->header, writer->definitions.chunk, writer->events.chunk};
    for (size_t i = 0; writer->mode == MT_WRITE_MAPPED && i < sizeof parts / sizeof *parts; i++)
        if (parts[i] && (uintptr_t)address - (uintptr_t)parts[i] < MT_CHUNK_SIZE) {
            writer->lasting_error = ESTALE;
            return mt_map_zeros(parts[i], MT_CHUNK_SIZE) != NULL;
        }
    return false;
}

uint64_t mt_writer_size(const mt_writer *writer) {
    uint32_t waiting = writer->buffers_without_slot; /* First, so that one on its way is not missed. */
    return (uint64_t)mt_slot_offset(waiting + writer->slots.count);
}

uint64_t mt_writer_definitions_size(const mt_writer *writer) {
    return (uint64_t)writer->definitions.chunks * MT_CHUNK_SIZE;
}

uint32_t mt_writer_open_chunk(const mt_writer *writer) {
    return writer->events.chunks ? writer->events.chunks - 1 : 0;
}

void mt_discard_writer(mt_writer *writer) {
    MT_KEEP_ERRNO;
    void *parts[] = {writer->header, writer->definitions.chunk, writer->events.chunk};
    for (size_t i = 0; i < (writer->mode == MT_WRITE_MAPPED ? sizeof parts / sizeof *parts : 1); i++)
        if (parts[i])
            munmap(parts[i], MT_CHUNK_SIZE);
    for (mt_buffer *buffer = writer->first, *next; buffer; buffer = next) {
        next = buffer->next;
        munmap(buffer, sizeof *buffer);
    }
    mt_compressor_free(writer->slots.compressor);
    free(writer->path);
    free(writer);
}

void mt_writer_close(mt_writer *writer) {
    mt_writer_flush(writer);
    mt_discard_writer(writer);
}
