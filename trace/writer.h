/* Appends records to a trace.
 *
 * Where the filesystem can map, each record is stored straight into the file's pages, and so survives SIGKILL
 * once the call returns. Elsewhere records wait in memory for mt_writer_flush. Each full chunk of events is
 * compressed, by the append that seals it unless that is deferred. The caller serialises calls, but for those
 * that say otherwise. */
#pragma once

#include "trace/records.h"

typedef struct mt_writer mt_writer;

typedef enum { MT_WRITE_MAPPED, MT_WRITE_BUFFERED } mt_write_mode;

/* Only its owner can read the file. Never replaces one. NULL with errno set on failure. */
mt_writer *mt_writer_create(const char *path, mt_write_mode preferred);

/* The same in an empty file that is there already, and that nobody reads yet. */
mt_writer *mt_writer_create_within(const char *path, mt_write_mode preferred);

mt_write_mode mt_writer_mode(const mt_writer *writer);

/* False with errno set if the record was not written; the trace is still whole up to some earlier one. ESTALE
 * means that someone has emptied or replaced the file, which is then left alone. */
bool mt_writer_append(mt_writer *writer, const mt_record *record);

/* The same for a block's birth, or with a size of 0 its death, with no system call. False, with nothing done,
 * if that needs a new chunk or the trace has failed. */
bool mt_writer_append_block(mt_writer *writer, uint64_t time, uint64_t address, uint64_t size,
                            uint32_t context, uint32_t shape);

/* Writes out what is buffered. Any thread may call it, beside the rest. A failure here fails later appends
 * too. */
bool mt_writer_flush(mt_writer *writer);

/* Leaves compression to mt_writer_compress, which will not grow the file past that size. Call it first. */
void mt_writer_defer_compression(mt_writer *writer, uint64_t most_size);

/* Whether a sealed chunk is waiting. */
bool mt_writer_can_compress(const mt_writer *writer);

/* Compresses one chunk. Any thread may call it, beside the rest. False if none was waiting, or with errno set
 * on a failure, after which chunks stay as they are and the trace is still whole. */
bool mt_writer_compress(mt_writer *writer);

/* After a flush, while nothing is being compressed: whether the file is still there and still this trace. A
 * mapping outlives its name. */
bool mt_writer_is_in_place(mt_writer *writer);

/* These set fields of the header, and so need no new room on disk. The first is for an event that could not
 * be appended. */
void mt_writer_count_loss(mt_writer *writer);
void mt_writer_set_worth(mt_writer *writer, uint32_t worth);

/* A mapping raises SIGBUS once its file is cut or its disk fails. For that signal's handler, on the thread
 * that was writing: if the address is the writer's, the interrupted call can go on, and the next append
 * fails. */
bool mt_writer_survive_fault(mt_writer *writer, const void *address);

/* Of the file, and of its definitions alone. */
uint64_t mt_writer_size(const mt_writer *writer);
uint64_t mt_writer_definitions_size(const mt_writer *writer);

/* The sequence number of the chunk that events go to. Those before it will not change. */
uint32_t mt_writer_open_chunk(const mt_writer *writer);

/* Flushes first. */
void mt_writer_close(mt_writer *writer);
