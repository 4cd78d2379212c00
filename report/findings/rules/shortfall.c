/* To learn a job's whole need, `fit` lets it take more than the virtual card has. */
#include "report/findings/rules.h"

static void find_shortfall(const mt_peak_window *window, mt_gpu *gpu) {
    int64_t beside = gpu->moment.context + gpu->moment.libraries, needs = gpu->max_allocated + beside;
    if (!gpu->is_virtual || gpu->capacity <= 0 || gpu->ooms.count > 0)
        return;
    if (needs - gpu->moment.managed <= gpu->capacity &&
        !(gpu->status.ran_out && gpu->max_reserved + beside > gpu->capacity))
        return;
    const char *text =
        needs > gpu->capacity
            ? mt_format(
                  "It does not fit: it needs %s with the CUDA context, which is %s more than the card's %s.",
                  mt_size_words(needs), mt_size_words(needs - gpu->capacity), mt_size_words(gpu->capacity))
            : mt_format(
                  "It does not fit the card's %s, though it needs only %s: the allocator's cache takes the "
                  "rest.",
                  mt_size_words(gpu->capacity), mt_size_words(needs));
    if (gpu->status.ran_out)
        text = mt_format("%s %s This run was let go on, to show the whole need.", text, gpu->status.ran_out);
    mt_add_finding(window, gpu, &mt_shortfall_rule, mt_higher(needs - gpu->capacity, 0), NULL, text);
}

const mt_rule mt_shortfall_rule = {{"shortfall", MT_FATAL, .is_alarm = true}, .on_gpu = find_shortfall};
