/* Lists the memory that is older than an attach, from PyTorch's own snapshot. These need the GIL, which
 * PyTorch may let go of, and are called outside a guard. */
#pragma once

#include "interpose/sources/torch/labels/models.h"

void mt_restate_older_memory(void);

/* The size that was asked for a block that the snapshot listed; 0 for any other. Keeps the GIL. */
uint64_t mt_size_of_older_block(uint64_t address);

/* For the first walk after the one that restates, since DDP's state is not safe to read while it runs. The
 * first takes references to the loggers that know DDP's buckets, and keeps the GIL. The second labels the
 * buckets, releases the loggers, and forgets the older blocks. */
mt_objects mt_find_bucket_loggers(const mt_models *models);
void mt_label_older_buckets(mt_objects *loggers);
