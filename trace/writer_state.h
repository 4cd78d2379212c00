/* What writer.c and handover.c share. */
#pragma once

#include "trace/codec.h"
#include "trace/format.h"
#include "trace/writer.h"

#include <pthread.h>
#include <stdatomic.h>

/* A chunk that is buffered. Its bytes come first, so that it is a mapping like any other chunk's. */
typedef struct mt_buffer {
    uint8_t bytes[MT_CHUNK_SIZE];
    struct mt_buffer *_Atomic next;
    atomic_bool is_sealed;
    uint32_t index, flushed; /* the second counts bytes of records */
} mt_buffer;

typedef struct {
    uint8_t *chunk;
    uint32_t used, chunks;
    mt_codec codec;
    _Atomic uint32_t open_index;
} mt_stream;

enum { MT_DEFINITIONS_STREAM, MT_EVENTS_STREAM, MT_STREAMS };

static inline mt_chunk_kind mt_kind_of_stream(int stream) {
    return stream == MT_EVENTS_STREAM ? MT_CHUNK_EVENTS : MT_CHUNK_DEFINITIONS;
}

struct mt_writer {
    char *path;
    mt_write_mode mode;
    mt_file_header *header; /* mapped; or, if buffered, a copy */
    mt_stream streams[MT_STREAMS];
    _Atomic int lasting_error;

    /* For buffered writing. Appending only adds to the end of the list, and flushing takes from the rest. */
    pthread_mutex_t flushing;
    mt_buffer *_Atomic first, *_Atomic last;
    _Atomic uint32_t chunks_on_disk;
};

static inline uint32_t mt_chunks_written(const mt_writer *writer) {
    return writer->streams[MT_DEFINITIONS_STREAM].chunks + writer->streams[MT_EVENTS_STREAM].chunks;
}

/* Zeroed; NULL with errno set on failure. */
mt_buffer *mt_new_buffer(uint32_t index);
void mt_queue_buffer(mt_writer *writer, mt_buffer *buffer);

/* The open chunks and all buffers. */
void mt_unmap_chunks(mt_writer *writer);

/* With the flushing lock held. */
bool mt_flush_buffers(mt_writer *writer);
