/* Each change's name, its words and the evidence that it needs. */
#include "report/findings/plans/changes.h"

#include "report/findings/what_if/terms.h"

static const struct {
    const char *kind, *action;
    int disruption;
} changes[MT_CHANGES] = {
    [MT_PRECOMPUTE] = {"precompute", "Compute the reference model's log-probabilities beforehand", 3},
    [MT_REDUCE_LOGITS] = {"reduce_logits", "Give compute_metrics token ids in place of all the logits", 3},
    [MT_SMALLER_EVAL_BATCH] = {"smaller_eval_batch", "Evaluate one sample at a time", 2},
    [MT_VAE_SLICING] = {"vae_slicing", "Have the VAE work on one image at a time", 2},
    [MT_LORA] = {"lora", "Train LoRA adapters in place of all the weights", 40},
    [MT_4_BIT_WEIGHTS] = {"4_bit_weights", "Load the frozen weights in 4 bits", 22},
    [MT_8_BIT_WEIGHTS] = {"8_bit_weights", "Load the frozen weights in 8 bits", 24},
    [MT_MIXED_PRECISION] = {"mixed_precision", "Use mixed precision", 10},
    [MT_FUSED_LOSS] = {"fused_loss", "Use a fused loss, which never makes all the logits", 3},
    [MT_SHORTER_SEQUENCE] = {"shorter_sequence", NULL, 30},
    [MT_SMALLER_BATCH] = {"smaller_batch", NULL, 4},
    [MT_FUSED_OPTIMIZER] = {"fused_optimizer", NULL, 1},
    [MT_8_BIT_OPTIMIZER] = {"8_bit_optimizer", NULL, 12},
    [MT_OFFLOAD_OPTIMIZER] = {"offload_optimizer", "Keep the optimizer's state in RAM", 15},
    [MT_CHECKPOINTING] = {"checkpointing", NULL, 5},
    [MT_OFFLOAD_ACTIVATIONS] = {"offload_activations", "Keep saved activations in RAM", 14},
    [MT_SHARDING] = {"sharding", NULL, 60},
};

const char *mt_kind_of_change(mt_change change) {
    return changes[change].kind;
}

int mt_disruption_of(mt_change change) {
    return changes[change].disruption;
}

static bool has_trait(const mt_job *job, unsigned trait) {
    for (uint64_t id = 1; id < mt_context_count(job->window->query); id++)
        if (job->traits[id] & trait)
            return true;
    return false;
}

static bool can_quantize(const mt_job *job, const mt_recipe *recipe) {
    const mt_peak_window *window = job->window;
    bool is_frozen = !window->trains || recipe->values[MT_LORA] ||
                     window->weights.trainable_bytes < window->weights.bytes / 8;
    return is_frozen && !job->gpu->ran.sharded && !mt_has_run(window, "bitsandbytes/nn/") &&
           mt_has_run(window, "transformers/modeling_utils.py") && !mt_has_run(window, "diffusers/");
}

static bool uses_mixed_precision(const mt_job *job) {
    const char *dtype = job->gpu->ran.dtypes[MT_ACTIVATIONS];
    MT_EACH_ALLOCATION(allocation, job->window)
        if (allocation->is_weight_cast && allocation->width == 2 && allocation->role == MT_ACTIVATIONS)
            return true;
    return !dtype || strcmp(dtype, "float32") != 0;
}

bool mt_can_change(const mt_job *job, const mt_recipe *recipe, mt_change change) {
    const mt_peak_window *window = job->window;
    const mt_configuration *ran = &job->gpu->ran;
    const int64_t *made = recipe->values;
    bool has_terms = mt_has_terms(window, changes[change].kind, true), trains = window->has_backward;
    bool is_adam = ran->optimizer && (!strcmp(ran->optimizer, "Adam") || !strcmp(ran->optimizer, "AdamW"));
    switch (change) {
    case MT_PRECOMPUTE:
    case MT_REDUCE_LOGITS:
    case MT_SMALLER_EVAL_BATCH:
        return has_terms;
    case MT_VAE_SLICING:
        return has_trait(job, MT_IS_OF_VAE);
    case MT_LORA:
        return has_terms && trains && job->adapter_elements > 0 && !mt_has_run(window, "peft/") &&
               !mt_has_run(window, "diffusers/") &&
               window->weights.trainable_bytes > window->weights.bytes / 2;
    case MT_4_BIT_WEIGHTS:
        return has_terms && can_quantize(job, recipe);
    case MT_8_BIT_WEIGHTS:
        return has_terms && can_quantize(job, recipe) && !made[MT_4_BIT_WEIGHTS];
    case MT_MIXED_PRECISION:
        return trains && !uses_mixed_precision(job);
    case MT_FUSED_LOSS:
        return has_terms && trains && job->vocabulary && job->has_fused_loss &&
               mt_has_run(window, "transformers/loss/") && !mt_has_run(window, "trl/trainer/");
    case MT_SHORTER_SEQUENCE:
        return job->length > 0;
    case MT_SMALLER_BATCH:
        return job->batch > 1;
    case MT_FUSED_OPTIMIZER:
        return is_adam && ran->update && !made[MT_8_BIT_OPTIMIZER] && !made[MT_OFFLOAD_OPTIMIZER] &&
               !made[MT_LORA];
    case MT_8_BIT_OPTIMIZER:
        return mt_can_use_8_bit_optimizer(job->gpu) && !made[MT_LORA];
    case MT_OFFLOAD_OPTIMIZER:
        return (is_adam || ran->sharded) && !ran->offloaded[MT_OPTIMIZER_STATE] && !job->gpu->managed &&
               !made[MT_8_BIT_OPTIMIZER] && !made[MT_LORA];
    case MT_CHECKPOINTING:
        return trains && job->gpu->recomputed != true && !mt_has_checkpoints(window);
    case MT_OFFLOAD_ACTIVATIONS:
        return trains && !ran->offloads_activations && !ran->is_compiled && !made[MT_CHECKPOINTING] &&
               !mt_has_run(window, "activation_offloading.py");
    case MT_SHARDING:
        return trains && mt_can_shard(window, job->gpu) && !made[MT_4_BIT_WEIGHTS] &&
               !made[MT_8_BIT_WEIGHTS] && !made[MT_8_BIT_OPTIMIZER] && !made[MT_OFFLOAD_OPTIMIZER];
    default:
        return false;
    }
}

static const char *action_of(const mt_job *job, mt_change change, int64_t value) {
    const char *optimizer = job->gpu->ran.optimizer;
    switch (change) {
    case MT_SHORTER_SEQUENCE:
        return mt_format("Cut the sequences from %" PRId64 " to %" PRId64 " tokens", job->length, value);
    case MT_SMALLER_BATCH:
        return mt_format("Cut the batch from %" PRId64 " to %" PRId64 "%s", job->batch, value,
                         mt_cuts_evaluation(job, value) ? ", in any evaluation too" : "");
    case MT_FUSED_OPTIMIZER:
        return mt_format("Pass fused=True to %s", optimizer);
    case MT_8_BIT_OPTIMIZER:
        return mt_format("Use bitsandbytes' %s8bit", optimizer);
    case MT_CHECKPOINTING:
        return mt_checkpointing_words(job->window);
    case MT_SHARDING:
        return mt_sharding_words(job->gpu, value);
    default:
        return changes[change].action;
    }
}

mt_advice mt_advise_change(const mt_job *job, const mt_recipe *recipe, mt_change change) {
    int64_t value = recipe->values[change];
    mt_prediction found = mt_predict(job, recipe);
    mt_terms terms = {value,
                      change == MT_SMALLER_BATCH ? mt_micro_batches(job->window) * job->batch / value : 0};
    const char *kind =
        change == MT_SHARDING && job->gpu->ran.sharded == MT_SHARDS_ALL ? "more_ranks" : changes[change].kind;
    mt_advice advice =
        mt_advice_in_terms(job->window, found.peak, kind, action_of(job, change, value), terms);
    if (change == MT_OFFLOAD_OPTIMIZER || change == MT_OFFLOAD_ACTIVATIONS) {
        advice.ram = found.ram;
        advice.text = mt_format("%s It takes %s of RAM.", advice.text, mt_size_words(found.ram));
    }
    return advice;
}
