/* The unwinder that C++ exceptions use. libunwind before 1.8, which distributions still ship, goes astray at
 * a signed return address. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A function's registers at the call that it is making. The instruction has no signature. */
typedef struct {
    uintptr_t instruction, stack_pointer, frame_pointer;
    bool is_interrupted; /* by a signal, and so not at a call */
} mt_registers;

/* Visits the calling thread's frames, its caller's first, until `visit` returns false. True if it never did.
 */
bool mt_visit_frames(bool (*visit)(void *context, const mt_registers *frame), void *context);
