/* An allocator of the job's own, given to PyTorch as a CUDAPluggableAllocator. After change_current_allocator
 * it serves every tensor, and PyTorch reports none. Behind a MemPool it serves segments: see sleep.h. */
#pragma once

/* The function under which such an allocator runs. */
#define MT_PLUGGABLE_MALLOC                                                                                  \
    "_ZN5torch4cuda22CUDAPluggableAllocator22CUDAPluggableAllocator6mallocEmaP11CUstream_st"
