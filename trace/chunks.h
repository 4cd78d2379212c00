/* A trace as chunks of records, with no regard to what they mean. It is seen as it stood when opened or last
 * refreshed, though the writer may have compressed some of those chunks since. */
#pragma once

#include "trace/codec.h"
#include "trace/format.h"

typedef enum {
    MT_READ_OK,
    MT_READ_SYSTEM_ERROR, /* see errno */
    MT_READ_EMPTY,
    MT_READ_FOREIGN,
    MT_READ_NEWER_FORMAT,
    MT_READ_CUT,
    MT_READ_DAMAGED,
    MT_READ_TOO_LARGE, /* past one of the limits in records.h */
    MT_READ_REPLACED,  /* only from a refresh: the file was emptied, or another has its name */
} mt_read_status;

/* The chunks of one kind that have a slot of their own, by sequence number. Events before the first are
 * compressed. */
typedef struct {
    uint32_t first, end;
    uint32_t *slots;
} mt_chunk_row;

typedef struct {
    int file;
    mt_file_header header;
    mt_chunk_header *headers; /* by slot */
    uint32_t slots;
    uint32_t last_compressed; /* its slot plus one, or 0 */
    mt_chunk_row definitions, events;
} mt_chunks;

/* Takes the descriptor, or -1 with errno set. Close the chunks whatever the status. */
mt_read_status mt_chunks_open(int file, mt_chunks *chunks);
mt_read_status mt_chunks_refresh(mt_chunks *chunks);
void mt_chunks_close(mt_chunks *chunks);

/* The length of the records in the chunks of events before that one. Nothing is decompressed. */
uint64_t mt_event_bytes(const mt_chunks *chunks, uint32_t end_chunk);

/* One pass over the records of one kind. Start it zeroed, or with only a next chunk. */
typedef struct {
    mt_read_status status; /* why the pass ended */
    uint32_t position, used;
    mt_codec codec;
    uint32_t next_chunk; /* the sequence number after that of the chunk in hand */
    bool may_grow;       /* the chunk in hand was the last when it was read */
    uint64_t bytes_read; /* of the file */
    struct mt_piece_reader *pieces;
    uint8_t bytes[MT_CHUNK_SIZE + 256]; /* a decoder may look past the last record */
} mt_cursor;

/* Frees what the cursor holds, and keeps errno. */
void mt_cursor_free(mt_cursor *cursor);

/* For a cursor at the end of its bytes: takes in what its chunk has gained, or else the next chunk. Either
 * may be no bytes. False at the end of the trace, or on a failure. */
bool mt_load_more(const mt_chunks *chunks, mt_cursor *cursor, mt_chunk_kind kind);

static inline bool mt_has_record(const mt_chunks *chunks, mt_cursor *cursor, mt_chunk_kind kind) {
    while (cursor->status == MT_READ_OK && cursor->position == cursor->used)
        if (!mt_load_more(chunks, cursor, kind))
            return false;
    return cursor->status == MT_READ_OK;
}

static inline bool mt_next_record(const mt_chunks *chunks, mt_cursor *cursor, mt_chunk_kind kind,
                                  mt_record *record) {
    if (!mt_has_record(chunks, cursor, kind))
        return false;
    size_t size =
        mt_decode(&cursor->codec, cursor->bytes + cursor->position, cursor->used - cursor->position, record);
    if (size == 0 || mt_is_event(record->type) != (kind == MT_CHUNK_EVENTS)) {
        cursor->status = MT_READ_DAMAGED;
        return false;
    }
    cursor->position += (uint32_t)size;
    return true;
}
