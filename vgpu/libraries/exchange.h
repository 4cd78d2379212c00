/* Passes small payloads between the ranks of one communicator, through shared memory. All ranks must be on
 * this machine, and make the same exchanges in the same order. One thread at a time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { VGPU_LARGEST_PAYLOAD = 1 << 20, VGPU_GROUP_NAME_SIZE = 128 };

typedef struct {
    int rank, ranks;
    char name[VGPU_GROUP_NAME_SIZE];
    unsigned long exchanges;
    struct vgpu_board *board;
    uint64_t buffers; /* their address on the device */
} vgpu_group;

/* Does not wait for the others. NULL on failure. */
vgpu_group *vgpu_join_group(const char *name, int rank, int ranks);
void vgpu_leave_group(vgpu_group *group);

/* An exchange: write to this rank's payload, call vgpu_exchange, then read any rank's. What was read stays
 * valid until the next exchange. False, after saying why, if a peer died or took too long. */
void *vgpu_next_payload(const vgpu_group *group);
bool vgpu_exchange(vgpu_group *group);
const void *vgpu_payload_of(const vgpu_group *group, int rank);
