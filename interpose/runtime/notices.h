/* All that the sources say to each other and to control/, and that control/ says to a framework.
 * listeners.h has the means. A notice is given inside an entered guard unless its comment says otherwise. */
#pragma once

#include "cupti/call.h"
#include "interpose/runtime/listeners.h"

#include <stdbool.h>
#include <stdint.h>

/* The process's life. All of these come outside a guard. */

/* In a forked child. Each module drops the parent's trace and every id that refers to it, and renews its
 * locks, which threads that no longer exist may hold. It frees nothing, since that would copy the pages. */
MT_NOTICE(void, forked, (void));

/* Recording may begin with the first two. The third is a backward pass, which shows that the process is a
 * rank and no mere worker. They are cheap after the first time, and keep errno. */
MT_NOTICE(void, uses_host, (void));
MT_NOTICE(void, uses_gpu, (void));
MT_NOTICE(void, trains, (void));

/* Whether the process will probably be dormant. For cuInit, which comes before its rank is final. */
MT_NOTICE(bool, will_be_dormant, (void));

/* From the calling thread's frames: its index plus one if the framework spawned it as a rank; and whether it
 * is a data loader's worker. */
MT_NOTICE(long, spawn_number, (void));
MT_NOTICE(bool, is_loader_worker, (void));

/* An attach, in order. All but the second come outside a guard. */

/* A new trace is about to begin, so all that is known of live memory is stale. */
MT_NOTICE(void, attach_prepares, (void));
MT_NOTICE(void, attach_connects, (bool uses_gpu));

/* A framework lists its older memory through older.h. True if one is loaded, whether or not it could. */
MT_NOTICE(bool, lists_older_memory, (void));
MT_NOTICE(void, attach_ends, (void));
MT_NOTICE(void, detached, (void));

/* A block of the Python API, on its thread. The first is only for one that is part of a longer trace. */
MT_NOTICE(void, block_begins, (void));
MT_NOTICE(void, block_ends, (void));

/* From a framework. */

/* Its own idea of the rank is more reliable than the launcher's variables. */
MT_NOTICE(void, rank_found, (long rank, long world_size));

/* Outside a guard. */
MT_NOTICE(void, step_ends, (void));

/* It is still safe to allocate. The flag is false if the script has ended other than by an OOM. */
MT_NOTICE(void, script_ends, (bool may_be_by_oom));

/* A GPU. */

/* The first waits for the device's first sample, and then costs nothing. The others always wait for one. */
MT_NOTICE(void, uses_device, (unsigned device));
MT_NOTICE(void, wants_gpu_sample, (unsigned device));
MT_NOTICE(void, wants_gpu_samples, (void));

/* After the OOM's event. */
MT_NOTICE(void, out_of_memory, (bool is_of_tensor));

/* From CUDA to a framework that has an allocator of its own. */

/* Whether this request to CUDA is one tensor, and no segment. `caller` called the hook, or is NULL. */
MT_NOTICE(bool, is_tensor, (const mt_cuda_call *call, const void *caller));

/* The device's total, after CUDA has given such a tensor. */
MT_NOTICE(void, tensor_total, (unsigned device, uint64_t bytes));

/* The ids of the shape of the tensor that this thread is making, and of the owner of its new segment. */
MT_NOTICE(uint32_t, current_shape, (void));
MT_NOTICE(uint32_t, segment_owner, (unsigned device));

/* Before the ledger has an unmapping, and once it has a mapping. */
MT_NOTICE(void, unmaps, (uint64_t address, uint64_t size));
MT_NOTICE(void, has_mapped, (uint64_t address, uint64_t size));

/* After a call of CUDA's has succeeded, outside a guard. */
MT_NOTICE(void, event_recorded, (uint64_t event, const void *caller));
MT_NOTICE(void, event_complete, (uint64_t event));
MT_NOTICE(void, captures_graph, (bool begins));

/* The host. */

MT_NOTICE(void, has_pinned, (uintptr_t address, uint64_t size));

/* Outside a guard: any address that CUDA is about to free. */
MT_NOTICE(void, may_unpin, (uintptr_t address));

/* Before a tensor comes or goes, by when the earlier ones have been filled; and after the total has changed.
 */
MT_NOTICE(void, host_tensors_will_change, (void));
MT_NOTICE(void, host_total, (uint64_t bytes));

/* A tensor's memory has gone back to malloc. */
MT_NOTICE(void, returned_to_heap, (uint64_t size));
