/* The cures that more than one finding offers, each tried as a what-if. One that does not apply has no text.
 * docs/findings.md says what each assumes. */
#pragma once

#include "report/findings/what_if/what_if.h"

/* `action` says how to turn it on, or is NULL. */
mt_advice mt_advise_checkpointing(const mt_peak_window *window, const char *action);

bool mt_has_checkpoints(const mt_peak_window *window);
void mt_try_checkpointing(mt_what_if *what_if);
const char *mt_checkpointing_words(const mt_peak_window *window);

/* The backward passes in a step; and the gradients of one are there throughout the next. */
int64_t mt_micro_batches(const mt_peak_window *window);
void mt_try_accumulating(mt_what_if *what_if);

/* The peak with no batch at all. */
mt_peak mt_fixed_cost(const mt_peak_window *window);

/* The advice is marked as futile if the batch is a small part of the peak. */
mt_advice mt_advise_smaller_batch(const mt_peak_window *window, const mt_gpu *gpu);

/* The model's call that made this allocation is made on one sample at a time, or on a slice of many. */
mt_advice mt_advise_slices(const mt_peak_window *window, const mt_allocation *example);

/* The calls whose graphs no backward pass uses make none. `also_trains` is whether their line has others. The
 * `call` is in words, such as "that call". */
mt_advice mt_advise_no_grad(const mt_peak_window *window, const char *call, bool also_trains);

/* For inference: 16 bits in place of 32, or 8 in place of 16. */
mt_advice mt_advise_narrower_model(const mt_peak_window *window, const mt_gpu *gpu);

mt_advice mt_advise_leaner_update(const mt_peak_window *window, const mt_gpu *gpu);
mt_advice mt_advise_8_bit_optimizer(const mt_peak_window *window, const mt_gpu *gpu);
bool mt_can_use_8_bit_optimizer(const mt_gpu *gpu);
int64_t mt_size_in_8_bits(const mt_peak_window *window, const mt_allocation *state);

mt_advice mt_advise_bucket_view(const mt_peak_window *window, const mt_gpu *gpu);
mt_advice mt_advise_sharding(const mt_peak_window *window, const mt_gpu *gpu);

/* Over that many ranks, from that event on. One that is sharded already is spread further. */
bool mt_can_shard(const mt_peak_window *window, const mt_gpu *gpu);
void mt_try_sharding(mt_what_if *what_if, const mt_gpu *gpu, int64_t ranks, uint64_t since);
const char *mt_sharding_words(const mt_gpu *gpu, int64_t ranks);
