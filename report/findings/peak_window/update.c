#include "report/findings/peak_window/update.h"

enum { ADAMS_MOMENTS = 2 };

void mt_complete_update(mt_peak_window *window) {
    mt_allocation *failed = NULL;
    MT_EACH_ALLOCATION(allocation, window)
    failed = allocation->is_oom ? allocation : failed;
    if (!failed || failed->birth->phase != MT_PHASE_OPTIMIZER || !failed->width)
        return;
    bool is_state = mt_is_made_under(window, failed, "torch/optim/adam", "_init_group");
    if (!is_state && !mt_is_made_under(window, failed, "torch/optim/", "_multi_tensor_"))
        return;
    failed->role = is_state ? MT_OPTIMIZER_STATE : MT_TEMPORARIES;
    int64_t missing = (is_state ? ADAMS_MOMENTS : 1) * window->weights.trainable_bytes;
    MT_EACH_ALLOCATION(allocation, window) {
        bool is_alike = is_state ? allocation->role == MT_OPTIMIZER_STATE
                                 : allocation->context->facts->python == failed->context->facts->python;
        missing -= is_alike && mt_is_at_peak(window, allocation) ? allocation->bytes : 0;
    }
    failed->bytes += missing > 0 ? missing : 0;
    failed->elements = failed->bytes / failed->width;
}
