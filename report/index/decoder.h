/* Decodes and checks a trace's events in batches. For a long trace it does so on a core of its own. */
#pragma once

#include "trace/contexts.h"

/* Nearly all of a trace is PyTorch's allocations and frees, which come in this short form. */
typedef struct {
    uint64_t microseconds, address;
    uint64_t size; /* or one of the two below */
    uint32_t context, shape;
} mt_short_event;

#define MT_SHORT_FREE UINT64_MAX
#define MT_NOT_SHORT (UINT64_MAX - 1) /* it is the next of the batch's other events */

/* It is safe to look this far past the last of a batch. */
enum { MT_LOOK_AHEAD = 8 };

typedef struct {
    const mt_short_event *events, *end;
    const mt_record *others;
} mt_batch;

typedef struct mt_decoder mt_decoder;

mt_decoder *mt_new_decoder(const mt_trace *trace, uint64_t file_size);

/* A batch is valid until the next call. False at the end, after which a refresh of the trace may give more.
 */
bool mt_next_batch(mt_decoder *decoder, mt_batch *batch);

/* Once mt_next_batch has been false. */
mt_read_status mt_decoder_status(const mt_decoder *decoder);

void mt_decoder_free(mt_decoder *decoder);
