/* What writer.c, slots.c and handover.c share. */
#pragma once

#include "trace/codec.h"
#include "trace/compression.h"
#include "trace/writer.h"

#include <pthread.h>
#include <stdatomic.h>

#define MT_NO_SLOT UINT32_MAX

/* If more chunks of events than this wait for compression, it stops for good. */
enum { MT_MOST_EVENT_SLOTS = 4096 };

/* A chunk that is buffered. Its bytes come first, so that it is a mapping like any other chunk's. */
typedef struct mt_buffer {
    uint8_t bytes[MT_CHUNK_SIZE];
    struct mt_buffer *_Atomic next;
    uint32_t slot;
    mt_chunk_header flushed;
} mt_buffer;

/* Where records of one kind go. */
typedef struct {
    mt_chunk_header *chunk; /* the open one, or NULL */
    uint32_t used;
    _Atomic uint32_t chunks;
    mt_codec codec;
} mt_appender;

/* Which slot has what. Chunks of events pass these counts in order: placed, sealed, compressed, replaced. */
typedef struct {
    _Atomic uint32_t count;
    uint32_t placed, replaced;
    _Atomic uint32_t sealed, compressed;
    uint32_t of_events[MT_MOST_EVENT_SLOTS]; /* a ring, by sequence number */

    mt_compressor *compressor;
    atomic_bool has_stopped_compressing;
    mt_chunk_header last_compressed; /* its kind is 0 until there is one */
    uint32_t last_compressed_slot;
} mt_slots;

/* Lock order: compressing, then file_lock. */
struct mt_writer {
    char *path;
    mt_write_mode mode;
    mt_file_header *header; /* mapped; or, if buffered, a copy */
    mt_appender definitions, events;
    _Atomic int lasting_error;

    pthread_mutex_t compressing; /* held from reading a chunk until its piece is in the file */
    pthread_mutex_t file_lock;   /* for the slots, and for flushing */
    mt_slots slots;
    bool defers_compression;
    uint64_t most_size;

    /* For buffered writing. Appending only adds to the end of the list, and flushing takes from the rest. */
    mt_buffer *_Atomic first, *_Atomic last;
    _Atomic uint32_t buffers_without_slot;
};

static inline mt_appender *mt_appender_of(mt_writer *writer, mt_chunk_kind kind) {
    return kind == MT_CHUNK_EVENTS ? &writer->events : &writer->definitions;
}

/* A writer with no file yet. NULL with errno set on failure. */
mt_writer *mt_new_writer(const char *path, mt_write_mode mode);

/* Frees it without flushing, and keeps errno. */
void mt_discard_writer(mt_writer *writer);

/* Seals the open chunk of that kind, if there is one, and opens the next. False with errno set on failure. */
bool mt_begin_chunk(mt_writer *writer, mt_chunk_kind kind);

/* Gives an empty chunk a slot in the file, unless *slot has one. With the file lock held. */
bool mt_place_chunk(mt_slots *slots, int file, mt_chunk_header chunk, uint32_t *slot);
