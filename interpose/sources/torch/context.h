/* PyTorch's part of each context. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint32_t backward_caller;
    uint16_t outer_frames;
    uint8_t device, flags;
} mt_torch_state;

/* For a block that this thread is asking of the allocator on a GPU. */
mt_torch_state mt_torch_state_for(unsigned device, bool is_in_backward);
