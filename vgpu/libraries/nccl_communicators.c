#include "vgpu/libraries/nccl_buffers.h"

#include <stdio.h>
#include <sys/random.h>

enum { NO_COLOUR = -1 };

typedef struct {
    char name[VGPU_GROUP_NAME_SIZE];
} unique_id;

VGPU_API int ncclGetUniqueId(unique_id *id) {
    unsigned long long random;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return NCCL_SYSTEM_ERROR;
    *id = (unique_id){{0}};
    snprintf(id->name, sizeof id->name, "%016llx", random);
    return NCCL_SUCCESS;
}

VGPU_API int ncclCommInitRank(vgpu_group **group, int ranks, unique_id id, int rank) {
    if (rank < 0 || rank >= ranks)
        return NCCL_INVALID_ARGUMENT;
    id.name[sizeof id.name - 1] = '\0';
    *group = vgpu_join_group(id.name, rank, ranks);
    if (!*group)
        return NCCL_SYSTEM_ERROR;
    int status = vgpu_open_buffers(*group);
    if (status != NCCL_SUCCESS) {
        vgpu_close_buffers(*group);
        vgpu_leave_group(*group);
        *group = NULL;
    }
    return status;
}

VGPU_API int ncclCommInitRankScalable(vgpu_group **group, int ranks, int rank, int id_count,
                                      const unique_id *ids) {
    return id_count > 0 ? ncclCommInitRank(group, ranks, ids[0], rank) : NCCL_INVALID_ARGUMENT;
}

VGPU_API int ncclCommInitAll(vgpu_group **groups, int count, const int *devices) {
    unique_id id;
    int status = cuInit(0) == CUDA_SUCCESS ? ncclGetUniqueId(&id) : NCCL_CUDA_ERROR;
    for (int rank = 0; rank < count && status == NCCL_SUCCESS; rank++) {
        CUcontext context;
        if (cuDevicePrimaryCtxRetain(&context, devices ? devices[rank] : rank) != CUDA_SUCCESS ||
            cuCtxPushCurrent(context) != CUDA_SUCCESS)
            return NCCL_CUDA_ERROR;
        status = ncclCommInitRank(&groups[rank], count, id, rank);
        cuCtxPopCurrent(&context);
    }
    return status;
}

/* With no other ranks to ask, only the caller knows how many share its colour. Python tells it here. */
static _Atomic int ranks_in_next_split;

VGPU_API void vgpu_expect_split(int ranks) {
    ranks_in_next_split = ranks;
}

static int split_alone(const vgpu_group *parent, int colour, vgpu_group **child) {
    *child = NULL;
    int ranks = ranks_in_next_split;
    return colour == NO_COLOUR
               ? NCCL_SUCCESS
               : ncclCommInitRank(child, ranks > 0 ? ranks : parent->ranks, (unique_id){{0}}, 0);
}

VGPU_API int ncclCommSplit(vgpu_group *parent, int colour, int key, vgpu_group **child) {
    if (!parent->board)
        return split_alone(parent, colour, child);
    typedef struct {
        int colour, key;
    } split_request;
    *(split_request *)vgpu_next_payload(parent) = (split_request){colour, key};
    vgpu_post(parent);
    vgpu_wait wait = {0};
    for (int missing; (missing = vgpu_missing_rank(parent)) != VGPU_NOBODY;)
        if (!vgpu_wait_for(parent, missing, &wait))
            return NCCL_REMOTE_ERROR;
    *child = NULL;
    if (colour == NO_COLOUR)
        return NCCL_SUCCESS;
    int rank = 0, ranks = 0;
    for (int peer = 0; peer < parent->ranks; peer++) {
        const split_request *theirs = vgpu_payload_of(parent, peer);
        ranks += theirs->colour == colour;
        rank +=
            theirs->colour == colour && (theirs->key < key || (theirs->key == key && peer < parent->rank));
    }
    unique_id id;
    snprintf(id.name, sizeof id.name, "%.96s-%lx-%x", parent->name, parent->exchanges, colour);
    return ncclCommInitRank(child, ranks, id, rank);
}

VGPU_API int ncclCommDestroy(vgpu_group *group) {
    if (group) {
        vgpu_close_buffers(group);
        vgpu_leave_group(group);
    }
    return NCCL_SUCCESS;
}

VGPU_API int ncclCommCount(const vgpu_group *group, int *ranks) {
    *ranks = group->ranks;
    return NCCL_SUCCESS;
}

VGPU_API int ncclCommUserRank(const vgpu_group *group, int *rank) {
    *rank = group->rank;
    return NCCL_SUCCESS;
}

VGPU_API int ncclCommGetAsyncError(const vgpu_group *group, int *error) {
    (void)group;
    *error = NCCL_SUCCESS;
    return NCCL_SUCCESS;
}

VGPU_API const char *ncclGetLastError(void) {
    return "";
}

/* Registering a buffer only lets transfers skip a copy, and takes no memory on the card. */
VGPU_API int ncclCommRegister(const vgpu_group *group, void *buffer, size_t size, void **handle) {
    (void)group, (void)size;
    *handle = buffer;
    return NCCL_SUCCESS;
}

VGPU_SAME_AS(ncclCommInitRank, ncclCommInitRankConfig);
VGPU_SAME_AS(ncclCommDestroy, ncclCommAbort);

VGPU_ACCEPTED(ncclCommDeregister)
VGPU_ACCEPTED(ncclCommFinalize)
