/* What a context's stacks say about the allocations made in it, worked out once for each trace. */
#pragma once

#include "trace/reader.h"

typedef struct {
    const mt_context *facts;
    uint64_t pass;    /* equal for contexts of one kind of forward or backward pass; 0 outside those */
    bool recomputes;  /* a forward pass run again inside backward */
    bool is_compiled; /* under torch.compile, whose recomputation leaves no mark */
    bool is_checkpointed;
    bool is_workspace;
    bool is_communication;
    bool sets_up_capture; /* PyTorch's own state for a graph, which is outside the graph's pool */
    bool is_by_allocator; /* PyTorch's allocator is on the native stack */
    bool is_older;        /* than an attach */
} mt_context_traits;

typedef struct {
    mt_reader *reader;
    mt_context_traits *contexts; /* by id */
    bool uses_allocator; /* false for a plain CUDA program, whose CUDA allocations stand in for tensors */
    bool is_attached;    /* it began while the job ran */
    bool has_gpu;        /* it used CUDA */
    bool began_on_host;  /* before it did */
    bool has_host_blocks;
    bool runs_on_cpu;       /* it has tensors, but none on a GPU, so those on the host give its phases */
    bool is_host_view;      /* see replay.h */
    uint64_t last_position; /* where replays stop, so that a trace that has grown reads as it did; or 0 */
} mt_trace;

mt_read_status mt_trace_open(const char *path, mt_trace *trace);
void mt_view_host(mt_trace *trace);
void mt_trace_close(mt_trace *trace);
