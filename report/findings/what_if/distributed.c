#include "report/findings/what_if/advice.h"

/* FSDP gathers the layer that runs and the next one, and holds as many layers' unsharded gradients. */
enum { LAYERS_IN_FLIGHT = 2 };

static bool is_new_gradient(const mt_allocation *allocation) {
    return allocation->role == MT_GRADIENTS && allocation->birth->phase == MT_PHASE_BACKWARD;
}

mt_advice mt_advise_bucket_view(const mt_peak_window *window, const mt_gpu *gpu) {
    int64_t buckets = 0;
    MT_EACH_ALLOCATION(allocation, window)
        buckets +=
            allocation->role == MT_COMMUNICATION && mt_is_at_peak(window, allocation) ? allocation->bytes : 0;
    const char *cure = mt_sole_framework(gpu->ran.frameworks).bucket_cure;
    if (!cure || buckets < window->weights.trainable_bytes / 2)
        return (mt_advice){0};
    mt_what_if what_if = mt_begin_what_if(window);
    MT_EACH_ALLOCATION(allocation, window)
        if (is_new_gradient(allocation)) /* It is copied into its bucket, and freed. */
            mt_try_freeing_at(&what_if, allocation, allocation->born + 1);
    return mt_advice_from(&what_if, "bucket_view", cure);
}

/* The weights that are unsharded while a pass runs: the layers in flight, and those in no layer. */
static mt_weights gathered_at_once(const mt_peak_window *window) {
    MT_LIST(mt_weights) layers = {0};
    mt_keys keys = {0};
    mt_weights rest = {0}, largest = {0};
    MT_EACH_ALLOCATION(allocation, window) {
        const char *name = window->modules[allocation->module].layer;
        if (!mt_is_weight_of_model(window, allocation) || !mt_is_at_peak(window, allocation))
            continue;
        mt_weights *sum = name ? MT_ROW(layers, keys, name) : &rest;
        sum->bytes += allocation->bytes;
        sum->trainable_bytes += allocation->role == MT_WEIGHTS_TRAINABLE ? allocation->bytes : 0;
        largest = name && sum->bytes > largest.bytes ? *sum : largest;
    }
    mt_keys_free(&keys);
    free(layers.items);
    return (mt_weights){rest.bytes + LAYERS_IN_FLIGHT * largest.bytes,
                        rest.trainable_bytes + LAYERS_IN_FLIGHT * largest.trainable_bytes, 0};
}

static void add_gathers(mt_what_if *what_if, int64_t ranks) {
    const mt_peak_window *window = what_if->window;
    mt_weights gathered = gathered_at_once(window);
    const mt_span *latest = window->timeline->spans.items;
    int64_t room_for_gradients = 0;
    MT_EACH_ALLOCATION(allocation, window) {
        const mt_span *span = allocation->birth;
        if (span != latest && (span->phase == MT_PHASE_FORWARD || span->phase == MT_PHASE_BACKWARD ||
                               span->phase == MT_PHASE_EVAL))
            mt_try_adding(what_if, span->start, span->end, gathered.bytes);
        room_for_gradients = span != latest ? gathered.trainable_bytes : room_for_gradients;
        latest = span;
        if (is_new_gradient(allocation) && room_for_gradients > 0) {
            mt_try_adding(what_if, allocation->since, span->end,
                          allocation->bytes - allocation->bytes / ranks);
            room_for_gradients -= allocation->bytes;
        }
    }
}

bool mt_can_shard(const mt_peak_window *window, const mt_gpu *gpu) {
    mt_framework_set ran = gpu->ran.frameworks;
    bool can_change = !ran || mt_sole_framework(ran).can_yield_to_fsdp || ran >> MT_DEEPSPEED & 1;
    return !mt_is_cpu(gpu) && window->weights.count > 0 && (can_change || gpu->ran.sharded == MT_SHARDS_ALL);
}

static unsigned part_of(const mt_peak_window *window, const mt_allocation *allocation) {
    mt_role role = allocation->role;
    return mt_is_weights(role)    ? (mt_is_weight_of_model(window, allocation) ? MT_SHARDS_WEIGHTS : 0)
           : role == MT_GRADIENTS ? MT_SHARDS_GRADIENTS
           : mt_role_has(role, MT_IS_MODEL_STATE) || mt_is_optimizer_scratch(allocation) ? MT_SHARDS_STATE
                                                                                         : 0;
}

void mt_try_sharding(mt_what_if *what_if, const mt_gpu *gpu, int64_t ranks, uint64_t since) {
    const mt_peak_window *window = what_if->window;
    MT_EACH_ALLOCATION(allocation, window) {
        unsigned part = part_of(window, allocation);
        int64_t whole = allocation->bytes * (gpu->ran.sharded & part ? gpu->world_size : 1);
        if (allocation->role == MT_COMMUNICATION && !gpu->ran.sharded)
            mt_try_size(what_if, allocation, 0);
        else if (part)
            mt_try_adding(what_if, mt_larger(allocation->since, since), allocation->until,
                          whole / ranks - allocation->bytes);
    }
    if (!(gpu->ran.sharded & MT_SHARDS_WEIGHTS))
        add_gathers(what_if, ranks);
}

const char *mt_sharding_words(const mt_gpu *gpu, int64_t ranks) {
    return mt_format(gpu->ran.sharded == MT_SHARDS_ALL ? "Run it on %" PRId64 " GPUs"
                                                       : "Shard each layer over %" PRId64
                                                         " GPUs with FSDP or ZeRO 3",
                     ranks);
}

mt_advice mt_advise_sharding(const mt_peak_window *window, const mt_gpu *gpu) {
    if (gpu->ran.sharded || gpu->ran.frameworks >> MT_DEEPSPEED & 1 || !mt_can_shard(window, gpu))
        return (mt_advice){0};
    int64_t ranks = gpu->world_size > 1 ? gpu->world_size : 2;
    mt_what_if what_if = mt_begin_what_if(window);
    /* The model is built before it is sharded. */
    mt_try_sharding(&what_if, gpu, ranks, window->timeline->spans.items[0].end);
    return mt_advice_in_terms(window, mt_peak_of(&what_if), "sharding", mt_sharding_words(gpu, ranks),
                              (mt_terms){.n = ranks});
}
