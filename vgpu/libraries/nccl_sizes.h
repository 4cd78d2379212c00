/* How much memory NCCL takes. All of it is an estimate; docs/virtual-gpu.md gives the sources. */
#pragma once

#include "vgpu/cards.h"

/* What one rank has done with a communicator so far. */
typedef struct {
    bool has_collective, has_all_reduce;
    int sends_to, receives_from; /* how many other ranks, point to point */
} vgpu_nccl_use;

typedef struct {
    uint64_t device, host;
} vgpu_nccl_size;

/* Its kernels, which load once on each device of a process, and stay. */
enum { VGPU_NCCL_KERNELS = 356 << 20 };

/* What one communicator holds on one of its ranks, eight of which share a machine. Never shrinks with use. */
vgpu_nccl_size vgpu_size_of_communicator(const vgpu_card *card, int ranks, vgpu_nccl_use use);
