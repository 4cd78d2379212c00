/* Puts a draft in a trace's place while the trace is being written. The draft has events only, and stands for
 * those before some chunk; the rest of the trace is added to it. Nearly all of that is done beside the
 * writer, so that appending is held up only while the last few chunks are copied. */
#pragma once

#include "trace/writer.h"

typedef struct {
    const char *draft;
    uint32_t first_kept_chunk;
    /* The rest starts as zeros. */
    uint32_t next_index[2]; /* in the trace, for each kind of chunk */
    uint32_t chunks[2];     /* in the draft */
} mt_handover;

/* Call it first. Copies the chunks that will not change. Any thread may call it, beside the writer's calls.
 * False with errno set on failure. */
bool mt_prepare_handover(mt_writer *writer, mt_handover *handover);

/* Copies the rest, renames the draft, and goes on writing there. Serialise it as an append. On failure the
 * trace is as it was.
 *
 * Whoever has the old file open last pays for freeing it, which for a large one takes long. */
bool mt_hand_over(mt_writer *writer, mt_handover *handover);
