/* The layout of a trace file. docs/trace-format.md is its specification.
 *
 *   | file header | chunk | chunk | ...        chunk: | chunk header | records | zeros |
 */
#pragma once

#include <stdint.h>

#define MT_TRACE_SUFFIX ".mtrace"
#define MT_TRACE_MAGIC "MEMTRACE"

enum {
    MT_FORMAT_VERSION = 2,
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
    uint32_t chunk_count; /* raised only once a chunk is on disk, so a shorter file has been cut */
    uint64_t lost_events; /* here, since a full disk leaves no room for a record */
    mt_exit_info exit_info;
    uint32_t worth; /* not 0 for a worker's trace, which a later worker may remove to make room */
} mt_file_header;

typedef enum {
    MT_CHUNK_DEFINITIONS = 1, /* what events refer to */
    MT_CHUNK_EVENTS = 2,      /* decodes without any other chunk of events */
} mt_chunk_kind;

typedef struct {
    uint32_t kind;
    uint32_t sequence; /* among the chunks of its kind */
    uint32_t used;     /* bytes of finished records; raised after each is written */
    uint32_t reserved;
} mt_chunk_header;

enum { MT_CHUNK_ROOM = MT_CHUNK_SIZE - sizeof(mt_chunk_header) };

static inline int64_t mt_chunk_offset(uint32_t index) {
    return MT_HEADER_SIZE + (int64_t)index * MT_CHUNK_SIZE;
}
