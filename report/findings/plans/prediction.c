/* Predicts several changes at once. Those of size are made in a copy of the peak window, one after another.
 * Those of lifetime are then tried on that copy. */
#include "report/findings/plans/changes.h"

#include "report/findings/what_if/terms.h"

/* An adapter's weight, its gradient and Adam's two moments are all in float32. */
enum { BYTES_OF_ADAPTER = 16 };

/* An adapter has its input, its result and their sum in float32 at once. */
enum { COPIES_FOR_ADAPTER = 3 };

/* 4-bit weights have a float32 scale for each block. */
enum { NF4_BLOCK = 64 };

/* A tensor comes back from RAM about this many events before the backward pass is done with it. */
enum { EVENTS_IN_USE = 8 };

static bool is_layers_matrix(const mt_peak_window *window, const mt_allocation *allocation) {
    return mt_is_weights(allocation->role) && window->modules[allocation->module].layer &&
           allocation->width >= 2 && mt_kind_of_allocation(window, allocation).dimensions == 2 &&
           !strstr(window->modules[allocation->module].name, "lora_");
}

static bool is_for_update(const mt_allocation *allocation) {
    mt_role role = allocation->role;
    return role == MT_GRADIENTS || role == MT_OPTIMIZER_STATE || role == MT_MASTER_WEIGHTS ||
           role == MT_COMMUNICATION || mt_is_optimizer_scratch(allocation) ||
           (role == MT_TEMPORARIES && !allocation->follows_batch && !allocation->is_weight_cast &&
            allocation->birth->phase == MT_PHASE_BACKWARD);
}

/* How many of its sizes are the sequence's length. A matrix product may have folded that into the batch. */
static int lengths_in(const mt_job *job, const mt_allocation *allocation) {
    mt_tensor_kind kind = mt_kind_of_allocation(job->window, allocation);
    bool is_square = kind.dimensions >= 4 && (int64_t)kind.size[kind.dimensions - 1] == job->length &&
                     (int64_t)kind.size[kind.dimensions - 2] == job->length;
    return 1 + is_square;
}

static bool are_logits(const mt_job *job, const mt_allocation *allocation) {
    mt_tensor_kind kind = mt_kind_of_allocation(job->window, allocation);
    return kind.dimensions > 1 && (int64_t)kind.size[kind.dimensions - 1] == job->vocabulary;
}

/* A loss that works in chunks makes logits of one size, whatever the batch. */
static bool is_chunk_of_logits(const mt_job *job, const mt_allocation *allocation) {
    return job->length && are_logits(job, allocation) &&
           allocation->elements < job->batch * job->length * job->vocabulary / 3;
}

static double first_size(const mt_job *job, const mt_allocation *allocation) {
    mt_tensor_kind kind = mt_kind_of_allocation(job->window, allocation);
    return kind.dimensions > 2 ? (double)kind.size[0] : 0;
}

/* The samples in the batches of a part of the job that has its own, such as the evaluation. */
static double batch_of_part(const mt_job *job, unsigned trait) {
    const mt_allocation *largest = NULL;
    MT_EACH_ALLOCATION(allocation, job->window)
        if (job->traits[allocation->context->id] & trait && allocation->follows_batch &&
            first_size(job, allocation) > 0)
            largest = mt_larger_allocation(largest, allocation);
    return largest ? first_size(job, largest) : 1;
}

typedef struct {
    const mt_job *job;
    const int64_t *made;
    double eval_batch, vae_batch;
    bool narrows_adapters; /* as TRL does for a quantized model */
} resizing;

static double factor_of_data(const resizing *of, const mt_allocation *allocation) {
    const mt_job *job = of->job;
    const int64_t *made = of->made;
    unsigned traits = job->traits[allocation->context->id];
    if (traits &
        MT_RESERVES_FOR_WEIGHTS) /* It is as large as the weights will be, and freed before they come. */
        return 0;
    if (traits & MT_GATHERS_LOGITS)
        return made[MT_REDUCE_LOGITS] ? 0 : 1;
    if (!allocation->follows_batch)
        return 1;
    if (made[MT_PRECOMPUTE] && job->window->modules[allocation->context->facts->module].tree)
        return 0;
    double factor = 1;
    if (made[MT_MIXED_PRECISION] && allocation->width == 4 && !(traits & MT_STAYS_WIDE) &&
        allocation->role != MT_INPUTS)
        factor /= 2;
    if (of->narrows_adapters && traits & MT_IS_OF_ADAPTER && allocation->width == 4)
        factor = 0;
    if (is_chunk_of_logits(job, allocation))
        return factor;
    if (made[MT_FUSED_LOSS] && are_logits(job, allocation) && !(traits & MT_IS_OF_EVALUATION))
        return 0;
    for (int i = 0; made[MT_SHORTER_SEQUENCE] && i < lengths_in(job, allocation); i++)
        factor *= (double)made[MT_SHORTER_SEQUENCE] / (double)job->length;
    if (traits & MT_IS_OF_EVALUATION)
        return made[MT_SMALLER_EVAL_BATCH] ? factor / of->eval_batch : factor;
    if (made[MT_VAE_SLICING] && traits & MT_IS_OF_VAE && !mt_is_activation(allocation))
        return factor / of->vae_batch;
    int64_t batch = allocation->birth->phase == MT_PHASE_EVAL && job->window->evaluation_batch > job->batch
                        ? job->window->evaluation_batch
                        : job->batch;
    return made[MT_SMALLER_BATCH] ? factor * (double)made[MT_SMALLER_BATCH] / (double)batch : factor;
}

static int64_t new_size(const resizing *of, const mt_allocation *allocation, int64_t *ram) {
    const mt_peak_window *window = of->job->window;
    const int64_t *made = of->made;
    bool replaces_update = made[MT_FUSED_OPTIMIZER] || made[MT_8_BIT_OPTIMIZER] || made[MT_OFFLOAD_OPTIMIZER];
    if ((made[MT_LORA] && is_for_update(allocation)) ||
        (replaces_update && mt_is_optimizer_scratch(allocation)))
        return 0;
    if (made[MT_PRECOMPUTE] && mt_is_weights(allocation->role) && window->modules[allocation->module].tree)
        return 0;
    if (made[MT_OFFLOAD_OPTIMIZER] &&
        (allocation->role == MT_OPTIMIZER_STATE || allocation->role == MT_MASTER_WEIGHTS)) {
        if (mt_is_live_at(allocation, window->end_at))
            *ram += mt_higher(allocation->bytes, allocation->elements * (int64_t)sizeof(float));
        return 0;
    }
    if (made[MT_8_BIT_OPTIMIZER] && allocation->role == MT_OPTIMIZER_STATE)
        return mt_size_in_8_bits(window, allocation);
    if (of->narrows_adapters && allocation->width == 4 &&
        (allocation->role == MT_WEIGHTS_TRAINABLE || is_for_update(allocation)))
        return allocation->bytes / 2;
    /* Autocast caches its copies only of weights that are trained. */
    if (made[MT_LORA] && allocation->is_weight_cast && allocation->birth->phase == MT_PHASE_FORWARD &&
        allocation->role != MT_ACTIVATIONS)
        return 0;
    if (made[MT_4_BIT_WEIGHTS] && is_layers_matrix(window, allocation))
        return allocation->elements / 2 + allocation->elements / NF4_BLOCK * (int64_t)sizeof(float);
    if (made[MT_8_BIT_WEIGHTS] && is_layers_matrix(window, allocation))
        return allocation->elements;
    return (int64_t)((double)allocation->bytes * factor_of_data(of, allocation));
}

/* Memory that a change needs in every forward and backward pass. */
static void add_to_passes(mt_what_if *what_if, int64_t bytes) {
    const mt_span *latest = NULL;
    MT_EACH_ALLOCATION(allocation, what_if->window) {
        const mt_span *span = allocation->birth;
        if (span != latest && (span->phase == MT_PHASE_FORWARD || span->phase == MT_PHASE_BACKWARD))
            mt_try_adding(what_if, span->start, span->end, bytes);
        latest = span;
    }
}

/* Autocast's copy of a weight lasts from the forward pass until that weight has its gradient. */
static void add_weight_casts(mt_what_if *what_if) {
    MT_EACH_ALLOCATION(allocation, what_if->window)
        if (allocation->role == MT_GRADIENTS && allocation->birth->phase == MT_PHASE_BACKWARD &&
            allocation->birth[-1].phase == MT_PHASE_FORWARD)
            mt_try_adding(what_if, allocation->birth[-1].start, allocation->born, allocation->elements * 2);
}

static void offload_activations(mt_what_if *what_if, int64_t *ram) {
    const mt_peak_window *window = what_if->window;
    mt_what_if moved = mt_begin_empty_what_if(window);
    MT_EACH_ALLOCATION(allocation, window) {
        if (!mt_is_activation(allocation) || allocation->birth->phase != MT_PHASE_FORWARD)
            continue;
        uint64_t gone = mt_soon_after(window, allocation), back = mt_less(allocation->until, EVENTS_IN_USE);
        mt_try_adding(what_if, gone, back, -allocation->bytes);
        mt_try_adding(&moved, gone, back, allocation->bytes);
    }
    *ram += mt_peak_of(&moved).bytes;
}

mt_prediction mt_predict(const mt_job *job, const mt_recipe *recipe) {
    const int64_t *made = recipe->values;
    mt_peak_window changed = *job->window;
    changed.allocations = (mt_allocations){0};
    MT_EXTEND(changed.allocations, job->window->allocations);
    const resizing how = {
        job, made, made[MT_SMALLER_EVAL_BATCH] ? batch_of_part(job, MT_IS_OF_EVALUATION) : 1,
        made[MT_VAE_SLICING] ? batch_of_part(job, MT_IS_OF_VAE) : 1,
        (made[MT_4_BIT_WEIGHTS] || made[MT_8_BIT_WEIGHTS]) && mt_has_run(job->window, "trl/trainer/")};
    int64_t widest = job->widest_in_layer * (made[MT_SMALLER_BATCH] ? made[MT_SMALLER_BATCH] : job->batch) *
                     (made[MT_SHORTER_SEQUENCE] ? made[MT_SHORTER_SEQUENCE] : job->length);
    mt_prediction found = {.ram = 0};
    MT_EACH_ALLOCATION(allocation, &changed) {
        allocation->bytes = new_size(&how, allocation, &found.ram);
        if (mt_is_at_peak(&changed, allocation) &&
            (mt_is_weights(allocation->role) || allocation->role == MT_OPTIMIZER_STATE))
            found.model_state += allocation->bytes / mt_higher(made[MT_SHARDING], 1);
    }

    mt_what_if what_if = mt_begin_what_if(&changed);
    if (made[MT_LORA]) {
        mt_try_adding(&what_if, 0, MT_NEVER, job->adapter_elements * BYTES_OF_ADAPTER);
        add_to_passes(&what_if, widest * (int64_t)sizeof(float) * COPIES_FOR_ADAPTER);
    }
    if (made[MT_8_BIT_WEIGHTS]) /* Its products are in int32, and its backward pass unpacks to float32. */
        add_to_passes(&what_if,
                      (widest + job->largest_in_layer) * (int64_t)sizeof(float) * COPIES_FOR_ADAPTER);
    if (made[MT_4_BIT_WEIGHTS] || made[MT_8_BIT_WEIGHTS]) /* Each matrix is unpacked as it is used. */
        add_to_passes(&what_if, job->largest_in_layer * 2);
    if (made[MT_MIXED_PRECISION])
        add_weight_casts(&what_if);
    if (made[MT_SMALLER_BATCH] && mt_has_terms(job->window, "smaller_batch", false))
        mt_try_accumulating(&what_if);
    if (made[MT_CHECKPOINTING])
        mt_try_checkpointing(&what_if);
    if (made[MT_OFFLOAD_ACTIVATIONS])
        offload_activations(&what_if, &found.ram);
    if (made[MT_SHARDING])
        mt_try_sharding(&what_if, job->gpu, made[MT_SHARDING], 0);
    found.peak = mt_peak_of(&what_if);
    free(changed.allocations.items);
    return found;
}
