/* The job's own PyTorch, found by name: we link none. */
#pragma once

#include "interpose/arch/abi.h"

#include <stdbool.h>

#define MT_LIBC10 "libc10.so"
#define MT_LIBC10_CUDA "libc10_cuda.so"
#define MT_LIBTORCH_CPU "libtorch_cpu.so"
#define MT_LIBTORCH_CUDA "libtorch_cuda.so"

/* These connect to PyTorch, the first time that it is seen to allocate there. They need an entered guard. */
void mt_connect_torch_on_host(void);
void mt_connect_torch_on_gpu(void);
bool mt_is_torch_connected(void);
bool mt_is_torch_on_gpu(void);
bool mt_is_torch_loaded(void);

/* Begins to follow ranges, if the release is known. That may be before any use of a GPU. */
void mt_connect_torch_ranges(void);

/* Both false until connected. Safe under the allocator's mutex. */
bool mt_torch_grad_enabled(void);
bool mt_torch_runs_backward_task(void);

/* Whether a path ends with a file of the torch package, such as "/optim/optimizer.py". */
bool mt_is_torch_file(const char *path, const char *file);
