#include "report/index/contexts.h"

#include "base/keys.h"
#include "base/text.h"
#include "report/index/pins.h"

enum {
    IN_CHECKPOINT = 1,
    IN_COMPILER = 2,
    IN_WORKSPACE = 4,
    IN_COMMUNICATION = 8,
    IN_ALLOCATOR = 16,
    IN_CAPTURE_SETUP = 32,
};

typedef struct {
    const char *text;
    uint8_t trait;
} sign;

static const sign python_files[] = {
    {"torch/utils/checkpoint.py", IN_CHECKPOINT},
    {"torch/_functorch/_aot_autograd/", IN_COMPILER},
    {"torch/_inductor/", IN_COMPILER},
    {0},
};

static const sign native_functions[] = {
    {"CUDABlas", IN_WORKSPACE},
    {"capture_begin", IN_CAPTURE_SETUP},
#define COMMUNICATES_NATIVELY(library, symbol) {symbol, IN_COMMUNICATION},
#include "base/frameworks/all.def"
    {0},
};

static const sign native_libraries[] = {
    {"libc10_cuda", IN_ALLOCATOR},
    {0},
};

static uint8_t traits_in(const char *text, const sign *signs) {
    uint8_t traits = 0;
    for (; signs->text; signs++)
        if (strstr(text, signs->text))
            traits |= signs->trait;
    return traits;
}

static uint8_t traits_of_function(const char *file, const char *function) {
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
static uint8_t *python_traits(const mt_reader *reader) {
    uint64_t count = mt_definition_count(reader, MT_PYTHON_FRAME);
    uint8_t *traits = mt_allocate(count + 1, 1);
    for (uint64_t id = 1; id <= count; id++) {
        const mt_python_frame *frame = mt_definition(reader, MT_PYTHON_FRAME, id);
        const char *file = mt_string(reader, frame->file);
        traits[id] = traits[frame->caller] | traits_in(file, python_files) |
                     traits_of_function(file, mt_string(reader, frame->function));
    }
    return traits;
}

static uint8_t *native_traits(const mt_reader *reader) {
    uint64_t count = mt_definition_count(reader, MT_NATIVE_FRAME);
    uint8_t *traits = mt_allocate(count + 1, 1);
    for (uint64_t id = 1; id <= count; id++) {
        const mt_native_frame *frame = mt_definition(reader, MT_NATIVE_FRAME, id);
        const mt_library *library = mt_definition(reader, MT_LIBRARY, frame->library);
        traits[id] = traits[frame->caller] | traits_in(mt_string(reader, library->path), native_libraries);
        for (uint64_t known = mt_definition_count(reader, MT_FUNCTION); known > 0; known--) {
            const mt_function *function = mt_definition(reader, MT_FUNCTION, known);
            if (function->library == frame->library && frame->offset - 1 - function->offset < function->size)
                traits[id] |= traits_in(mt_string(reader, function->name), native_functions);
        }
    }
    return traits;
}

mt_read_status mt_trace_open(const char *path, mt_trace *trace) {
    *trace = (mt_trace){0};
    mt_read_status status = mt_reader_adopt(mt_open_pinned(path), &trace->reader);
    if (status != MT_READ_OK)
        return status;
    trace->is_attached = mt_property(trace->reader, "attached") != NULL;
    uint8_t *python = python_traits(trace->reader), *native = native_traits(trace->reader);
    uint64_t count = mt_definition_count(trace->reader, MT_CONTEXT);
    trace->contexts = mt_allocate(count + 1, sizeof *trace->contexts);
    for (uint64_t id = 0; id <= count; id++) {
        const mt_context *facts = mt_definition(trace->reader, MT_CONTEXT, id);
        uint8_t traits = python[facts->python] | native[facts->native];
        /* A checkpointed plain function shows no module. */
        bool runs_forward =
            facts->module || (traits & IN_CHECKPOINT && facts->flags & MT_CONTEXT_GRAD_ENABLED);
        trace->contexts[id] = (mt_context_traits){
            .facts = facts,
            .recomputes = facts->flags & MT_CONTEXT_IN_BACKWARD && runs_forward,
            .is_compiled = traits & IN_COMPILER,
            .is_checkpointed = traits & IN_CHECKPOINT,
            .is_workspace = traits & IN_WORKSPACE,
            .is_communication = traits & IN_COMMUNICATION,
            .sets_up_capture = traits & IN_CAPTURE_SETUP,
            .is_by_allocator = traits & IN_ALLOCATOR,
            .is_older = facts->flags & MT_CONTEXT_BEFORE_ATTACH,
        };
        if (facts->outermost_module || facts->flags & MT_CONTEXT_IN_BACKWARD)
            trace->contexts[id].pass = facts->outermost_module << 8 | (facts->flags & 0x3f) << 2 |
                                       (trace->contexts[id].is_checkpointed ? 2 : 0) |
                                       trace->contexts[id].recomputes;
        bool is_on_host = facts->device == MT_HOST_DEVICE;
        *(is_on_host ? &trace->runs_on_cpu : &trace->uses_allocator) |= facts->flags & MT_CONTEXT_ALLOCATOR;
        trace->has_host_blocks |= is_on_host;
    }
    trace->runs_on_cpu &= !trace->uses_allocator;
    trace->began_on_host = mt_property(trace->reader, "began_on_host") != NULL;
    trace->has_gpu = !trace->began_on_host || mt_property(trace->reader, "reached_gpu");
    free(python);
    free(native);
    return MT_READ_OK;
}

void mt_view_host(mt_trace *trace) {
    trace->is_host_view = true;
    trace->uses_allocator |= trace->runs_on_cpu;
}

void mt_trace_close(mt_trace *trace) {
    mt_reader_close(trace->reader);
    free(trace->contexts);
}
