/* Puts a draft in a trace's place while the trace is being written. The draft has events only, and stands for
 * those before some chunk; the rest of the trace is added to it. Nearly all of that is done beside the
 * writer, so that appending is held up only while the last few chunks are copied. */
#pragma once

#include "trace/writer.h"

typedef struct {
    const char *draft;
    uint32_t first_kept_chunk; /* of events, by sequence number */
    struct mt_copying *work;   /* starts as NULL */
} mt_handover;

/* Call it first. Copies what has been written so far. Any thread may call it, beside the writer's calls.
 * False with errno set on failure, which ends the handover. */
bool mt_prepare_handover(mt_writer *writer, mt_handover *handover);

/* Copies the rest, renames the draft, goes on writing there, and ends the handover. Serialise it as an
 * append. On failure the trace is as it was.
 *
 * Whoever has the old file open last pays for freeing it, which for a large one takes long. */
bool mt_hand_over(mt_writer *writer, mt_handover *handover);

/* Frees what it holds, if anything, and keeps errno. The draft's file stays. */
void mt_end_handover(mt_handover *handover);
