#pragma once

#include "cupti/call.h"

/* With backend:cudaMallocAsync or no caching, PyTorch reports no blocks, and each request to CUDA is a
 * tensor. Says whether this is one, given who called the hook. Needs an entered guard. */
bool mt_is_tensor_itself(const mt_cuda_call *call, const void *caller);

/* By PYTORCH_NO_CUDA_MEMORY_CACHING. */
bool mt_is_caching_off(void);
