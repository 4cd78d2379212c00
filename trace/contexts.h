/* An open trace, with what each context's stacks say about the allocations that were made in it. */
#pragma once

#include "trace/reader.h"

typedef enum { MT_NOT_CUDNN, MT_CUDNN_CONVOLUTION, MT_CUDNN_ATTENTION } mt_cudnn_use;

typedef struct {
    const mt_context *facts;
    uint64_t activity; /* never 0; equal for contexts whose requests count alike towards phases and peaks */
    uint32_t id;
    uint8_t device;
    bool recomputes;  /* a forward pass run again inside backward */
    bool is_compiled; /* under torch.compile, whose recomputation leaves no mark */
    bool is_checkpointed;
    bool is_in_custom_function; /* of autograd's, inside which gradients are off even in training */
    bool is_graphed;            /* under torch.cuda.make_graphed_callables, or setting up any capture */
    bool is_workspace;
    uint8_t cudnn; /* an mt_cudnn_use: what it is cuDNN's workspace for */
    bool is_communication;
    bool concatenates;     /* it is in torch.cat */
    bool sets_up_capture;  /* PyTorch's own state for a CUDA graph, which is outside the graph's pool */
    bool is_by_allocator;  /* PyTorch's allocator is on the native stack */
    bool is_plugged;       /* that allocator, or its pool's, is the job's own */
    bool is_older;         /* than an attach */
    bool is_in_graph_pool; /* by a capture, or by torch.compile's warm-up for one */
} mt_context_traits;

/* These decide how events are read. They come from the definitions, and may change as a trace grows. */
typedef struct {
    bool uses_allocator; /* false for a plain CUDA program, whose CUDA allocations stand in for tensors */
    bool runs_on_cpu;    /* it has tensors, but none on a GPU, so those on the host give its phases */
    bool is_attached;    /* recording began while the job ran */
    bool is_of_block;    /* of the Python API, which is an attach too */
    bool is_snapshot;    /* it was made from one of PyTorch's */
    bool began_on_host;  /* recording began before the job used CUDA */
} mt_trace_kind;

typedef struct {
    mt_reader *reader;
    mt_context_traits *contexts; /* by id */
    mt_trace_kind kind;
    bool has_gpu, has_host_blocks;
} mt_trace;

/* Leaves out definitions as mt_reader_open_without does. On failure there is nothing to close. */
mt_read_status mt_trace_open(const char *path, unsigned left_out, mt_trace *trace);
void mt_trace_close(mt_trace *trace);

/* Takes in what the job has written since. Pointers to contexts are then stale. */
mt_read_status mt_trace_refresh(mt_trace *trace);

/* A device's latest definition, with the last capacity that was known. All is 0 if it has none. */
mt_device mt_latest_device(const mt_trace *trace, unsigned index);

static inline bool mt_has_allocator(const mt_trace *trace, unsigned device) {
    return trace->kind.uses_allocator || (trace->kind.runs_on_cpu && device == MT_HOST_DEVICE);
}

/* Whether a context's allocations are among those that give the phases. */
static inline bool mt_gives_phases(const mt_trace *trace, const mt_context_traits *context) {
    return (context->device == MT_HOST_DEVICE) == trace->kind.runs_on_cpu;
}

static inline bool mt_may_be_for_segment(const mt_context_traits *context) {
    return context->is_by_allocator || !context->facts->native;
}
