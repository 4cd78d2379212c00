/* Runs NCCL's operations. A small one is real, since programs pass sizes and objects that way, and it
 * finishes before its call, or the group of calls around it, returns. A large one is an idle kernel, and
 * waits for nobody. So is each operation of a rank that runs alone. */
#pragma once

#include "vgpu/libraries/nccl.h"

typedef struct vgpu_operation vgpu_operation;

struct vgpu_operation {
    enum { VGPU_COLLECTIVE, VGPU_SEND, VGPU_RECEIVE } kind;
    vgpu_group *group;
    size_t size;        /* of each rank's payload */
    const void *source; /* NULL offers nothing */
    char *target;       /* NULL takes nothing */
    int peer;           /* or the root */

    /* How NCCL would move a collective's data, which decides the connections that it takes. */
    enum { VGPU_AROUND_RING, VGPU_AS_ALL_REDUCE, VGPU_TO_ROOT, VGPU_FROM_ROOT, VGPU_ALL_TO_ALL } route;

    /* For a collective, once every rank's payload is there. */
    int (*deliver)(const vgpu_operation *operation);
    size_t first, count;
    int type, reduction;

    enum { VGPU_QUEUED, VGPU_POSTED, VGPU_DONE } stage;
};

/* These give NCCL's status. */
int vgpu_submit(vgpu_operation operation);
int vgpu_copy(void *to, const void *from, size_t bytes);
