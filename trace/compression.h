/* Turns a sealed chunk of events into a piece, and back. It touches no file.
 *
 *   piece:  | piece header | a time byte for each record | zstd: a length byte for each record, the records |
 *
 * Steps repeat, but their timing does not. With the first byte of each time kept apart, zstd finds long
 * matches, and decompressing takes half as long. It also bounds how far a hostile file can expand. */
#pragma once

#include "trace/format.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    uint16_t used, records; /* of the chunk */
    uint32_t zstd_size;
    uint32_t begins_frame; /* else it continues the zstd frame of the piece before */
    uint32_t checksum;     /* of the chunk's records */
} mt_piece_header;

enum {
    MT_PIECES_IN_FRAME = 64, /* a frame begins at each multiple, so a reader can start there */
    MT_LONGEST_PIECE = 3 * MT_CHUNK_SIZE,
};

typedef struct {
    mt_piece_header header;
    uint8_t bytes[MT_LONGEST_PIECE];
} mt_piece;

static inline size_t mt_piece_length(const mt_piece_header *header) {
    return (size_t)header->records + header->zstd_size;
}

typedef struct mt_compressor mt_compressor;

/* About 2 MB, and not from malloc, so that a signal handler may wait for the thread that uses it. NULL with
 * errno set on failure. */
mt_compressor *mt_compressor_create(void);
void mt_compressor_free(mt_compressor *compressor);

/* Where the caller puts a chunk's records, of up to MT_CHUNK_ROOM bytes. */
uint8_t *mt_compressor_input(mt_compressor *compressor);

/* Chunks must come in order. The piece is valid until the next call; NULL with errno set on failure. */
const mt_piece *mt_compress(mt_compressor *compressor, uint32_t sequence, uint32_t used);

typedef struct mt_decompressor mt_decompressor;

/* NULL with errno set on failure. */
mt_decompressor *mt_decompressor_create(void);
void mt_decompressor_free(mt_decompressor *decompressor);

/* Writes the piece's `used` bytes. Pieces must come in order, from one that begins a frame. False if it is
 * damaged. */
bool mt_decompress(mt_decompressor *decompressor, const mt_piece *piece, uint8_t *records);
