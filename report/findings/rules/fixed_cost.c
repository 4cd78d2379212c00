/* Most of the peak does not depend on the batch. */
#include "report/findings/plans/plans.h"
#include "report/findings/rules.h"

#define LEAST_SHARE (2.0 / 3)

static bool is_fixed(const mt_allocation *allocation) {
    return !allocation->follows_batch;
}

static const char *parts_words(const mt_peak_window *window, const mt_gpu *gpu, mt_peak fixed) {
    int64_t roles[MT_ROLES] = {0};
    MT_EACH_ALLOCATION(allocation, window)
        roles[allocation->role] +=
            mt_is_live_at(allocation, fixed.position) && is_fixed(allocation) ? allocation->bytes : 0;
    int64_t added = roles[MT_MASTER_WEIGHTS] + roles[MT_GRADIENTS] + roles[MT_OPTIMIZER_STATE];
    int64_t training = added + roles[MT_WEIGHTS_TRAINABLE];
    if (gpu->trainable_parameters > 0 && added > 0 && training >= fixed.bytes / 2)
        return mt_format(
            "Weights, gradients and optimizer take %.1f bytes for each of %s trainable parameters%s.",
            (double)training / (double)gpu->trainable_parameters, mt_count_words(gpu->trainable_parameters),
            window->died_of_oom && roles[MT_OPTIMIZER_STATE] == 0 ? ", before any optimizer state" : "");
    mt_role order[MT_ROLES];
    mt_rank_roles(roles, order);
    return mt_format("The largest part is %s of %s.", mt_size_words(roles[order[0]]),
                     mt_role_words(order[0]));
}

static bool is_explained(const mt_allocation *allocation) {
    return allocation->is_explained && !allocation->follows_batch;
}

static bool is_of_model(const mt_allocation *allocation) {
    return !allocation->follows_batch &&
           (allocation->is_weight_cast || mt_is_optimizer_scratch(allocation) ||
            (allocation->role != MT_TEMPORARIES && allocation->role != MT_OTHER));
}

static bool leaks(const mt_gpu *gpu) {
    MT_EACH(finding, gpu->findings)
        if (finding->kind == &mt_growth_rule.kind)
            return true;
    return false;
}

static void find_fixed_cost(const mt_peak_window *window, mt_gpu *gpu) {
    mt_peak fixed = mt_fixed_cost(window);
    bool runs_model = window->weights.count > 0 && (window->has_calls || window->has_backward);
    /* What is mostly waste is no cost of the model's, and a second GPU would not cure it. */
    if (!runs_model || !mt_matters(window, gpu, fixed.bytes, LEAST_SHARE) ||
        mt_portion_of_peak(window, is_explained).bytes > fixed.bytes / 2 ||
        (gpu->findings.count > 0 && mt_portion_of_peak(window, is_of_model).bytes < fixed.bytes / 3))
        return;
    const char *text = mt_format("%s does not depend on the batch. %s", mt_share_of_peak(window, fixed.bytes),
                                 parts_words(window, gpu, fixed));
    mt_finding *finding = mt_add_finding(window, gpu, &mt_fixed_cost_rule, fixed.bytes,
                                         mt_portion_of_peak(window, is_fixed).example, text);
    mt_offer(window, finding, mt_advise_8_bit_optimizer(window, gpu));
    if (!window->trains)
        mt_offer(window, finding, mt_advise_narrower_model(window, gpu));
    else if (!leaks(gpu))
        mt_offer(window, finding, mt_advise_sharding(window, gpu));
    mt_offer(window, finding, mt_advise_smaller_batch(window, gpu));
    if (gpu->world_size <= 1 && !mt_is_cpu(gpu) && window->has_backward)
        mt_offer(window, finding,
                 mt_futile_advice("more_gpus",
                                  "A second GPU under DDP will not help: each holds the whole model."));
    MT_OFFER_CHANGES(window, gpu, finding, MT_OFFLOAD_OPTIMIZER, MT_4_BIT_WEIGHTS, MT_8_BIT_WEIGHTS, MT_LORA);
}

const mt_rule mt_fixed_cost_rule = {{"fixed_cost", MT_STEADY, .is_alarm = false}, .on_gpu = find_fixed_cost};
