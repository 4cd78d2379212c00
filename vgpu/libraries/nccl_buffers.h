/* The memory that a communicator holds. Like NCCL, it connects to a peer only when it first needs to. */
#pragma once

#include "vgpu/libraries/nccl.h"

typedef enum { VGPU_FOR_COLLECTIVE, VGPU_FOR_ALL_REDUCE, VGPU_FOR_SENDING, VGPU_FOR_RECEIVING } vgpu_purpose;

enum { VGPU_EVERY_PEER = -2 };

/* These give NCCL's status. The first ties the group to the current device. */
int vgpu_open_buffers(vgpu_group *group);
int vgpu_connect(vgpu_group *group, vgpu_purpose purpose, int peer);

/* Also after a failure to open them. */
void vgpu_close_buffers(vgpu_group *group);
