#include "interpose/sources/torch/library.h"

#include "base/releases.h"
#include "base/text.h"
#include "interpose/runtime/loader.h"
#include "interpose/runtime/message.h"
#include "interpose/runtime/process.h"
#include "interpose/runtime/quick_path.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/pluggable.h"
#include "interpose/sources/torch/private_pools.h"
#include "interpose/sources/torch/ranges.h"
#include "interpose/sources/torch/safe_points.h"
#include "interpose/sources/torch/tensor_facts.h"
#include "interpose/stack/native.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GRAD_MODE_IS_ENABLED "_ZN3c108GradMode10is_enabledEv"

static struct { char version[64], folder[PATH_MAX]; } release = {"(unknown release)", ""};
static bool has_version, follows_ranges;
MT_QUICK_DATA static _Atomic bool is_connected, is_described, is_on_gpu;
MT_QUICK_DATA static bool (*_Atomic grad_mode_is_enabled)(void);
static int (*_Atomic current_graph_task_id)(void);

/* How the paths of a package's libraries go on after its folder, best first. Only PyPI's wheels keep
 * libc10.so there: conda-forge and Debian have it in a lib folder of their own. But Python loads torch._C
 * from the package in every layout, and by the same path as its frames have, whatever links that goes
 * through. The others serve while torch is still being imported, and where a build keeps torch._C apart from
 * version.py. */
static const char *const members[] = {"/_C.", "/lib/libtorch_global_deps.so", "/lib/libtorch_python.so",
                                      "/lib/libc10.so"};

static bool read_version(const char *folder, char version[64]) {
    char path[PATH_MAX + sizeof "/version.py"], line[256];
    snprintf(path, sizeof path, "%s/version.py", folder);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool is_found = false;
    while (!is_found && fgets(line, sizeof line, file))
        is_found = sscanf(line, "__version__%*[^'\"]%*1['\"]%63[-+.0-9A-Za-z]", version) == 1;
    fclose(file);
    return is_found;
}

/* Cuts the path down to the package's folder, if it is that member's. Other packages have a _C too. */
static bool cut_to_package(char *path, const char *member) {
    char *last = NULL;
    for (char *at = path; (at = strstr(at, member)); at++)
        last = at;
    if (!last || strchr(last + strlen(member), '/'))
        return false;
    *last = '\0';
    return member != members[0] || strcmp(basename(path), "torch") == 0;
}

/* From the version.py of its package, which needs neither Python nor the GIL. */
static bool find_release(void) {
    char path[PATH_MAX];
    for (size_t i = 0; i < sizeof members / sizeof *members; i++) {
        for (int index = 0; mt_nth_object_name(index, path); index++) {
            if (cut_to_package(path, members[i]) && read_version(path, release.version)) {
                snprintf(release.folder, sizeof release.folder, "%s", path);
                return true;
            }
        }
    }
    return false;
}

/* Whether the release's range callbacks have the layout in ranges.c. No mangled name shows that layout. */
static bool is_known_release(void) {
    long minor = mt_minor_release(release.version, 2);
    return minor >= 0 && minor <= MT_NEWEST_PYTORCH;
}

static void connect_ranges_once(void) {
    const char *trust = getenv(MT_TRUST_VARIABLE);
    has_version = find_release();
    follows_ranges = is_known_release() || (trust && strcmp(trust, "1") == 0);
    if (follows_ranges)
        mt_follow_ranges();
}

void mt_connect_torch_ranges(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, connect_ranges_once);
}

/* Each release has some of these. They are never called, so their signatures do not matter. */
static const struct {
    const char *library, *symbol;
} known_functions[] = {
    {MT_LIBTORCH_CUDA, "_ZN2at4cuda24getCurrentCUDABlasHandleEv"},
    {MT_LIBTORCH_CUDA, "_ZN2at4cuda24getCurrentCUDABlasHandleEb"},
    {MT_LIBTORCH_CUDA, "_ZN2at4cuda37getCurrentCUDABlasHandleWithWorkspaceEv"},
    {MT_LIBTORCH_CUDA, "_ZN2at4cuda22getCUDABlasLtWorkspaceEv"},
    {MT_LIBTORCH_CUDA, "_ZN2at4cuda22getCUDABlasLtWorkspaceEm"},
    {MT_LIBTORCH_CUDA, "_ZN2at4cuda25allocateCUDABlasWorkspaceEm"},
    {MT_LIBTORCH_CUDA, "_ZN2at4cuda9CUDAGraph13capture_beginESt4pairIyyE21cudaStreamCaptureMode"},
    {MT_LIBTORCH_CPU, "_ZN2at4_ops3cat4callERKN3c108IListRefINS_6TensorEEEl"},
    {MT_LIBTORCH_CUDA, MT_PLUGGABLE_MALLOC},
    {MT_LIBTORCH_CUDA, "_ZN2at6native17cudnn_convolutionERKNS_6TensorES3_N3c108ArrayRefIlEES6_S6_lbbb"},
    {MT_LIBTORCH_CUDA,
     "_ZN2at6native21cudnn_convolution_outERKNS_6TensorES3_N3c108ArrayRefIlEES6_S6_lbbbRS1_"},
    {MT_LIBTORCH_CUDA,
     "_ZN2at6native27cudnn_convolution_transposeERKNS_6TensorES3_N3c108ArrayRefIlEES6_S6_S6_lbbb"},
    {MT_LIBTORCH_CUDA,
     "_ZN2at6native22cudnn_convolution_reluERKNS_6TensorES3_RKSt8optionalIS1_EN3c108ArrayRefIlEESA_SA_l"},
    {MT_LIBTORCH_CUDA, "_ZN2at6native26cudnn_convolution_add_reluERKNS_6TensorES3_S3_"
                       "RKSt8optionalIN3c106ScalarEERKS4_IS1_ENS5_8ArrayRefIlEESE_SE_l"},
    {MT_LIBTORCH_CPU, "_ZN2at6native20convolution_backwardERKNS_6TensorES3_S3_N3c1016OptionalArrayRefIlEENS4_"
                      "8ArrayRefIlEES8_S8_bS8_lSt5arrayIbLm3EE"},
    {MT_LIBTORCH_CUDA, "_ZN2at6native40_scaled_dot_product_cudnn_attention_cudaERKNS_6TensorES3_S3_"
                       "RKSt8optionalIS1_EbdbbS4_IdE"},
    {MT_LIBTORCH_CUDA,
     "_ZN2at6native24_cudnn_attention_forwardERKNS_6TensorES3_S3_RKSt8optionalIS1_ES7_S7_llbdbbS4_IdE"},
    {MT_LIBTORCH_CUDA,
     "_ZN2at6native24_cudnn_attention_forwardERKNS_6TensorES3_S3_RKSt8optionalIS1_ES7_S7_llbdbbS4_IdES7_S7_"},
    {MT_LIBTORCH_CUDA, "_ZN2at6native25_cudnn_attention_backwardERKNS_6TensorES3_S3_S3_S3_S3_S3_S3_S3_S3_S3_"
                       "lldbSt8optionalIdE"},
#define COMMUNICATES_NATIVELY(library, symbol) {library, symbol},
#include "base/frameworks/all.def"
};

/* Records where the functions lie whose allocations have a role of their own, so that a report gives the
 * same roles on a machine without these libraries. */
static void record_known_functions(void) {
    for (size_t i = 0; i < sizeof known_functions / sizeof *known_functions; i++) {
        const void *function = mt_loaded_symbol(known_functions[i].library, known_functions[i].symbol);
        if (function)
            mt_record_function(function, known_functions[i].symbol);
    }
}

static void connect_once(void) {
    grad_mode_is_enabled = mt_loaded_symbol(MT_LIBC10, GRAD_MODE_IS_ENABLED);
    current_graph_task_id =
        mt_loaded_symbol(MT_LIBTORCH_CPU, "_ZN5torch8autograd25get_current_graph_task_idEv");
    mt_connect_torch_ranges();
    mt_connect_tensor_facts(mt_minor_release(release.version, 2));
    if (!follows_ranges)
        mt_say("PyTorch %s is untested, so optimizer steps and ranges are left out, and steps are counted by "
               "backward passes. Set " MT_TRUST_VARIABLE "=1 to try them anyway.",
               release.version);
    is_connected = true;
}

void mt_connect_torch_on_host(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, connect_once);
    if (is_described || atomic_exchange(&is_described, true))
        return;
    mt_set_property(MT_ALLOCATOR_OF, MT_OF_PYTORCH);
    if (has_version) {
        mt_set_property("torch", release.version);
        mt_set_property("torch_folder", release.folder); /* The helper does not run in a worker. */
    }
    if (!mt_is_worker())
        record_known_functions();
    mt_on_first_allocation();
}

void mt_connect_torch_on_gpu(void) {
    if (is_on_gpu)
        return;
    mt_connect_torch_on_host();
    if (atomic_exchange(&is_on_gpu, true))
        return;
    const char *settings = getenv("PYTORCH_CUDA_ALLOC_CONF");
    settings = settings ? settings : getenv("PYTORCH_ALLOC_CONF");
    if (settings && *settings)
        mt_set_property("allocator_settings", settings);
    record_known_functions();
    mt_follow_private_pools();
    mt_on_first_gpu_allocation();
}

bool mt_is_torch_connected(void) {
    return is_connected;
}

MT_QUICK bool mt_is_torch_on_gpu(void) {
    return is_on_gpu;
}

static void reset_in_child(void) {
    is_described = false;
}
MT_LISTEN(forked, reset_in_child);

bool mt_is_torch_loaded(void) {
    return mt_loaded_symbol(MT_LIBC10_CUDA, GRAD_MODE_IS_ENABLED) != NULL;
}

static void connect_for_attach(bool uses_gpu) {
    if (mt_is_torch_loaded())
        (uses_gpu ? mt_connect_torch_on_gpu : mt_connect_torch_on_host)();
}
MT_LISTEN(attach_connects, connect_for_attach);

MT_QUICK bool mt_torch_grad_enabled(void) {
    return grad_mode_is_enabled && grad_mode_is_enabled();
}

bool mt_torch_runs_backward_task(void) {
    return current_graph_task_id && current_graph_task_id() != -1;
}

bool mt_is_torch_file(const char *path, const char *file) {
    size_t length = strlen(path), tail = strlen("torch") + strlen(file);
    return length >= tail && mt_starts_with(path + length - tail, "torch") && mt_ends_with(path, file);
}
