#include "report/findings/rules.h"

#include <inttypes.h>

#define LEAST_SHARE 0.4

static bool is_replicated(const mt_allocation *allocation) {
    mt_role role = allocation->role;
    return mt_is_weights(role) || role == MT_MASTER_WEIGHTS || role == MT_GRADIENTS ||
           role == MT_OPTIMIZER_STATE || role == MT_COMMUNICATION;
}

static bool is_weight(const mt_allocation *allocation) {
    return mt_is_weights(allocation->role);
}

void mt_find_replication(const mt_peak_window *window, mt_gpu *gpu) {
    const mt_configuration *ran = &gpu->ran;
    /* FSDP shows that it shards only by gathering. Megatron's ranks may each hold a slice, and gather
     * nothing. */
    bool is_data_parallel = strcmp(ran->frameworks, "DDP") == 0 ||
                            (strcmp(ran->frameworks, "FSDP 1") == 0 && window->has_backward);
    int64_t bytes = mt_portion_of_peak(window, is_replicated).bytes;
    if (gpu->world_size <= 1 || ran->sharded || !is_data_parallel ||
        !mt_matters(window, gpu, bytes, LEAST_SHARE))
        return;
    const char *text = mt_format("Under %s, each of the %" PRId64
                                 " ranks holds the whole model, with its gradients and optimizer state: %s.",
                                 strcmp(ran->frameworks, "DDP") == 0 ? "DDP" : "FSDP that shards nothing",
                                 gpu->world_size, mt_share_of_peak(window, bytes));
    mt_finding *finding =
        mt_add_finding(window, gpu, "replicated", bytes, mt_portion_of_peak(window, is_weight).example, text);
    mt_offer(window, finding, mt_advise_sharding(window, gpu));
    mt_offer(window, finding, mt_advise_bucket_view(window, gpu));
    mt_offer(window, finding,
             mt_futile_advice("more_gpus", "More GPUs will not help: each would hold as much."));
}
