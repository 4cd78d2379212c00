/* Shapes and dtypes, from the tensor constructors that wrap an allocation. Needs an entered guard. */
#pragma once

#include "interpose/runtime/cache.h"

#include <stddef.h>
#include <stdint.h>

/* The id of the shape of the tensor that this thread is constructing, or 0. */
uint32_t mt_current_shape(void);

/* The same with no guard, as an entry of the thread's cache, or NULL for no shape. `*shape` is a guess, or
 * NULL. False if the shape is not in that cache. */
bool mt_find_current_shape(const mt_cached **shape);

/* The id of a c10::ScalarType's name. */
uint32_t mt_define_dtype(uint8_t dtype);

/* Call when CUDA pins memory. If this thread is constructing a tensor, that tensor's allocator is
 * PyTorch's pinned one, whose reuse of cached blocks could not be seen otherwise. */
void mt_note_pinned_allocator(void);

/* 0 for more than MT_MAX_DIMENSIONS. */
uint32_t mt_define_shape(uint32_t dtype, const int64_t *sizes, size_t dimensions);
