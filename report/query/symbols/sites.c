#include "report/query/symbols/sites.h"

#include "report/query/symbols/frames.h"
#include "report/query/symbols/symbols.h"

mt_frame mt_frame_of(const mt_reader *reader, uint64_t file, uint64_t function, uint64_t line) {
    const char *path = mt_string(reader, file);
    const char *cell = strstr(path, "ipykernel_") || strstr(path, "ipython-input-")
                           ? mt_property(reader, mt_format(MT_CELL_PREFIX "%s", path))
                           : NULL;
    return (mt_frame){cell ? mt_format(MT_CELL_FILE "%s]", cell) : mt_intern(path),
                      mt_intern(mt_string(reader, function)), line};
}

static void append_python(const mt_reader *reader, uint64_t id, mt_frames *out) {
    while (id) {
        const mt_python_frame *frame = mt_definition(reader, MT_PYTHON_FRAME, id);
        *MT_APPEND(*out) = mt_frame_of(reader, frame->file, frame->function, frame->line);
        id = frame->caller;
    }
}

mt_frames mt_python_stack_of(const mt_reader *reader, const mt_context *context) {
    mt_frames frames = {0};
    append_python(reader, context->python, &frames);
    append_python(reader, context->backward_caller, &frames);
    return frames;
}

mt_context mt_without_virtual_kernel(const mt_reader *reader, const mt_context *context) {
    const char *torch_folder = mt_property(reader, "torch_folder");
    mt_context outer = *context;
    for (uint64_t id = context->python; id;) {
        const mt_python_frame *frame = mt_definition(reader, MT_PYTHON_FRAME, id);
        const char *file = mt_string(reader, frame->file);
        if (!mt_is_torch_or_standard(file, torch_folder))
            break;
        id = frame->caller;
        if (strstr(file, "memtrace_vgpu/dispatch.py"))
            outer.python = id;
    }
    return outer;
}

static const mt_native_frame *native_frame(const mt_reader *reader, uint64_t id) {
    return id ? mt_definition(reader, MT_NATIVE_FRAME, id) : NULL;
}

#define EACH_NATIVE_FRAME(frame, reader, context)                                                            \
    for (const mt_native_frame *(frame) = native_frame(reader, (context)->native); (frame);                  \
         (frame) = native_frame(reader, (frame)->caller))

mt_stacks mt_stacks_of(const mt_reader *reader, const mt_context *context, bool is_wanted) {
    if (!is_wanted)
        return (mt_stacks){0};
    const mt_context outer = mt_without_virtual_kernel(reader, context);
    mt_stacks stacks = {.python = mt_python_stack_of(reader, &outer)};
    EACH_NATIVE_FRAME(frame, reader, context)
        mt_symbolise(reader, frame, &stacks.native);
    return stacks;
}

/* The frame that called CUDA; failing that, the innermost. */
static const mt_native_frame *asking_frame(const mt_reader *reader, const mt_context *context) {
    EACH_NATIVE_FRAME(frame, reader, context)
        if (!mt_is_cuda_itself(mt_library_of(reader, frame)))
            return frame;
    return native_frame(reader, context->native);
}

/* NULL for a library that is not well known. */
static const char *familiar_name(const char *library) {
    static const char *const names[][2] = {
        {"/libnccl", "NCCL"},     {"/libcublas", "cuBLAS"},         {"/libcudnn", "cuDNN"},
        {"/libcufft", "cuFFT"},   {"/libcusparse", "cuSPARSE"},     {"/libcusolver", "cuSOLVER"},
        {"/libcurand", "cuRAND"}, {"/libnvshmem", "NVSHMEM"},       {"/libnvinfer", "TensorRT"},
        {"/libtorch", "PyTorch"}, {"/libc10", "PyTorch"},           {"-packages/cupy", "CuPy"},
        {"-packages/jax", "JAX"}, {"/libtensorflow", "TensorFlow"}, {"/libbitsandbytes", "bitsandbytes"},
        {"/libggml", "ggml"},
    };
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *match = strstr(library, names[i][0]);
        if (match &&
            (*match != '/' || !strchr(match + 1, '/'))) /* A file, not a folder that is named alike. */
            return names[i][1];
    }
    return NULL;
}

const char *mt_library_that_asked(const mt_reader *reader, const mt_context *context) {
    const mt_native_frame *frame =
        context->flags & MT_CONTEXT_ALLOCATOR ? NULL : asking_frame(reader, context);
    if (!frame || !frame->library)
        return NULL;
    const char *library = mt_library_of(reader, frame), *name = familiar_name(library);
    return mt_intern(name ? name : basename(library));
}

/* The innermost native frame that is not plumbing or a system header's; failing that, the one that asked. */
static mt_frame native_caller(const mt_reader *reader, const mt_context *context) {
    mt_frames frames = {0};
    size_t chosen = 0;
    EACH_NATIVE_FRAME(frame, reader, context) {
        const char *library = mt_library_of(reader, frame);
        if (mt_is_system_library(library) || mt_is_cuda_itself(library) || familiar_name(library))
            continue;
        mt_symbolise(reader, frame, &frames);
        while (chosen < frames.count && mt_is_system_code(&frames.items[chosen]))
            chosen++;
        if (chosen < frames.count)
            break;
    }
    if (frames.count == 0 && context->native)
        mt_symbolise(reader, asking_frame(reader, context), &frames);
    mt_frame caller = frames.count ? frames.items[chosen < frames.count ? chosen : 0] : (mt_frame){0};
    free(frames.items);
    return caller;
}

static bool is_loader_file(const char *file) {
    return file && (strstr(file, "/torch/utils/data/") || strstr(file, "/torch/multiprocessing/"));
}

static mt_site site_in(const mt_reader *reader, const mt_frames *frames) {
    const char *torch_folder = mt_property(reader, "torch_folder");
    mt_site site = {0};
    for (size_t i = 0; i < frames->count && !site.user.file; i++) {
        const mt_frame *frame = &frames->items[i];
        if (mt_is_torch_or_standard(frame->file, torch_folder))
            continue;
        if (!site.at.file)
            site.at = *frame;
        if (!mt_is_installed(frame->file))
            site.user = *frame;
    }
    return site;
}

static bool passes_through(const mt_frames *frames, const char *text) {
    MT_EACH(frame, *frames)
        if (strstr(frame->file, text))
            return true;
    return false;
}

/* A library's pool of threads, such as the one with which from_pretrained loads, has none of the user's
 * frames. It works for the line that had last called that library when the thread first allocated. */
static mt_frame user_behind_pool(const mt_reader *reader, const mt_context *context, const char *file) {
    enum { MOST_LOOKED_AT = 256 };
    const char *inside = strstr(file, "-packages/") + strlen("-packages/");
    const char *package = mt_format("%.*s", (int)(inside - file + strcspn(inside, "/") + 1), file);
    uint64_t first = 1, count = mt_definition_count(reader, MT_CONTEXT);
    while (first < count &&
           ((const mt_context *)mt_definition(reader, MT_CONTEXT, first))->thread != context->thread)
        first++;
    mt_frame user = {0};
    for (uint64_t id = first; !user.file && id > 1 && id + MOST_LOOKED_AT > first;) {
        mt_frames frames = mt_python_stack_of(reader, mt_definition(reader, MT_CONTEXT, --id));
        user = passes_through(&frames, package) ? site_in(reader, &frames).user : user;
        free(frames.items);
    }
    return user;
}

const char *mt_name_of_older(const mt_reader *reader) {
    return mt_intern(mt_property(reader, MT_SNAPSHOT) ? MT_BEFORE_HISTORY : MT_BEFORE_ATTACH);
}

mt_site mt_site_of(const mt_reader *reader, const mt_context *context) {
    if (context->flags & MT_CONTEXT_BEFORE_ATTACH)
        return (mt_site){.at.function = mt_name_of_older(reader)};
    mt_frames frames = mt_python_stack_of(reader, context);
    mt_site site = site_in(reader, &frames);
    if (site.at.file && !site.user.file && passes_through(&frames, "/concurrent/futures/thread.py"))
        site.user = user_behind_pool(reader, context, site.at.file);
    /* A data loader's threads and workers may have no other frames, and only the interpreter below them. */
    for (size_t i = 0; i < frames.count && !site.at.file && context->device == MT_HOST_DEVICE; i++)
        if (is_loader_file(frames.items[i].file))
            site.at = frames.items[i];
    free(frames.items);
    if (!site.at.file && !mt_property(reader, MT_SNAPSHOT)) {
        site.at = native_caller(reader, context);
        if (site.at.line && !mt_is_installed(site.at.file) && !mt_starts_with(site.at.file, "/usr/"))
            site.user = site.at;
    }
    return site;
}

mt_site mt_calling_site_of(const mt_reader *reader, const mt_context *context) {
    mt_context caller = *context;
    for (uint64_t id = context->python; id;) {
        const mt_python_frame *frame = mt_definition(reader, MT_PYTHON_FRAME, id);
        id = frame->caller;
        if (strcmp(mt_string(reader, frame->function), "_wrapped_call_impl") == 0)
            caller.python = id;
    }
    return mt_site_of(reader, &caller);
}

mt_frame mt_caller_of_line(const mt_reader *reader, const mt_context *context, mt_frame line) {
    mt_frames frames = mt_python_stack_of(reader, context);
    size_t outside = frames.count;
    while (outside > 0 &&
           (frames.items[outside - 1].file != line.file || frames.items[outside - 1].line != line.line))
        outside--;
    mt_frame caller = outside
                          ? site_in(reader, &(mt_frames){frames.items + outside, frames.count - outside}).user
                          : (mt_frame){0};
    free(frames.items);
    return caller;
}

bool mt_is_of_virtual_gpu(const mt_reader *reader, const mt_context *context) {
    mt_frames frames = mt_python_stack_of(reader, context);
    bool found = passes_through(&frames, "memtrace_vgpu/evaluation.py") ||
                 passes_through(&frames, "memtrace_vgpu/densities.py") ||
                 passes_through(&frames, "memtrace_vgpu/fit/samples.py") ||
                 passes_through(&frames, "memtrace_vgpu/shadows.py");
    free(frames.items);
    return found;
}

const char *mt_node_of(const mt_reader *reader, const mt_context *context) {
    if (!(context->flags & MT_CONTEXT_IN_BACKWARD))
        return NULL;
    EACH_NATIVE_FRAME(frame, reader, context) {
        if (!mt_may_be_in_torch_cpu(reader, frame))
            continue;
        const char *function = mt_function_at(reader, frame);
        if (!function || !mt_starts_with(function, "torch::autograd::") || !mt_ends_with(function, "::apply"))
            continue;
        const char *end = function + strlen(function) - strlen("::apply"), *start = end;
        while (start > function && start[-1] != ':')
            start--;
        return mt_format("%.*s", (int)(end - start), start);
    }
    return NULL;
}

/* An operator's functions are at::_ops::NAME::call, or at::_ops::NAME_OVERLOAD::call. */
static bool is_of_operator(const char *function, const char *const *names) {
    if (!function || !mt_starts_with(function, "at::_ops::"))
        return false;
    const char *name = function + strlen("at::_ops::");
    for (; *names; names++)
        if (mt_starts_with(name, *names) && strspn(name + strlen(*names), ":_") > 0)
            return true;
    return false;
}

bool mt_has_operator(const mt_reader *reader, const mt_context *context, const char *const *names) {
    EACH_NATIVE_FRAME(frame, reader, context)
        if (mt_may_be_in_torch_cpu(reader, frame) && is_of_operator(mt_function_at(reader, frame), names))
            return true;
    return false;
}
