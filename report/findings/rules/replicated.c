/* Each rank holds the whole model, with its gradients and optimizer state. */
#include "report/findings/rules.h"

#include <inttypes.h>

#define LEAST_SHARE 0.4

static bool is_replicated(const mt_allocation *allocation) {
    mt_role role = allocation->role;
    return mt_role_has(role, MT_IS_MODEL_STATE | MT_FOLLOWS_TRAINABLE);
}

static bool is_weight(const mt_allocation *allocation) {
    return mt_is_weights(allocation->role);
}

static void find_replication(const mt_peak_window *window, mt_gpu *gpu) {
    const mt_configuration *ran = &gpu->ran;
    mt_framework_row framework = mt_sole_framework(ran->frameworks);
    bool is_data_parallel = framework.unsharded_name && (!framework.shards_lazily || window->has_backward);
    int64_t bytes = mt_portion_of_peak(window, is_replicated).bytes;
    if (gpu->world_size <= 1 || ran->sharded || !is_data_parallel ||
        !mt_matters(window, gpu, bytes, LEAST_SHARE))
        return;
    const char *text = mt_format("Under %s, each of the %" PRId64
                                 " ranks holds the whole model, with its gradients and optimizer state: %s.",
                                 framework.unsharded_name, gpu->world_size, mt_share_of_peak(window, bytes));
    mt_finding *finding = mt_add_finding(window, gpu, &mt_replicated_rule, bytes,
                                         mt_portion_of_peak(window, is_weight).example, text);
    mt_offer(window, finding, mt_advise_sharding(window, gpu));
    mt_offer(window, finding, mt_advise_bucket_view(window, gpu));
    mt_offer(window, finding,
             mt_futile_advice("more_gpus", "More GPUs will not help: each would hold as much."));
}

const mt_rule mt_replicated_rule = {{"replicated", MT_STEADY, .part_of = &mt_fixed_cost_rule.kind},
                                    .on_gpu = find_replication};
