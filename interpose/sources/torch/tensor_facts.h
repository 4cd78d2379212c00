/* Reads the at::Tensor at an address. Safe under the allocator's mutex. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Call first; the others fail until then. The release is -1 if it is unknown. */
void mt_connect_tensor_facts(long minor_release);

/* Its c10::ScalarType; UINT8_MAX if unknown. */
uint8_t mt_torch_dtype_of(uintptr_t tensor);

/* What is read of a plain, dense tensor. mt_read_tensor is false if this release cannot say. */
typedef struct {
    uintptr_t data;
    int64_t storage_size, dimensions;
    const int64_t *sizes;
} mt_tensor_facts;
bool mt_read_tensor(uintptr_t tensor, mt_tensor_facts *facts);
