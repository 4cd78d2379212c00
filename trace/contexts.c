#include "trace/contexts.h"

#include "base/text.h"

#include <errno.h>
#include <stdlib.h>

enum {
    IN_CHECKPOINT = 1,
    IN_COMPILER = 2,
    IN_WORKSPACE = 4,
    IN_COMMUNICATION = 8,
    IN_ALLOCATOR = 16,
    IN_CAPTURE_SETUP = 32,
    IN_CAT = 64,
    IN_PLUGGABLE = 128,
    IN_CONVOLUTION = 256,
    IN_ATTENTION = 512,
    IN_CUDNN = IN_CONVOLUTION | IN_ATTENTION,
    IN_GRAPHING = 1024,
    IN_GRAPH_TREES = 2048,
    IN_CUSTOM_FUNCTION = 4096,
};

typedef struct {
    const char *text;
    uint16_t trait;
} sign;

static const sign python_files[] = {
    {"torch/utils/checkpoint.py", IN_CHECKPOINT},
    {"torch/_functorch/_aot_autograd/", IN_COMPILER},
    {"torch/_inductor/", IN_COMPILER},
    {"torch/autograd/function.py", IN_CUSTOM_FUNCTION},
    {"torch/cuda/graphs.py", IN_GRAPHING},
    {"torch/_inductor/cudagraph_trees.py", IN_GRAPH_TREES},
    {0},
};

static const sign native_functions[] = {
    {"CUDABlas", IN_WORKSPACE},
    {"capture_begin", IN_CAPTURE_SETUP},
    {"_ops3cat4call", IN_CAT},
    {"CUDAPluggableAllocator", IN_PLUGGABLE | IN_ALLOCATOR},
    {"cudnn_convolution", IN_CONVOLUTION},
    {"convolution_backward", IN_CONVOLUTION},
    {"cudnn_attention", IN_ATTENTION},
#define COMMUNICATES_NATIVELY(library, symbol) {symbol, IN_COMMUNICATION},
#include "base/frameworks/all.def"
    {0},
};

/* A snapshot's names are demangled, and it may not say which library a frame is in, as cuDNN's signs need. */
static const sign named_functions[] = {
    {"CUDABlas", IN_WORKSPACE},
    {"Reducer::initialize_buckets", IN_COMMUNICATION},
    {0},
};

static const sign native_libraries[] = {
    {"libc10_cuda", IN_ALLOCATOR},
    {0},
};

static uint16_t traits_in(const char *text, const sign *signs) {
    uint16_t traits = 0;
    for (; signs->text; signs++)
        if (strstr(text, signs->text))
            traits |= signs->trait;
    return traits;
}

static uint16_t traits_of_function(const char *file, const char *function) {
    static const char *const communicating[][2] = {
#define COMMUNICATES(file, function) {file, function},
#include "base/frameworks/all.def" /* NOLINT(readability-duplicate-include) */
    };
    for (size_t i = 0; i < sizeof communicating / sizeof *communicating; i++)
        if (mt_starts_with(function, communicating[i][1]) && mt_ends_with(file, communicating[i][0]))
            return IN_COMMUNICATION;
    return 0;
}

/* For each frame, the traits of the whole stack that ends in it. A caller always has the lower id. */
static uint16_t *python_traits(const mt_reader *reader) {
    uint64_t count = mt_definition_count(reader, MT_PYTHON_FRAME);
    uint16_t *traits = calloc(count + 1, sizeof *traits);
    for (uint64_t id = 1; traits && id <= count; id++) {
        const mt_python_frame *frame = mt_definition(reader, MT_PYTHON_FRAME, id);
        const char *file = mt_string(reader, frame->file);
        traits[id] = traits[frame->caller] | traits_in(file, python_files) |
                     traits_of_function(file, mt_string(reader, frame->function));
    }
    return traits;
}

/* PyTorch's code for cuDNN takes a workspace straight from the allocator, while every tensor and operator
 * goes through libtorch_cpu. One frame of that library may be the stub by which a backward pass reaches that
 * code. */
static bool leaves_cudnn(const mt_reader *reader, const mt_native_frame *frame, const uint16_t *traits) {
    const mt_library *library = mt_definition(reader, MT_LIBRARY, frame->library);
    const mt_native_frame *caller = mt_definition(reader, MT_NATIVE_FRAME, frame->caller);
    bool may_be_stub = caller->library == frame->library && !(traits[caller->caller] & IN_CUDNN);
    return !may_be_stub && strstr(mt_string(reader, library->path), "libtorch_cpu");
}

static uint16_t *native_traits(const mt_reader *reader) {
    uint64_t count = mt_definition_count(reader, MT_NATIVE_FRAME);
    uint16_t *traits = calloc(count + 1, sizeof *traits);
    for (uint64_t id = 1; traits && id <= count; id++) {
        const mt_native_frame *frame = mt_definition(reader, MT_NATIVE_FRAME, id);
        const mt_library *library = mt_definition(reader, MT_LIBRARY, frame->library);
        traits[id] = traits[frame->caller] | traits_in(mt_string(reader, library->path), native_libraries);
        if (library->function)
            traits[id] |= traits_in(mt_string(reader, library->function), named_functions);
        if (traits[id] & IN_CUDNN && leaves_cudnn(reader, frame, traits))
            traits[id] &= (uint16_t)~IN_CUDNN;
        for (uint64_t known = mt_definition_count(reader, MT_FUNCTION); known > 0; known--) {
            const mt_function *function = mt_definition(reader, MT_FUNCTION, known);
            if (function->library == frame->library && frame->offset - 1 - function->offset < function->size)
                traits[id] |= traits_in(mt_string(reader, function->name), native_functions);
        }
    }
    return traits;
}

static mt_context_traits traits_of_context(const mt_context *facts, uint64_t id, uint16_t traits,
                                           bool is_snapshot) {
    /* A checkpointed plain function shows no module. */
    bool runs_forward = (is_snapshot ? facts->outermost_module : facts->module) ||
                        (traits & IN_CHECKPOINT && facts->flags & MT_CONTEXT_GRAD_ENABLED);
    bool recomputes = facts->flags & MT_CONTEXT_IN_BACKWARD && runs_forward;
    uint64_t bits = (facts->flags & 0xf) << 4 | (uint64_t)recomputes << 3 |
                    (uint64_t)(traits & (IN_CHECKPOINT | IN_COMPILER)) << 1 | 1;
    mt_cudnn_use cudnn = !(facts->flags & MT_CONTEXT_ALLOCATOR) || traits & IN_WORKSPACE ? MT_NOT_CUDNN
                         : traits & IN_CONVOLUTION ? MT_CUDNN_CONVOLUTION
                         : traits & IN_ATTENTION   ? MT_CUDNN_ATTENTION
                                                   : MT_NOT_CUDNN;
    return (mt_context_traits){
        .facts = facts,
        .activity = facts->thread << 40 | facts->outermost_module << 16 | facts->device << 8 | bits,
        .id = (uint32_t)id,
        .device = (uint8_t)facts->device,
        .recomputes = recomputes,
        .is_compiled = traits & IN_COMPILER,
        .is_checkpointed = traits & IN_CHECKPOINT,
        .is_workspace = traits & IN_WORKSPACE || cudnn || facts->flags & MT_CONTEXT_WORKSPACE,
        .cudnn = (uint8_t)cudnn,
        .is_in_custom_function = traits & IN_CUSTOM_FUNCTION,
        .is_graphed = traits & IN_GRAPHING,
        .is_communication = traits & IN_COMMUNICATION,
        .concatenates = traits & IN_CAT,
        .sets_up_capture = traits & IN_CAPTURE_SETUP,
        .is_in_graph_pool = facts->flags & MT_CONTEXT_IN_POOL
                                ? facts->flags & MT_CONTEXT_IN_CAPTURE || traits & IN_GRAPH_TREES
                                : facts->flags & MT_CONTEXT_IN_CAPTURE && !(traits & IN_CAPTURE_SETUP),
        .is_by_allocator = traits & IN_ALLOCATOR,
        .is_plugged = traits & IN_PLUGGABLE || (facts->flags & MT_CONTEXT_SEGMENT && !is_snapshot),
        .is_older = facts->flags & MT_CONTEXT_BEFORE_ATTACH,
    };
}

static mt_read_status describe_contexts(mt_trace *trace) {
    const mt_reader *reader = trace->reader;
    uint64_t count = mt_definition_count(reader, MT_CONTEXT);
    uint16_t *python = python_traits(reader), *native = native_traits(reader);
    free(trace->contexts);
    trace->contexts = python && native ? calloc(count + 1, sizeof *trace->contexts) : NULL;
    const char *recorder = mt_property(reader, MT_RECORDED_BY);
    mt_trace_kind kind = {.is_attached = mt_property(reader, "attached") != NULL,
                          .is_of_block = recorder && strcmp(recorder, MT_BY_PYTHON) == 0,
                          .is_snapshot = mt_property(reader, MT_SNAPSHOT) != NULL,
                          .began_on_host = mt_property(reader, "began_on_host") != NULL};
    for (uint64_t id = 0; trace->contexts && id <= count; id++) {
        const mt_context *facts = mt_definition(reader, MT_CONTEXT, id);
        trace->contexts[id] =
            traits_of_context(facts, id, python[facts->python] | native[facts->native], kind.is_snapshot);
        bool is_on_host = facts->device == MT_HOST_DEVICE;
        *(is_on_host ? &kind.runs_on_cpu : &kind.uses_allocator) |= facts->flags & MT_CONTEXT_ALLOCATOR;
        trace->has_host_blocks |= is_on_host;
    }
    kind.runs_on_cpu &= !kind.uses_allocator;
    trace->kind = kind;
    trace->has_gpu = !kind.began_on_host || mt_property(reader, "reached_gpu");
    free(python);
    free(native);
    return trace->contexts ? MT_READ_OK : MT_READ_SYSTEM_ERROR;
}

mt_read_status mt_trace_open(const char *path, unsigned left_out, mt_trace *trace) {
    *trace = (mt_trace){0};
    mt_read_status status = mt_reader_open_without(path, left_out, &trace->reader);
    if (status == MT_READ_OK && (status = describe_contexts(trace)) != MT_READ_OK) {
        mt_trace_close(trace);
        errno = ENOMEM;
    }
    return status;
}

static uint64_t count_definitions(const mt_reader *reader) {
    uint64_t count = 0;
    for (mt_record_type type = MT_STRING; type < MT_DEFINITIONS_END; type++)
        count += mt_definition_count(reader, type);
    return count;
}

mt_read_status mt_trace_refresh(mt_trace *trace) {
    uint64_t before = count_definitions(trace->reader);
    mt_read_status status = mt_reader_refresh(trace->reader);
    return status == MT_READ_OK && count_definitions(trace->reader) > before ? describe_contexts(trace)
                                                                             : status;
}

void mt_trace_close(mt_trace *trace) {
    if (trace->reader)
        mt_reader_close(trace->reader);
    free(trace->contexts);
    trace->reader = NULL;
    trace->contexts = NULL;
}

mt_device mt_latest_device(const mt_trace *trace, unsigned index) {
    mt_device latest = {0};
    for (uint64_t id = 1; id <= mt_definition_count(trace->reader, MT_DEVICE); id++) {
        const mt_device *each = mt_definition(trace->reader, MT_DEVICE, id);
        if (each->index == index)
            latest =
                (mt_device){index, each->capacity ? each->capacity : latest.capacity, each->name, each->uuid};
    }
    return latest;
}
