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
    struct vgpu_board *board; /* NULL if the other ranks do not run, so that nothing can be exchanged */
    struct vgpu_buffers *buffers;
} vgpu_group;

/* Does not wait for the others. NULL on failure. */
vgpu_group *vgpu_join_group(const char *name, int rank, int ranks);
void vgpu_leave_group(vgpu_group *group);

enum { VGPU_NOBODY = -1 };

/* An exchange: write to this rank's payload, post it, and once no rank is missing, read any rank's. What was
 * read stays valid until the next exchange. */
void *vgpu_next_payload(const vgpu_group *group);
void vgpu_post(vgpu_group *group);
int vgpu_missing_rank(const vgpu_group *group);
const void *vgpu_payload_of(const vgpu_group *group, int rank);

/* One message at a time from one rank to another. The sender fills it, and the receiver empties it. */
typedef struct {
    _Atomic bool is_full;
    unsigned char payload[VGPU_LARGEST_PAYLOAD];
} vgpu_mailbox;

vgpu_mailbox *vgpu_mailbox_of(const vgpu_group *group, int sender, int receiver);

/* Start it zeroed. */
typedef struct {
    double since;
    long pause;
    bool is_hopeless;
} vgpu_wait;

/* Sleeps a little; look again after it. False, after saying why, if the peer died or took too long. */
bool vgpu_wait_for(const vgpu_group *group, int peer, vgpu_wait *wait);
