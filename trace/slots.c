/* Gives chunks their slots, and frees those of sealed events by compressing them. Each write leaves a trace
 * that reads whole: bytes go before their count, and a slot is reused only once its chunk's piece is counted.
 */
#include "trace/disk.h"
#include "trace/writer_state.h"

#include <errno.h>
#include <stddef.h>

bool mt_place_chunk(mt_slots *slots, int file, mt_chunk_header chunk, uint32_t *slot) {
    if (*slot != MT_NO_SLOT)
        return true;
    bool is_of_events = chunk.kind == MT_CHUNK_EVENTS,
         is_in_ring = slots->placed - slots->replaced < MT_MOST_EVENT_SLOTS;
    bool reuses = is_of_events && slots->replaced < slots->compressed;
    uint32_t chosen = reuses ? slots->of_events[slots->replaced % MT_MOST_EVENT_SLOTS] : slots->count;
    uint32_t count = slots->count + !reuses;
    int64_t offset = mt_slot_offset(chosen);
    if ((!reuses && !mt_reserve(file, offset)) ||
        !mt_write_at(file, &chunk.sequence, sizeof chunk.sequence, offset + MT_SLOT_GUARD) ||
        !mt_write_at(file, &chunk, sizeof chunk, offset) ||
        (!reuses && !mt_write_at(file, &count, sizeof count, offsetof(mt_file_header, slot_count))))
        return false;
    *slot = chosen;
    slots->count = count;
    slots->replaced += reuses;
    if (is_of_events && (reuses || is_in_ring))
        slots->of_events[slots->placed % MT_MOST_EVENT_SLOTS] = chosen;
    else if (is_of_events)
        slots->has_stopped_compressing = true;
    slots->placed += is_of_events;
    return true;
}

typedef struct {
    mt_writer *writer;
    mt_chunk_header chunk;
    const mt_piece *piece;
    size_t written; /* of the piece */
} compression;

static bool read_sealed_chunk(int file, void *data) {
    compression *work = data;
    const mt_slots *slots = &work->writer->slots;
    uint32_t slot = slots->of_events[slots->compressed % MT_MOST_EVENT_SLOTS];
    if (!mt_is_trace_of(file, slots->count) ||
        !mt_read_at(file, &work->chunk, sizeof work->chunk, mt_slot_offset(slot)))
        return false;
    errno = ESTALE;
    return work->chunk.sequence == slots->compressed && work->chunk.used <= MT_CHUNK_ROOM &&
           mt_read_at(file, mt_compressor_input(slots->compressor), work->chunk.used,
                      mt_chunk_bytes_offset(slot));
}

static bool begin_compressed_chunk(mt_writer *writer, int file) {
    mt_slots *slots = &writer->slots;
    mt_chunk_header *last = &slots->last_compressed;
    const mt_chunk_header next = {MT_CHUNK_COMPRESSED, last->kind ? last->sequence + 1 : 0,
                                  .pieces = slots->compressed};
    uint32_t slot = MT_NO_SLOT;
    errno = EOVERFLOW;
    if (mt_writer_size(writer) + MT_CHUNK_SIZE > writer->most_size ||
        !mt_place_chunk(slots, file, next, &slot))
        return false;
    *last = next;
    slots->last_compressed_slot = slot;
    return true;
}

static bool write_piece(int file, void *data) {
    compression *work = data;
    mt_slots *slots = &work->writer->slots;
    const size_t size = sizeof work->piece->header + mt_piece_length(&work->piece->header);
    if (!mt_is_trace_of(file, slots->count))
        return false;
    while (work->written < size) {
        if ((!slots->last_compressed.kind || slots->last_compressed.used == MT_CHUNK_ROOM) &&
            !begin_compressed_chunk(work->writer, file))
            return false;
        mt_chunk_header chunk = slots->last_compressed;
        uint32_t slot = slots->last_compressed_slot, start = chunk.used;
        size_t part =
            size - work->written < MT_CHUNK_ROOM - start ? size - work->written : MT_CHUNK_ROOM - start;
        chunk.used += (uint32_t)part;
        chunk.pieces += work->written + part == size;
        if (!mt_write_at(file, (const uint8_t *)work->piece + work->written, part,
                         mt_chunk_bytes_offset(slot) + start) ||
            !mt_write_at(file, &chunk, sizeof chunk, mt_slot_offset(slot)))
            return false;
        slots->last_compressed = chunk;
        slots->compressed = chunk.pieces;
        work->written += part;
    }
    return true;
}

bool mt_writer_can_compress(const mt_writer *writer) {
    return writer->slots.compressed < writer->slots.sealed && !writer->slots.has_stopped_compressing;
}

static bool with_locked_file(bool (*step)(int file, void *data), compression *work) {
    mt_writer *writer = work->writer;
    pthread_mutex_lock(&writer->file_lock);
    errno = ESTALE;
    bool is_done = writer->lasting_error != ESTALE && mt_with_file(writer->path, 0, step, work);
    pthread_mutex_unlock(&writer->file_lock);
    return is_done;
}

static bool compress_next(mt_writer *writer) {
    mt_slots *slots = &writer->slots;
    compression work = {.writer = writer};
    return (slots->compressor || (slots->compressor = mt_compressor_create())) &&
           with_locked_file(read_sealed_chunk, &work) &&
           (work.piece = mt_compress(slots->compressor, work.chunk.sequence, work.chunk.used)) &&
           with_locked_file(write_piece, &work);
}

bool mt_writer_compress(mt_writer *writer) {
    pthread_mutex_lock(&writer->compressing);
    bool is_waiting = mt_writer_can_compress(writer), is_done = is_waiting && compress_next(writer);
    if (is_waiting && !is_done)
        writer->slots.has_stopped_compressing = true;
    pthread_mutex_unlock(&writer->compressing);
    return is_done;
}
