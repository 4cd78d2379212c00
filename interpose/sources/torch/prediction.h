/* Predicts the context and shape of a thread's next block, since training steps repeat.
 *
 * Each thread keeps a tape of its latest blocks' sites, and expects what followed the last time. A prediction
 * is only a guess at what to compare: it is used only if both stacks, the modules and PyTorch's state all
 * match in full. After a miss, the tape is followed from that site's last appearance. */
#pragma once

#include "interpose/sources/torch/shapes.h"
#include "interpose/stack/context.h"

typedef struct {
    const struct mt_site *site;
    const mt_cached *shape; /* NULL for none */
    uint32_t context;
} mt_prediction;

/* `frame` is the hook's, as in stack/fingerprint.h. Needs no guard, and changes nothing. False on a miss, and
 * for a block that may begin a module's call. */
bool mt_predict_block(const void *frame, unsigned device, mt_prediction *prediction);

/* Once the predicted block has been recorded. */
void mt_accept_prediction(const mt_prediction *prediction);

/* The slow way, from which the thread learns. It needs an entered guard. */
void mt_capture_block(const void *frame, unsigned device, uint64_t *context, uint64_t *shape);
