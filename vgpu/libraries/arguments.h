/* For a call with many arguments, few of which an idle library reads. All must be integers or pointers. */
#pragma once

#include "vgpu/cuda.h"

#include <stdarg.h>
#include <stdint.h>

/* Defines a call that returns `answer`, in which these name arguments up to the `last`, counting from 1. */
#define VGPU_INT(position) ((int64_t)(int)words[position])
#define VGPU_LONG(position) ((int64_t)words[position])
#define VGPU_POINTER(position) ((void *)words[position])

#define VGPU_BY_POSITION(name, last, answer)                                                                 \
    VGPU_EXACT(int, name, (uintptr_t first, ...)) {                                                          \
        uintptr_t words[(last) + 1] = {0, first};                                                            \
        va_list rest;                                                                                        \
        va_start(rest, first);                                                                               \
        for (int position = 2; position <= (last); position++)                                               \
            words[position] = va_arg(rest, uintptr_t);                                                       \
        va_end(rest);                                                                                        \
        return (answer);                                                                                     \
    }

/* Each stores an answer, and gives success. */
static inline int vgpu_give_int(int *out, int64_t value) {
    if (out)
        *out = value < INT32_MAX ? (int)value : INT32_MAX;
    return 0;
}

static inline int vgpu_give_size(size_t *out, int64_t value) {
    if (out)
        *out = (size_t)value;
    return 0;
}
