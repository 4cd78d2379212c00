#include "interpose/torch/ranges.h"

#include "base/rank_list.h"
#include "base/text.h"
#include "interpose/core/abi.h"
#include "interpose/core/life_cycle.h"
#include "interpose/core/loader.h"
#include "interpose/core/ranges.h"
#include "interpose/core/recorder.h"
#include "interpose/torch/callback_lock.h"
#include "interpose/torch/library.h"
#include "interpose/torch/safe_points.h"

#include <errno.h>

#define CONSTRUCT_RANGE "_ZN2at14RecordFunctionC1ENS_11RecordScopeE"

/* at::RecordScope. Only user ranges are asked for: a callback on operators or on autograd nodes would run
 * thousands of times a step, and the native stack already names both. */
enum { USER_SCOPE = 7, SCOPES = 10 };

/* at::RecordFunctionCallback, passed by value. */
typedef struct {
    MT_CXX_RESULT (*begin)(MT_CXX_RESULT observer, const void *range);
    void (*end)(const void *range, void *observer);
    double sampling_probability;
    bool scopes[SCOPES];
    bool needs_inputs, needs_outputs, needs_ids;
    bool room_to_grow[64]; /* A release that adds flags reads them as off. */
} range_callback;

static const char *(*name_of)(const void *range);

/* Whether the range is an optimizer's step. */
static bool record_range(mt_record_type type, const void *range) {
    const char *name = name_of(range);
    if (!name)
        return false;
    mt_record_range(type, name, mt_thread_number(), 0);
    return mt_starts_with(name, MT_RANGE_OPTIMIZER_PREFIX);
}

static MT_CXX_RESULT on_begin(MT_CXX_RESULT observer, const void *range) {
    if (record_range(MT_RANGE_BEGIN, range))
        mt_at_safe_point(MT_BEFORE_OPTIMIZER);
    *(void **)observer = NULL; /* An empty unique_ptr. */
    return observer;
}

static void on_end(const void *range, void *observer) {
    (void)observer;
    if (record_range(MT_RANGE_END, range))
        mt_at_safe_point(MT_AFTER_OPTIMIZER);
}

void mt_follow_ranges(void) {
    uint64_t (*add_callback)(range_callback) =
        mt_loaded_symbol(MT_LIBTORCH_CPU, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE");
    name_of = mt_loaded_symbol(MT_LIBTORCH_CPU, "_ZNK2at14RecordFunction4nameEv");
    if (!add_callback || !name_of)
        return;
    mt_watch_for_callback_lock((const void *)add_callback);
    add_callback((range_callback){on_begin, on_end, 1.0, .scopes[USER_SCOPE] = true});
    mt_stop_watching_for_callback_lock();
}

/* Subscribes at the first range, since a range gets only the callbacks that exist when it is made, and the
 * first may contain the first allocation. */
void hook_range(void *range, uint8_t scope) MT_EXPORT_AS(CONSTRUCT_RANGE);
void hook_range(void *range, uint8_t scope) {
    __typeof__(hook_range) *real = MT_SOLE_ORIGINAL(CONSTRUCT_RANGE);
    if (scope == USER_SCOPE && !mt_is_asleep && !mt_are_all_dormant()) {
        int saved_errno = errno;
        mt_connect_torch_ranges();
        errno = saved_errno;
    }
    real(range, scope);
}
