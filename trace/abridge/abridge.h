/* Makes a short trace of a long one. docs/long-jobs.md says what is kept, and trace-format.md how.
 *
 * Some parts are kept whole. In the gaps between them a block is kept only if it lives into one, so
 * that there the live set is exact, with each block's line and age. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *trace, *draft;
    uint32_t end_chunk; /* the draft stands for the events before this chunk, and has no definitions */
    uint64_t room;      /* the most bytes that its chunks may take */
    atomic_bool is_cancelled;
} mt_abridgement;

/* The trace may be growing meanwhile. False with errno set on failure, which leaves no draft. EOVERFLOW
 * means that what must be kept does not fit. */
bool mt_abridge(const mt_abridgement *wanted);
