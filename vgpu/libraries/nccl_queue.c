#include "vgpu/libraries/nccl_queue.h"

#include "base/list.h"
#include "vgpu/libraries/nccl_buffers.h"

/* The operations of a group go on together: one thread may drive several ranks, or send and receive. */
static _Thread_local MT_LIST(vgpu_operation) queue;
static _Thread_local int group_depth;

int vgpu_copy(void *to, const void *from, size_t bytes) {
    return cuMemcpy((uintptr_t)to, (uintptr_t)from, bytes) == CUDA_SUCCESS ? NCCL_SUCCESS : NCCL_CUDA_ERROR;
}

static int advance_collective(vgpu_operation *operation, int *awaited) {
    vgpu_group *group = operation->group;
    if (operation->stage == VGPU_QUEUED) {
        if (operation->source && vgpu_copy(vgpu_next_payload(group), operation->source, operation->size))
            return NCCL_CUDA_ERROR;
        vgpu_post(group);
        operation->stage = VGPU_POSTED;
    }
    *awaited = vgpu_missing_rank(group);
    return *awaited == VGPU_NOBODY && operation->target ? operation->deliver(operation) : NCCL_SUCCESS;
}

static int advance_message(const vgpu_operation *operation, int *awaited) {
    int own = operation->group->rank, peer = operation->peer;
    bool sends = operation->kind == VGPU_SEND;
    vgpu_mailbox *box = vgpu_mailbox_of(operation->group, sends ? own : peer, sends ? peer : own);
    if (box->is_full == sends) {
        *awaited = peer;
        return NCCL_SUCCESS;
    }
    int status = sends ? vgpu_copy(box->payload, operation->source, operation->size)
                       : vgpu_copy(operation->target, box->payload, operation->size);
    box->is_full = sends;
    return status;
}

static bool is_behind_another(const vgpu_operation *operation) {
    for (const vgpu_operation *earlier = queue.items; earlier < operation; earlier++)
        if (earlier->stage != VGPU_DONE && earlier->group == operation->group &&
            earlier->kind == operation->kind &&
            (earlier->kind == VGPU_COLLECTIVE || earlier->peer == operation->peer))
            return true;
    return false;
}

/* Does all that needs no waiting, and gives the first operation left, with the rank that it awaits. */
static int advance_all(const vgpu_operation **stuck, int *stuck_on) {
    *stuck = NULL;
    MT_EACH(operation, queue) {
        if (operation->stage == VGPU_DONE || is_behind_another(operation))
            continue;
        int awaited = VGPU_NOBODY;
        int status = operation->kind == VGPU_COLLECTIVE ? advance_collective(operation, &awaited)
                                                        : advance_message(operation, &awaited);
        if (status != NCCL_SUCCESS)
            return status;
        if (awaited == VGPU_NOBODY) {
            operation->stage = VGPU_DONE;
        } else if (!*stuck) {
            *stuck = operation;
            *stuck_on = awaited;
        }
    }
    return NCCL_SUCCESS;
}

static int run_queue(void) {
    bool has_large = false;
    MT_EACH(operation, queue)
        if (operation->size > VGPU_LARGEST_PAYLOAD || !operation->group->board) {
            operation->stage = VGPU_DONE;
            has_large = true;
        }
    vgpu_wait wait = {0};
    const vgpu_operation *stuck, *before = NULL;
    int awaited, status;
    for (; (status = advance_all(&stuck, &awaited)) == NCCL_SUCCESS && stuck; before = stuck) {
        if (stuck != before)
            wait = (vgpu_wait){0};
        if (!vgpu_wait_for(stuck->group, awaited, &wait)) {
            status = NCCL_REMOTE_ERROR;
            break;
        }
    }
    free(queue.items);
    queue.items = NULL;
    queue.count = 0;
    /* Large operations come last, since their kernel wipes the device memory that the small ones read. */
    return status == NCCL_SUCCESS && has_large ? vgpu_launch() : status;
}

static int connect_for(const vgpu_operation *operation) {
    vgpu_group *group = operation->group;
    int peer = operation->peer;
    if (operation->kind != VGPU_COLLECTIVE)
        return vgpu_connect(group, operation->kind == VGPU_SEND ? VGPU_FOR_SENDING : VGPU_FOR_RECEIVING,
                            peer);
    if (operation->size == 0)
        return NCCL_SUCCESS;
    bool is_root = group->rank == peer;
    switch (operation->route) {
    case VGPU_AROUND_RING:
        return vgpu_connect(group, VGPU_FOR_COLLECTIVE, VGPU_EVERY_PEER);
    case VGPU_AS_ALL_REDUCE:
        return vgpu_connect(group, VGPU_FOR_ALL_REDUCE, VGPU_EVERY_PEER);
    case VGPU_TO_ROOT:
    case VGPU_FROM_ROOT: {
        bool sends = is_root == (operation->route == VGPU_FROM_ROOT);
        return vgpu_connect(group, sends ? VGPU_FOR_SENDING : VGPU_FOR_RECEIVING,
                            is_root ? VGPU_EVERY_PEER : peer);
    }
    default: {
        int status = vgpu_connect(group, VGPU_FOR_SENDING, VGPU_EVERY_PEER);
        return status == NCCL_SUCCESS ? vgpu_connect(group, VGPU_FOR_RECEIVING, VGPU_EVERY_PEER) : status;
    }
    }
}

int vgpu_submit(vgpu_operation operation) {
    if (!operation.group || operation.peer < 0 || operation.peer >= operation.group->ranks)
        return NCCL_INVALID_ARGUMENT;
    int status = connect_for(&operation);
    if (status != NCCL_SUCCESS)
        return status;
    vgpu_operation *added = MT_TRY_APPEND(queue);
    if (!added)
        return NCCL_SYSTEM_ERROR;
    *added = operation;
    return group_depth > 0 ? NCCL_SUCCESS : run_queue();
}

VGPU_API int ncclGroupStart(void) {
    group_depth++;
    return NCCL_SUCCESS;
}

VGPU_API int ncclGroupEnd(void) {
    return group_depth == 0 ? NCCL_INVALID_USAGE : --group_depth > 0 ? NCCL_SUCCESS : run_queue();
}
