#include "report/query/symbols/frames.h"

#include <ctype.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool contains_any(const char *text, const char *const *parts) {
    for (; *parts; parts++)
        if (strstr(text, *parts))
            return true;
    return false;
}

static bool is_any(const char *text, const char *const *words) {
    for (; *words; words++)
        if (strcmp(text, *words) == 0)
            return true;
    return false;
}

bool mt_is_installed(const char *file) {
    return contains_any(file, WORDS("/site-packages/", "/dist-packages/"));
}

static bool is_standard_library(const char *file) {
    return !mt_is_installed(file) && contains_any(file, WORDS("/lib/python3", "/lib64/python3", "<frozen "));
}

bool mt_is_torch_or_standard(const char *file, const char *torch_folder) {
    return contains_any(file,
                        WORDS("-packages/torch/", "<eval_with_key>", "/torchinductor_", "/memtrace-vgpu/")) ||
           (torch_folder && mt_starts_with(file, torch_folder) && file[strlen(torch_folder)] == '/') ||
           is_standard_library(file);
}

bool mt_is_cuda_itself(const char *library) {
    return contains_any(library, WORDS("/libcuda.so", "/libcudart", "/libcupti", "/libmemtrace-vgpu"));
}

bool mt_is_interpreter(const char *library) {
    return mt_starts_with(basename(library), "python") || mt_starts_with(basename(library), "libpython");
}

bool mt_is_system_library(const char *library) {
    return contains_any(library, WORDS("/libc.so", "/libstdc++", "/libpython", "/libffi"));
}

bool mt_is_system_code(const mt_frame *frame) {
    const char *lineless = frame->line || !frame->function ? "" : frame->function;
    return contains_any(frame->file, WORDS("/usr/include/", "/include/cuda_runtime", "/include/thrust/",
                                           "/include/cccl/")) ||
           strstr(lineless, "cudart") ||
           (mt_starts_with(lineless, "cuda") && isupper((unsigned char)lineless[4]));
}

/* Torch's layers, functions and optimizers say what a tensor is for; the rest of it does not. */
static bool is_telling_part_of_torch(const char *file) {
    return contains_any(file, WORDS("/torch/nn/modules/", "/torch/nn/functional.py", "/torch/nn/utils/",
                                    "/torch/optim/")) &&
           !is_any(basename(file), WORDS("module.py", "container.py", "optimizer.py", "lr_scheduler.py"));
}

bool mt_is_python_plumbing(const mt_frame *frame, const char *torch_folder) {
    if (mt_is_torch_or_standard(frame->file, torch_folder))
        return !is_telling_part_of_torch(frame->file);
    return mt_is_installed(frame->file) &&
           is_any(frame->function, WORDS("__call__", "<listcomp>", "decorator", "inner", "new_forward",
                                         "wrapped", "wrapped_fn", "wrapped_func", "wrapper"));
}

bool mt_is_native_plumbing(const mt_frame *frame, const char *library) {
    if (mt_is_system_library(library) || mt_is_cuda_itself(library) || mt_is_interpreter(library) ||
        mt_is_system_code(frame))
        return true;
    const char *function = frame->function ? frame->function : "";
    if (!contains_any(basename(library), WORDS("libtorch", "libc10")))
        return strcmp(function, "_start") == 0;
    /* Where torch's symbols are not at hand, its offsets are all that there is. */
    bool is_operator = mt_starts_with(function, "at::_ops::") && mt_ends_with(function, "::call");
    return !is_operator && !mt_starts_with(function, "+0x") && !mt_starts_with(function, "at::cuda::") &&
           !mt_starts_with(function, "c10d::");
}
