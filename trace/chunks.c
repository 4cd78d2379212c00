/* Finds which slot holds which chunk. cursor.c reads them. */
#include "trace/chunks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* 1 TiB. The slots' headers are held in memory, and a sparse file may claim any number. */
enum { MOST_CHUNKS = 1 << 24 };

static mt_read_status read_file_header(int file, mt_file_header *header) {
    ssize_t got = pread(file, header, sizeof *header, 0);
    if (got <= 0)
        return got < 0 ? MT_READ_SYSTEM_ERROR : MT_READ_EMPTY;
    if (memcmp(header->magic, MT_TRACE_MAGIC,
               (size_t)got < sizeof header->magic ? (size_t)got : sizeof header->magic) != 0)
        return MT_READ_FOREIGN;
    if ((size_t)got < sizeof *header)
        return MT_READ_CUT;
    if (header->version < MT_OLDEST_FORMAT_VERSION || header->version > MT_FORMAT_VERSION)
        return header->version > MT_FORMAT_VERSION ? MT_READ_NEWER_FORMAT : MT_READ_DAMAGED;
    struct stat status;
    if (fstat(file, &status) != 0)
        return MT_READ_SYSTEM_ERROR;
    if (status.st_size < mt_slot_offset(header->slot_count))
        return MT_READ_CUT;
    return header->slot_count > MOST_CHUNKS ? MT_READ_TOO_LARGE : MT_READ_OK;
}

static mt_read_status read_chunk_header(mt_chunks *chunks, uint32_t slot) {
    mt_chunk_header chunk;
    ssize_t got = pread(chunks->file, &chunk, sizeof chunk, mt_slot_offset(slot));
    if (got != sizeof chunk)
        return got < 0 ? MT_READ_SYSTEM_ERROR : MT_READ_CUT;
    if (chunk.kind == 0 || chunk.used > MT_CHUNK_SIZE - sizeof chunk)
        return MT_READ_DAMAGED;
    chunks->headers[slot] = chunk;
    if (chunk.kind == MT_CHUNK_COMPRESSED && slot >= chunks->last_compressed)
        chunks->last_compressed = slot + 1;
    return MT_READ_OK;
}

static uint32_t count_pieces(const mt_chunks *chunks) {
    return chunks->last_compressed ? chunks->headers[chunks->last_compressed - 1].pieces : 0;
}

/* Reads the headers of new slots, and how far compression has come. */
static mt_read_status read_additions(mt_chunks *chunks, uint32_t slots) {
    mt_read_status status =
        chunks->last_compressed ? read_chunk_header(chunks, chunks->last_compressed - 1) : MT_READ_OK;
    if (slots <= chunks->slots)
        return status;
    mt_chunk_header *headers = reallocarray(chunks->headers, slots, sizeof *headers);
    if (!headers)
        return MT_READ_SYSTEM_ERROR;
    chunks->headers = headers;
    while (status == MT_READ_OK && chunks->slots < slots &&
           (status = read_chunk_header(chunks, chunks->slots)) == MT_READ_OK)
        chunks->slots++;
    return status;
}

/* Of the first slots, those whose chunk was still open, or whose slot may have been reused. */
static mt_read_status read_changes(mt_chunks *chunks, uint32_t slots, mt_chunk_kind kind) {
    mt_read_status status = MT_READ_OK;
    for (uint32_t slot = 0; slot < slots && status == MT_READ_OK; slot++) {
        const mt_chunk_header *chunk = &chunks->headers[slot];
        if (chunk->kind == kind &&
            (!chunk->is_sealed || (kind == MT_CHUNK_EVENTS && chunk->sequence < count_pieces(chunks))))
            status = read_chunk_header(chunks, slot);
    }
    return status;
}

/* The row ends at a missing number, or after a chunk of events that is still open. While the writer reuses
 * slots, we may have seen chunks beyond that, and so may a copy. */
static mt_read_status order_chunks(const mt_chunks *chunks, mt_chunk_kind kind, mt_chunk_row *row) {
    bool may_be_reused = kind == MT_CHUNK_EVENTS && chunks->header.version >= MT_FIRST_COMPRESSED_VERSION;
    uint32_t *slots = reallocarray(row->slots, (size_t)chunks->slots + 1, sizeof *slots);
    if (!slots)
        return MT_READ_SYSTEM_ERROR;
    memset(slots, 0xff, ((size_t)chunks->slots + 1) * sizeof *slots);
    uint32_t first = may_be_reused ? count_pieces(chunks) : 0, found = 0, count = 0;
    for (uint32_t slot = 0; slot < chunks->slots; slot++) {
        const mt_chunk_header *chunk = &chunks->headers[slot];
        found += chunk->kind == kind;
        if (chunk->kind == kind && chunk->sequence - first < chunks->slots)
            slots[chunk->sequence - first] = slot;
    }
    for (bool goes_on = true; goes_on && slots[count] != UINT32_MAX; count++)
        goes_on = !may_be_reused || chunks->headers[slots[count]].is_sealed;
    *row = (mt_chunk_row){first, first + count, slots};
    if (first > MOST_CHUNKS)
        return MT_READ_TOO_LARGE;
    return (may_be_reused ? row->end >= chunks->header.final_chunks : count == found) ? MT_READ_OK
                                                                                      : MT_READ_DAMAGED;
}

/* The writer does not stop for us, so the order matters. The file's header is read first: if it says that the
 * trace is finished, nothing moves. Compression is looked at again after the events' slots, so a chunk that
 * lost its slot meanwhile is still found. Definitions come last, so that the events' ids are among them. */
static mt_read_status read_slots(mt_chunks *chunks) {
    uint32_t known = chunks->slots;
    mt_file_header later;
    mt_read_status status = read_additions(chunks, chunks->header.slot_count);
    status = status ? status : read_changes(chunks, known, MT_CHUNK_EVENTS);
    status = status ? status : read_file_header(chunks->file, &later);
    /* Before format 3 nothing tells that a chunk was sealed, but for a later one being in the first count. */
    if (status == MT_READ_OK && chunks->header.version >= MT_FIRST_COMPRESSED_VERSION)
        status = read_additions(chunks, later.slot_count);
    status = status ? status : read_changes(chunks, chunks->slots, MT_CHUNK_DEFINITIONS);
    status = status ? status : order_chunks(chunks, MT_CHUNK_DEFINITIONS, &chunks->definitions);
    return status ? status : order_chunks(chunks, MT_CHUNK_EVENTS, &chunks->events);
}

mt_read_status mt_chunks_open(int file, mt_chunks *chunks) {
    *chunks = (mt_chunks){.file = file};
    mt_read_status status = file < 0 ? MT_READ_SYSTEM_ERROR : read_file_header(file, &chunks->header);
    return status == MT_READ_OK ? read_slots(chunks) : status;
}

mt_read_status mt_chunks_refresh(mt_chunks *chunks) {
    mt_file_header header;
    mt_read_status status = read_file_header(chunks->file, &header);
    if (status == MT_READ_SYSTEM_ERROR)
        return status;
    if (status != MT_READ_OK || header.version != chunks->header.version || header.slot_count < chunks->slots)
        return MT_READ_REPLACED;
    chunks->header = header;
    return read_slots(chunks);
}

void mt_chunks_close(mt_chunks *chunks) {
    int error = errno;
    if (chunks->file >= 0)
        close(chunks->file);
    free(chunks->headers);
    free(chunks->definitions.slots);
    free(chunks->events.slots);
    errno = error;
}
