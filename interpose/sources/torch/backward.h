/* Backward passes, seen by interposing the autograd engine's entry. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    bool is_running;     /* on the calling thread's behalf */
    uint32_t caller;     /* the Python stack that began it, since the engine's threads have none */
    size_t outer_frames; /* this thread's Python frames from before the innermost pass began */
} mt_backward_state;

mt_backward_state mt_current_backward(void);

/* The same, for a caller that knows whether one is running. */
mt_backward_state mt_known_backward(bool is_running);
