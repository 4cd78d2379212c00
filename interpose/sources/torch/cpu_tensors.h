/* CPU tensors: the hooks on PyTorch's plain allocator, and what it reports of shared memory and mapped files.
 * Call these outside a guard. */
#pragma once

#include <stdint.h>

/* PyTorch reports that it has mapped memory, or with a negative size unmapped it. */
void mt_on_cpu_report(const void *address, int64_t size, const void *caller);

/* Call while mt_current_shape still gives the at::Tensor's new shape. */
void mt_on_cpu_resize(uintptr_t tensor);
