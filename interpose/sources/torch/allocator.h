#pragma once

#include <stdbool.h>

/* By PYTORCH_NO_CUDA_MEMORY_CACHING. */
bool mt_is_caching_off(void);
