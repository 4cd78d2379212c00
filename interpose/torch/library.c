#include "interpose/torch/library.h"

#include "base/releases.h"
#include "base/text.h"
#include "interpose/core/loader.h"
#include "interpose/core/message.h"
#include "interpose/core/rank.h"
#include "interpose/core/recorder.h"
#include "interpose/torch/known_functions.h"
#include "interpose/torch/ranges.h"
#include "interpose/torch/release.h"
#include "interpose/torch/safe_points.h"
#include "interpose/torch/tensor_facts.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define GRAD_MODE_IS_ENABLED "_ZN3c108GradMode10is_enabledEv"

static mt_torch_release release = {"(unknown release)", ""};
static bool has_version, follows_ranges;
static _Atomic bool is_connected, is_described, is_on_gpu;
static bool (*_Atomic grad_mode_is_enabled)(void);
static int (*_Atomic current_graph_task_id)(void);

/* Whether the release's range callbacks have the layout in ranges.c. No mangled name shows that layout. */
static bool is_known_release(void) {
    long minor = mt_minor_release(release.version, 2);
    return minor >= 0 && minor <= MT_NEWEST_PYTORCH;
}

static void connect_ranges_once(void) {
    const char *trust = getenv(MT_TRUST_VARIABLE);
    has_version = mt_find_torch_release(&release);
    follows_ranges = is_known_release() || (trust && strcmp(trust, "1") == 0);
    if (follows_ranges)
        mt_follow_ranges();
}

void mt_connect_torch_ranges(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, connect_ranges_once);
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
    if (has_version) {
        mt_set_property("torch", release.version);
        mt_set_property("torch_folder", release.folder); /* The helper does not run in a worker. */
    }
    if (!mt_is_worker())
        mt_record_known_functions();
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
    mt_record_known_functions();
    mt_on_first_gpu_allocation();
}

bool mt_is_torch_connected(void) {
    return is_connected;
}

bool mt_is_torch_on_gpu(void) {
    return is_on_gpu;
}

void mt_abandon_torch(void) {
    is_described = false;
}

bool mt_is_torch_loaded(void) {
    return mt_loaded_symbol(MT_LIBC10_CUDA, GRAD_MODE_IS_ENABLED) != NULL;
}

bool mt_torch_grad_enabled(void) {
    return grad_mode_is_enabled && grad_mode_is_enabled();
}

bool mt_torch_runs_backward_task(void) {
    return current_graph_task_id && current_graph_task_id() != -1;
}

bool mt_is_torch_file(const char *path, const char *file) {
    size_t length = strlen(path), tail = strlen("torch") + strlen(file);
    return length >= tail && mt_starts_with(path + length - tail, "torch") && mt_ends_with(path, file);
}
