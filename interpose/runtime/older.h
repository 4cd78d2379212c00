/* Memory that is older than an attach, as PyTorch's snapshot lists it.
 *
 * The job is not stopped for the snapshot, so hooks record all the while, and an address that one of them
 * has seen since is left out: the hook's event is newer. Thread-safe. */
#pragma once

#include "trace/records.h"

/* Call before the trace begins. */
void mt_begin_restating(void);

bool mt_is_restating(void);

/* The allocator's hook calls this before each event. Cheap unless a snapshot is being restated. */
void mt_note_newer_block(unsigned device, uint64_t address);

/* These need an entered guard. `mapping_size` is the unit of an expandable segment, and 0 for any other. */
void mt_restate_segment(mt_segment_owner owner, uint64_t address, uint64_t size, uint64_t mapping_size);
void mt_restate_reserved(unsigned device, uint64_t bytes);
void mt_restate_block(unsigned device, uint64_t address, uint64_t size);

/* Only the first call counts. Call outside a guard. */
void mt_end_restating(bool is_complete);
