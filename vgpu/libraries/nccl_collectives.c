/* What each collective offers, and what it takes from the other ranks' payloads. */
#include "vgpu/libraries/nccl_queue.h"

#include <stdlib.h>

static int deliver_reduced(const vgpu_operation *operation) {
    size_t bytes = vgpu_bytes_of(operation->count, operation->type);
    void *result = calloc(bytes + 1, 1);
    if (!result)
        return NCCL_SYSTEM_ERROR;
    vgpu_combine(operation->group, result, operation->first, operation->count, operation->type,
                 operation->reduction);
    int status = vgpu_copy(operation->target, result, bytes);
    free(result);
    return status;
}

static int copy_part(const vgpu_operation *operation, int rank, size_t index) {
    size_t bytes = vgpu_bytes_of(operation->count, operation->type);
    const char *payload = vgpu_payload_of(operation->group, rank);
    return vgpu_copy(operation->target + index * bytes,
                     payload + vgpu_bytes_of(operation->first, operation->type), bytes);
}

static int deliver_from_root(const vgpu_operation *operation) {
    return copy_part(operation, operation->peer, 0);
}

static int deliver_from_each(const vgpu_operation *operation) {
    int status = NCCL_SUCCESS;
    for (int rank = 0; rank < operation->group->ranks && status == NCCL_SUCCESS; rank++)
        status = copy_part(operation, rank, (size_t)rank);
    return status;
}

/* Each rank offers `count` elements, or, if the payload is split, that many for each rank. */
typedef enum { WHOLE, SPLIT } layout;

static int collect(vgpu_operation operation, const void *send, void *receive, size_t count, int type,
                   layout parts, vgpu_group *group) {
    if (!group)
        return NCCL_INVALID_ARGUMENT;
    operation.group = group;
    operation.source = send;
    operation.target = receive;
    operation.size = vgpu_bytes_of(count, type) * (parts == SPLIT ? (size_t)group->ranks : 1);
    operation.first = parts == SPLIT ? count * (size_t)group->rank : 0;
    operation.count = count;
    operation.type = type;
    return vgpu_submit(operation);
}

static void *at_root(const void *buffer, int root, const vgpu_group *group) {
    return group && group->rank == root ? (void *)buffer : NULL;
}

VGPU_API int ncclAllReduce(const void *send, void *receive, size_t count, int type, int reduction,
                           vgpu_group *group) {
    return collect(
        (vgpu_operation){.route = VGPU_AS_ALL_REDUCE, .deliver = deliver_reduced, .reduction = reduction},
        send, receive, count, type, WHOLE, group);
}

VGPU_API int ncclReduce(const void *send, void *receive, size_t count, int type, int reduction, int root,
                        vgpu_group *group) {
    return collect((vgpu_operation){.deliver = deliver_reduced, .reduction = reduction, .peer = root}, send,
                   at_root(receive, root, group), count, type, WHOLE, group);
}

VGPU_API int ncclReduceScatter(const void *send, void *receive, size_t count, int type, int reduction,
                               vgpu_group *group) {
    return collect((vgpu_operation){.deliver = deliver_reduced, .reduction = reduction}, send, receive, count,
                   type, SPLIT, group);
}

VGPU_API int ncclBroadcast(const void *send, void *receive, size_t count, int type, int root,
                           vgpu_group *group) {
    return collect((vgpu_operation){.deliver = deliver_from_root, .peer = root}, at_root(send, root, group),
                   receive, count, type, WHOLE, group);
}

VGPU_API int ncclBcast(void *buffer, size_t count, int type, int root, vgpu_group *group) {
    return ncclBroadcast(buffer, buffer, count, type, root, group);
}

VGPU_API int ncclScatter(const void *send, void *receive, size_t count, int type, int root,
                         vgpu_group *group) {
    return collect((vgpu_operation){.route = VGPU_FROM_ROOT, .deliver = deliver_from_root, .peer = root},
                   at_root(send, root, group), receive, count, type, SPLIT, group);
}

VGPU_API int ncclAllGather(const void *send, void *receive, size_t count, int type, vgpu_group *group) {
    return collect((vgpu_operation){.deliver = deliver_from_each}, send, receive, count, type, WHOLE, group);
}

VGPU_API int ncclGather(const void *send, void *receive, size_t count, int type, int root,
                        vgpu_group *group) {
    return collect((vgpu_operation){.route = VGPU_TO_ROOT, .deliver = deliver_from_each, .peer = root}, send,
                   at_root(receive, root, group), count, type, WHOLE, group);
}

VGPU_API int ncclAlltoAll(const void *send, void *receive, size_t count, int type, vgpu_group *group) {
    return collect((vgpu_operation){.route = VGPU_ALL_TO_ALL, .deliver = deliver_from_each}, send, receive,
                   count, type, SPLIT, group);
}

VGPU_API int ncclSend(const void *send, size_t count, int type, int peer, vgpu_group *group) {
    return vgpu_submit(
        (vgpu_operation){VGPU_SEND, group, vgpu_bytes_of(count, type), .source = send, .peer = peer});
}

VGPU_API int ncclRecv(void *receive, size_t count, int type, int peer, vgpu_group *group) {
    return vgpu_submit(
        (vgpu_operation){VGPU_RECEIVE, group, vgpu_bytes_of(count, type), .target = receive, .peer = peer});
}

VGPU_API int ncclRedOpCreatePreMulSum(int *reduction) {
    *reduction = NCCL_AVERAGE + 1;
    return NCCL_SUCCESS;
}

VGPU_SAME_AS(ncclAllReduce, ncclAllReduceConfig);
VGPU_SAME_AS(ncclReduce, ncclReduceConfig);
VGPU_SAME_AS(ncclReduceScatter, ncclReduceScatterConfig);
VGPU_SAME_AS(ncclBroadcast, ncclBroadcastConfig);
VGPU_SAME_AS(ncclScatter, ncclScatterConfig);
VGPU_SAME_AS(ncclAllGather, ncclAllGatherConfig);
VGPU_SAME_AS(ncclGather, ncclGatherConfig);
VGPU_SAME_AS(ncclAlltoAll, ncclAlltoAllConfig);

VGPU_ACCEPTED(ncclRedOpDestroy)
