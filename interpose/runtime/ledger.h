/* The CUDA memory that is live in this process, by CUDA's rules. Each change is also an event in the trace.
 *
 * A call is entered once it has succeeded, so a failure has nothing to undo. By then another thread may have
 * been given the address or handle that the call freed. So what is new displaces what it overlaps, and a
 * free removes only what is older than its ticket.
 *
 * Thread-safe. All but mt_ledger_ticket and mt_ledger_clear need an entered guard. */
#pragma once

#include "cupti/call.h"
#include "trace/records.h"

typedef struct {
    uint32_t context, shape;
    bool is_tensor; /* it is one PyTorch tensor, and not a segment of the caching allocator */
    uint32_t owner; /* of a segment */
} mt_origin;

/* A ticket dates a call. Take it before the real call. */
uint64_t mt_ledger_ticket(void);

/* The origin matters only to a call that allocates or creates. */
void mt_ledger_enter(const mt_cuda_call *call, uint64_t ticket, mt_origin origin);

typedef enum { MT_NOT_IN_LEDGER, MT_NOT_YET_SEGMENT, MT_SEGMENT } mt_segment_state;

/* Says what the memory under a range was. Unless the context is 0, that memory becomes a segment: it is freed
 * in the trace, and entered again in that context. */
mt_segment_state mt_ledger_adopt(uint64_t address, uint64_t size, uint32_t context);

/* Call before a new trace, when the ledger's contents are stale. */
void mt_ledger_clear(void);

/* What is certain to be on a device: not managed memory, nor what pools hold in reserve. */
uint64_t mt_ledger_resident(unsigned device);
uint64_t mt_ledger_tensors(unsigned device);

/* Rises whenever memory is entered or removed. */
uint64_t mt_ledger_changes(void);

/* Emits the event if the test passes, with no change to the ledger in between. */
bool mt_ledger_emit_if(bool (*test)(const void *subject), const void *subject, mt_record *event);
