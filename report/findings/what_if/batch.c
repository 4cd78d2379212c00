#include "report/findings/plans/plans.h"

/* If less than this share of the peak depends on the batch, the batch is the wrong thing to change. */
#define LEAST_SHARE_OF_BATCH 0.15

static mt_what_if with_batch_times(const mt_peak_window *window, double factor) {
    mt_what_if what_if = mt_begin_what_if(window);
    MT_EACH_ALLOCATION(allocation, window)
        if (allocation->follows_batch)
            mt_try_size(&what_if, allocation, (int64_t)((double)allocation->bytes * factor));
    return what_if;
}

mt_peak mt_fixed_cost(const mt_peak_window *window) {
    mt_what_if what_if = with_batch_times(window, 0);
    return mt_peak_of(&what_if);
}

/* Whether a request has failed already whose first dimension was that batch, or a smaller one. */
static bool has_failed_with(const mt_gpu *gpu, uint64_t size) {
    const mt_oom *last = gpu->ooms.count ? MT_LAST(gpu->ooms) : NULL;
    MT_EACH(oom, gpu->ooms)
        if (oom->tensor.dimensions > 1 && oom->tensor.size[0] == size && last->tensor.size[0] % size == 0 &&
            last->tensor.size[0] <= 2 * size && (oom != last || gpu->ooms.count > 1))
            return true;
    return false;
}

int64_t mt_micro_batches(const mt_peak_window *window) {
    const mt_timeline *timeline = window->timeline;
    return timeline->steps ? mt_higher((int64_t)(timeline->backwards.count / timeline->steps), 1) : 1;
}

void mt_try_accumulating(mt_what_if *what_if) {
    MT_EACH_ALLOCATION(allocation, what_if->window)
        if (allocation->role == MT_GRADIENTS && allocation->birth->phase == MT_PHASE_BACKWARD &&
            allocation->birth[-1].phase == MT_PHASE_FORWARD && mt_micro_batches(what_if->window) == 1)
            mt_try_adding(what_if, allocation->birth[-1].start, allocation->born + 1, allocation->bytes);
}

mt_advice mt_advise_smaller_batch(const mt_peak_window *window, const mt_gpu *gpu) {
    const mt_tensor_kind *batch = &gpu->ran.batch;
    uint64_t size = batch->dimensions > 1 ? batch->size[0] : 0, half = size / 2;
    double fixed = (double)mt_fixed_cost(window).bytes / (double)window->peak;
    bool is_futile = fixed > 1 - LEAST_SHARE_OF_BATCH;
    if ((size == 1 || (half && has_failed_with(gpu, half))) && !is_futile)
        return (mt_advice){0};
    if (size > 1 && !is_futile &&
        (mt_has_terms(window, "smaller_batch", false) || window->evaluation_batch > (int64_t)size))
        return mt_advise_micro_batches(window, gpu);
    mt_what_if what_if = with_batch_times(window, size == 1 ? 1 : size ? (double)half / (double)size : 0.5);
    const char *action =
        size ? mt_format("Cut the batch from %" PRIu64 " to %" PRIu64, size, half) : "Halve the batch";
    mt_advice advice = mt_advice_from(&what_if, "smaller_batch", action);
    if (is_futile) {
        advice.text = mt_format("A smaller batch will not help: %d%% of the peak does not depend on it.",
                                (int)(100 * fixed + 0.5));
        advice.is_futile = true;
    }
    return advice;
}
