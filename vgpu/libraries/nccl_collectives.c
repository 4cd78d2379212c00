/* A small collective is real, since programs pass sizes and objects that way, and it finishes before the
 * call returns. A large one is an idle kernel, and waits for nobody. */
#include "vgpu/libraries/nccl.h"

#include <stdlib.h>
#include <string.h>

enum { INT8, UINT8, INT32, UINT32, INT64, UINT64, HALF, FLOAT, DOUBLE, BFLOAT16 };
enum { SUM, PRODUCT, MAXIMUM, MINIMUM, AVERAGE };

static size_t bytes_of(size_t count, int type) {
    static const size_t widths[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
    return count * ((unsigned)type <= BFLOAT16 ? widths[type] : 1); /* The rest are 8-bit floats. */
}

static int copy(void *to, const void *from, size_t bytes) {
    return cuMemcpy((uintptr_t)to, (uintptr_t)from, bytes) == CUDA_SUCCESS ? NCCL_SUCCESS : NCCL_CUDA_ERROR;
}

/* A NULL source offers nothing. */
static int offer(vgpu_group *group, const void *source, size_t bytes) {
    int status = source ? copy(vgpu_next_payload(group), source, bytes) : NCCL_SUCCESS;
    return status != NCCL_SUCCESS || vgpu_exchange(group) ? status : NCCL_REMOTE_ERROR;
}

#define COMBINE(type)                                                                                        \
    for (size_t i = 0; i < count; i++) {                                                                     \
        type total = ((const type *)vgpu_payload_of(group, 0))[first + i];                                   \
        for (int rank = 1; rank < group->ranks; rank++) {                                                    \
            type next = ((const type *)vgpu_payload_of(group, rank))[first + i];                             \
            bool replaces = operation == MAXIMUM ? next > total : next < total;                              \
            total = operation == PRODUCT                           ? (type)(total * next)                    \
                    : operation == MAXIMUM || operation == MINIMUM ? (replaces ? next : total)               \
                                                                   : (type)(total + next);                   \
        }                                                                                                    \
        ((type *)out)[i] = operation == AVERAGE ? (type)(total / (type)group->ranks) : total;                \
    }                                                                                                        \
    break

/* Narrow floats, and sums with a factor, are left as zeros, like any kernel's result. */
static void combine(const vgpu_group *group, void *out, size_t first, size_t count, int type, int operation) {
    switch (operation <= AVERAGE ? type : -1) {
    case INT8:
        COMBINE(int8_t);
    case UINT8:
        COMBINE(uint8_t);
    case INT32:
        COMBINE(int32_t);
    case UINT32:
        COMBINE(uint32_t);
    case INT64:
        COMBINE(int64_t);
    case UINT64:
        COMBINE(uint64_t);
    case FLOAT:
        COMBINE(float);
    case DOUBLE:
        COMBINE(double);
    default:
        break;
    }
}

/* Combines all of `send`, and keeps `count` elements from `first` on, if there is a place for them. */
static int reduce(vgpu_group *group, const void *send, size_t sent, void *receive, size_t first, size_t count,
                  int type, int operation) {
    if (bytes_of(sent, type) > VGPU_LARGEST_PAYLOAD)
        return vgpu_launch();
    int status = offer(group, send, bytes_of(sent, type));
    if (status != NCCL_SUCCESS || !receive || count == 0)
        return status;
    void *result = calloc(count, bytes_of(1, type));
    if (!result)
        return NCCL_SYSTEM_ERROR;
    combine(group, result, first, count, type, operation);
    status = copy(receive, result, bytes_of(count, type));
    free(result);
    return status;
}

VGPU_API int ncclAllReduce(const void *send, void *receive, size_t count, int type, int operation,
                           vgpu_group *group) {
    return reduce(group, send, count, receive, 0, count, type, operation);
}

VGPU_API int ncclReduce(const void *send, void *receive, size_t count, int type, int operation, int root,
                        vgpu_group *group) {
    return reduce(group, send, count, group->rank == root ? receive : NULL, 0, count, type, operation);
}

VGPU_API int ncclReduceScatter(const void *send, void *receive, size_t count, int type, int operation,
                               vgpu_group *group) {
    return reduce(group, send, count * (size_t)group->ranks, receive, count * (size_t)group->rank, count,
                  type, operation);
}

VGPU_API int ncclBroadcast(const void *send, void *receive, size_t count, int type, int root,
                           vgpu_group *group) {
    size_t bytes = bytes_of(count, type);
    if (root < 0 || root >= group->ranks)
        return NCCL_INVALID_ARGUMENT;
    if (bytes > VGPU_LARGEST_PAYLOAD)
        return vgpu_launch();
    int status = offer(group, group->rank == root ? send : NULL, bytes);
    return status == NCCL_SUCCESS ? copy(receive, vgpu_payload_of(group, root), bytes) : status;
}

VGPU_API int ncclBcast(void *buffer, size_t count, int type, int root, vgpu_group *group) {
    return ncclBroadcast(buffer, buffer, count, type, root, group);
}

VGPU_API int ncclAllGather(const void *send, char *receive, size_t count, int type, vgpu_group *group) {
    size_t bytes = bytes_of(count, type);
    if (bytes > VGPU_LARGEST_PAYLOAD)
        return vgpu_launch();
    int status = offer(group, send, bytes);
    for (int rank = 0; rank < group->ranks && status == NCCL_SUCCESS; rank++)
        status = copy(receive + (size_t)rank * bytes, vgpu_payload_of(group, rank), bytes);
    return status;
}

VGPU_API int ncclRedOpCreatePreMulSum(int *operation) {
    *operation = AVERAGE + 1;
    return NCCL_SUCCESS;
}

VGPU_SAME_AS(ncclAllReduce, ncclAllReduceConfig);
VGPU_SAME_AS(ncclReduce, ncclReduceConfig);
VGPU_SAME_AS(ncclReduceScatter, ncclReduceScatterConfig);
VGPU_SAME_AS(ncclBroadcast, ncclBroadcastConfig);
VGPU_SAME_AS(ncclAllGather, ncclAllGatherConfig);

VGPU_ACCEPTED(ncclRedOpDestroy)
