/* The one way into the trace.
 *
 * Lock order: PyTorch's allocator mutex or the GIL, then a table's own lock (ledger, modules, libraries),
 * then the recorder's. No lock of ours is held while unwinding, calling the loader or calling Python. */
#pragma once

#include "interpose/runtime/cache.h"
#include "interpose/runtime/notices.h"
#include "interpose/runtime/thread.h"
#include "trace/writer.h"

/* Brackets a hook's own work: it keeps errno, holds off cancellation and stops recursion. */
typedef struct {
    bool entered; /* false: record nothing */
    int saved_errno, cancel_state;
} mt_guard;

mt_guard mt_enter(void);
void mt_leave(const mt_guard *guard);

/* Enters until the end of the block. */
#define MT_GUARD(name) const mt_guard name __attribute__((cleanup(mt_leave))) = mt_enter()

bool mt_is_recording(void);

/* As mt_emit, in a guard of its own. */
void mt_enter_and_emit(mt_record *event);

/* For the quick path: a block's birth, or with a size of 0 its death. It needs no guard. False, with nothing
 * done, if mt_emit must do it. */
bool mt_emit_quickly(uint64_t address, uint64_t size, uint32_t context, uint32_t shape);

/* The rest need an entered guard. */

/* Gives an event its time and appends it, or leaves it to a thread that is appending already. */
void mt_emit(mt_record *event);
void mt_emit_mark(mt_mark kind);

/* Returns the bookmark's time in the trace. */
uint64_t mt_emit_bookmark(void);

/* For an event that the caller had to drop. */
void mt_count_loss(void);

/* See worker_traces.h. */
void mt_set_trace_worth(uint32_t worth);

/* The id of a definition, written only if it is new. 0 if it could not be written, or if definitions have
 * had their share of the trace; a context then only loses its stacks. */
uint32_t mt_define(const mt_record *definition);
uint32_t mt_define_string(const char *text);

/* As mt_define_string, but exempt from that share: for the few strings without which an event is misread. */
uint32_t mt_define_vital_string(const char *text);

/* As mt_define, through a thread's own cache, for the hot path. */
uint32_t mt_define_cached(mt_cache *cache, const mt_record *definition);

/* Writes a definition even if it is not new, and does not remember it: for those of which the last one
 * counts, and those that will not come again. */
uint32_t mt_redefine(const mt_record *definition);
void mt_set_property(const char *key, const char *value);
void mt_set_number(const char *key, long long value);

/* For the life cycle. */

/* For the size limit, under the recorder's lock. The second comes before each record, and gives an errno if
 * there is no room for it: EOVERFLOW if the limit is the cause. */
MT_NOTICE(void, trace_opens, (mt_writer * writer, const char *path));
MT_NOTICE(int, lacks_room, (mt_writer * writer));
MT_NOTICE(bool, has_enough_definitions, (const mt_writer *writer));
MT_NOTICE(void, trace_closes, (void));

typedef enum { MT_ONLY_TRACE, MT_PROVISIONAL_TRACE, MT_TRACE_OF_ATTACH } mt_trace_use;

/* Creates the trace. Unless it is MT_ONLY_TRACE, another may follow. False with errno set on failure. */
bool mt_recorder_open(const char *path, mt_trace_use use);

/* Marks the calling thread as memtrace's own. One without the job's stderr leaves its failures to another
 * to print. */
void mt_claim_thread(bool can_speak);

/* Ends a trace that was opened so that another may follow. Call outside a guard. */
void mt_recorder_detach(void);

/* Writes the trailer and stops. False if the trace is not whole. */
bool mt_recorder_close(int exit_status);
