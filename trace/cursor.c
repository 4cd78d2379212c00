/* Brings a chunk's records to a cursor: from its slot, or from its piece if it has been compressed. */
#include "trace/chunks.h"
#include "trace/compression.h"
#include "trace/disk.h"

#include <errno.h>
#include <stdlib.h>

/* A place among the bytes of the compressed chunks. It goes by the file and not by what the last refresh saw,
 * since a chunk that had a slot then may have lost it. */
typedef struct {
    uint32_t slot, position, used;
    uint32_t next_piece;
} piece_place;

struct mt_piece_reader {
    piece_place place;
    mt_decompressor *decompressor;
    mt_piece piece;
};

static mt_read_status read_failure(void) {
    return errno == ESTALE ? MT_READ_CUT : MT_READ_SYSTEM_ERROR;
}

/* The first compressed chunk from that slot on. Past the last, the status is MT_READ_CUT. */
static mt_read_status find_compressed(int file, uint32_t *slot, mt_chunk_header *chunk) {
    for (; mt_read_at(file, chunk, sizeof *chunk, mt_slot_offset(*slot)); ++*slot)
        if (chunk->kind == 0 || chunk->kind == MT_CHUNK_COMPRESSED)
            return chunk->kind == 0              ? MT_READ_CUT
                   : chunk->used > MT_CHUNK_ROOM ? MT_READ_DAMAGED
                                                 : MT_READ_OK;
    return read_failure();
}

/* With no place to put them, it skips the bytes. A compressed chunk is full before the next begins. */
static mt_read_status read_compressed(int file, piece_place *place, void *out, size_t size) {
    for (size_t done = 0, part; done < size; done += part, place->position += (uint32_t)part) {
        if (place->position == MT_CHUNK_ROOM)
            *place = (piece_place){place->slot + 1, .next_piece = place->next_piece};
        if (place->position == place->used) {
            mt_chunk_header chunk;
            mt_read_status status = find_compressed(file, &place->slot, &chunk);
            if (status != MT_READ_OK || chunk.used <= place->position)
                return status == MT_READ_OK ? MT_READ_CUT : status;
            place->used = chunk.used;
        }
        part = place->used - place->position < size - done ? place->used - place->position : size - done;
        if (out && !mt_read_at(file, (uint8_t *)out + done, part,
                               mt_chunk_bytes_offset(place->slot) + place->position))
            return read_failure();
    }
    return MT_READ_OK;
}

/* The place moves only past a whole piece. */
static mt_read_status read_piece(int file, piece_place *place, mt_piece_header *header, uint8_t *bytes) {
    piece_place next = *place;
    mt_read_status status = read_compressed(file, &next, header, sizeof *header);
    if (status == MT_READ_OK)
        status = mt_piece_length(header) > MT_LONGEST_PIECE
                     ? MT_READ_DAMAGED
                     : read_compressed(file, &next, bytes, mt_piece_length(header));
    next.next_piece++;
    if (status == MT_READ_OK)
        *place = next;
    return status;
}

/* Leaves that chunk in the cursor's bytes, and its length in the piece's header. */
static mt_read_status decompress_chunk(int file, mt_cursor *cursor, uint32_t sequence) {
    if (!cursor->pieces && !(cursor->pieces = calloc(1, sizeof *cursor->pieces)))
        return MT_READ_SYSTEM_ERROR;
    struct mt_piece_reader *pieces = cursor->pieces;
    if (!pieces->decompressor && !(pieces->decompressor = mt_decompressor_create()))
        return MT_READ_SYSTEM_ERROR;
    mt_piece *piece = &pieces->piece;
    while (pieces->place.next_piece <= sequence) {
        bool is_needed = pieces->place.next_piece / MT_PIECES_IN_FRAME == sequence / MT_PIECES_IN_FRAME;
        mt_read_status status =
            read_piece(file, &pieces->place, &piece->header, is_needed ? piece->bytes : NULL);
        if (status != MT_READ_OK)
            return status;
        cursor->bytes_read += sizeof piece->header + mt_piece_length(&piece->header);
        if (is_needed && !mt_decompress(pieces->decompressor, piece, cursor->bytes))
            return MT_READ_DAMAGED;
    }
    return MT_READ_OK;
}

/* Reads the chunk's bytes from the cursor's position on. MT_READ_REPLACED if its slot has been reused. */
static mt_read_status read_slot(const mt_chunks *chunks, mt_cursor *cursor, uint32_t slot, uint32_t start) {
    const mt_chunk_header *chunk = &chunks->headers[slot];
    uint32_t guard = chunk->sequence;
    if (chunk->used < start)
        return MT_READ_DAMAGED;
    if (!mt_read_at(chunks->file, cursor->bytes + start, chunk->used - start,
                    mt_chunk_bytes_offset(slot) + start) ||
        (chunks->header.version >= MT_FIRST_COMPRESSED_VERSION && chunk->kind == MT_CHUNK_EVENTS &&
         !mt_read_at(chunks->file, &guard, sizeof guard, mt_slot_offset(slot) + MT_SLOT_GUARD)))
        return read_failure();
    cursor->bytes_read += chunk->used - start;
    return guard == chunk->sequence ? MT_READ_OK : MT_READ_REPLACED;
}

bool mt_load_more(const mt_chunks *chunks, mt_cursor *cursor, mt_chunk_kind kind) {
    const mt_chunk_row *row = kind == MT_CHUNK_EVENTS ? &chunks->events : &chunks->definitions;
    const bool continues = cursor->may_grow;
    const uint32_t sequence = cursor->next_chunk - continues, start = continues ? cursor->used : 0;
    if (sequence >= row->end)
        return false;
    const bool has_slot = sequence >= row->first, is_last = sequence + 1 == row->end;
    const uint32_t slot = has_slot ? row->slots[sequence - row->first] : 0;
    uint32_t used = chunks->headers[slot].used;
    if (continues && is_last && has_slot && used == start)
        return false;

    bool is_in_hand = cursor->pieces && cursor->pieces->place.next_piece > sequence;
    mt_read_status status =
        has_slot && !is_in_hand ? read_slot(chunks, cursor, slot, start) : MT_READ_REPLACED;
    if (status == MT_READ_REPLACED) {
        status = decompress_chunk(chunks->file, cursor, sequence);
        /* A copy of a running trace may have neither the slot nor the piece, and then ends here. */
        if (status == MT_READ_CUT && has_slot && !chunks->header.final_chunks)
            return false;
        uint32_t whole = status == MT_READ_OK ? cursor->pieces->piece.header.used : 0;
        used = has_slot ? used : whole;
        if (status != MT_READ_SYSTEM_ERROR && (status != MT_READ_OK || used > whole || used < start))
            status = MT_READ_DAMAGED;
    }
    cursor->status = status;
    if (status != MT_READ_OK)
        return false;
    if (!continues)
        cursor->codec = (mt_codec){0};
    cursor->position = start;
    cursor->used = used;
    cursor->next_chunk = sequence + 1;
    cursor->may_grow = is_last && has_slot;
    return true;
}

void mt_cursor_free(mt_cursor *cursor) {
    int error = errno;
    if (cursor->pieces)
        mt_decompressor_free(cursor->pieces->decompressor);
    free(cursor->pieces);
    cursor->pieces = NULL;
    errno = error;
}

uint64_t mt_event_bytes(const mt_chunks *chunks, uint32_t end_chunk) {
    const mt_chunk_row *row = &chunks->events;
    uint64_t bytes = 0;
    mt_piece_header piece;
    for (piece_place place = {0}; place.next_piece < end_chunk && place.next_piece < row->first &&
                                  read_piece(chunks->file, &place, &piece, NULL) == MT_READ_OK;)
        bytes += piece.used;
    for (uint32_t sequence = row->first; sequence < end_chunk && sequence < row->end; sequence++)
        bytes += chunks->headers[row->slots[sequence - row->first]].used;
    return bytes;
}
