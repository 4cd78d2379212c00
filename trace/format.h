/* The layout of a trace file. docs/trace-format.md is its specification.
 *
 *   | file header | slot | slot | ...        a slot holds one chunk: | chunk header | bytes | unused |
 */
#pragma once

#include <stdint.h>

#define MT_TRACE_SUFFIX ".mtrace"
#define MT_TRACE_MAGIC "MEMTRACE"

enum {
    MT_FORMAT_VERSION = 3,
    MT_FIRST_COMPRESSED_VERSION = 3,
    MT_OLDEST_FORMAT_VERSION = 1,
    /* Offsets in a mapped file must be multiples of the page size, which is at most 64 KiB. */
    MT_HEADER_SIZE = 64 << 10,
    MT_CHUNK_SIZE = 64 << 10,
};

/* Added to a stop signal whose sender had started the process, directly or not. */
enum { MT_STOPPED_BY_ANCESTOR = 0x100 };

/* How a process with no trailer ended. These are written from outside the recorder: see exit_info.h. */
typedef struct {
    uint32_t stop_signal;       /* another process of the job asked it to stop */
    uint32_t quick_exit;        /* its status plus one, if it called _exit */
    uint64_t cgroup, oom_kills; /* a folder's inode and its counter, as a process that outlived it saw them */
} mt_exit_info;

typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t slot_count;  /* raised only once a slot is on disk, so a shorter file has been cut */
    uint64_t lost_events; /* here, since a full disk leaves no room for a record */
    mt_exit_info exit_info;
    uint32_t worth;        /* not 0 for a worker's trace, which a later worker may remove to make room */
    uint32_t final_chunks; /* of events; 0 until the trailer is in the file */
} mt_file_header;

typedef enum {
    MT_CHUNK_DEFINITIONS = 1, /* what events refer to */
    MT_CHUNK_EVENTS = 2,      /* once it has been compressed, a later one may take its slot */
    MT_CHUNK_COMPRESSED = 3,  /* together, these hold a row of pieces: see compression.h */
} mt_chunk_kind;

typedef struct {
    uint32_t kind;
    uint32_t sequence; /* among the chunks of its kind */
    uint32_t used;     /* bytes; raised after they are written */
    union {
        uint32_t is_sealed; /* it will get no more records */
        uint32_t pieces;    /* in a compressed chunk: how many are whole, in it and those before it */
    };
} mt_chunk_header;

/* A slot ends with its chunk's sequence number, which changes before anything else when the slot is reused.
 * So whoever reads or copies a slot from start to end can tell whether all of it is one chunk's. */
enum {
    MT_SLOT_GUARD = MT_CHUNK_SIZE - sizeof(uint32_t),
    MT_CHUNK_ROOM = MT_SLOT_GUARD - sizeof(mt_chunk_header),
};

static inline int64_t mt_slot_offset(uint32_t slot) {
    return MT_HEADER_SIZE + (int64_t)slot * MT_CHUNK_SIZE;
}

static inline int64_t mt_chunk_bytes_offset(uint32_t slot) {
    return mt_slot_offset(slot) + (int64_t)sizeof(mt_chunk_header);
}
