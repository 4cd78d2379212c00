#include "interpose/control/summary.h"

#include "base/words.h"
#include "interpose/runtime/devices.h"
#include "interpose/runtime/message.h"
#include "interpose/runtime/notices.h"
#include "interpose/runtime/peaks.h"
#include "trace/totals.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>

static const char *run_folder;
static _Atomic long own_rank;

void mt_note_run(const char *folder) {
    run_folder = folder;
}

void mt_forget_summary(void) {
    run_folder = NULL;
    mt_peaks[MT_LEVEL_TENSORS][MT_HOST_DEVICE] = 0;
}
MT_LISTEN(forked, mt_forget_summary);

void mt_note_rank(long rank) {
    own_rank = rank;
}

/* The GPU on which the allocator reserved most, if that is far above the tensors' peak. */
static void describe_reserved(unsigned peak_device, uint64_t peak, char *text, size_t size) {
    _Atomic uint64_t *reserved = mt_peaks[MT_LEVEL_RESERVED];
    unsigned most = peak_device;
    for (unsigned device = 0; device < MT_HOST_DEVICE; device++)
        most = reserved[device] > reserved[most] ? device : most;
    if (!mt_is_far_above((int64_t)reserved[most], (int64_t)peak))
        return;
    char where[32] = "";
    if (most != peak_device)
        snprintf(where, sizeof where, " on GPU %u", most);
    snprintf(text, size, " in tensors, but %s reserved%s with PyTorch's cache", mt_size(reserved[most]).text,
             where);
}

static bool has_tensors(void) {
    for (unsigned device = 0; device < MT_HOST_DEVICE; device++)
        if (mt_peaks[MT_LEVEL_TENSORS][device] > 0)
            return true;
    return false;
}

void mt_print_summary(void) {
    static _Atomic uint64_t printed = UINT64_MAX;
    _Atomic uint64_t *peak = mt_peaks[has_tensors() ? MT_LEVEL_TENSORS : MT_LEVEL_CUDA];
    unsigned fullest = 0;
    for (unsigned device = 1; device < MT_HOST_DEVICE; device++)
        if (peak[device] > peak[fullest])
            fullest = device;
    char where[32];
    snprintf(where, sizeof where, "%sGPU %u", mt_is_gpu_virtual() ? "virtual " : "", fullest);
    if (peak[fullest] == 0 && mt_peaks[MT_LEVEL_TENSORS][MT_HOST_DEVICE] > 0) {
        peak = mt_peaks[MT_LEVEL_TENSORS];
        fullest = MT_HOST_DEVICE;
        snprintf(where, sizeof where, "the CPU");
    }
    char reserved[128] = "";
    describe_reserved(fullest, peak[fullest], reserved, sizeof reserved);
    uint64_t news = peak[fullest] + (*reserved ? mt_peaks[MT_LEVEL_RESERVED][fullest] : 0);
    if (!run_folder || mt_is_quiet() || atomic_exchange(&printed, news) == news)
        return;
    char who[32] = "", quoted[PATH_MAX];
    if (own_rank >= 0)
        snprintf(who, sizeof who, "rank %ld: ", (long)own_rank);
    mt_say("%speak %s on %s%s. See what held it: memtrace report %s", who, mt_size(peak[fullest]).text, where,
           reserved, mt_shell_word(run_folder, quoted, sizeof quoted));
}
