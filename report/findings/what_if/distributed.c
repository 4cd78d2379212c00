#include "report/findings/what_if/advice.h"

#include "report/findings/peak_window/models.h"

#include <inttypes.h>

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
    mt_keys index = {0};
    mt_weights rest = {0}, largest = {0};
    MT_EACH_ALLOCATION(allocation, window) {
        const char *name = window->modules[allocation->module].layer;
        if (!mt_is_weight_of_model(window, allocation) || !mt_is_at_peak(window, allocation))
            continue;
        mt_weights *sum = name ? MT_ROW(layers, index, name) : &rest;
        sum->bytes += allocation->bytes;
        sum->trainable_bytes += allocation->role == MT_WEIGHTS_TRAINABLE ? allocation->bytes : 0;
        largest = name && sum->bytes > largest.bytes ? *sum : largest;
    }
    mt_keys_free(&index);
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

mt_advice mt_advise_sharding(const mt_peak_window *window, const mt_gpu *gpu) {
    bool can_use_fsdp = !gpu->ran.frameworks || mt_sole_framework(gpu->ran.frameworks).can_yield_to_fsdp;
    if (gpu->ran.sharded || mt_is_cpu(gpu) || !can_use_fsdp || window->weights.count == 0)
        return (mt_advice){0};
    int64_t ranks = gpu->world_size > 1 ? gpu->world_size : 2;
    uint64_t sharded_at = window->timeline->spans.items[0].end; /* The model is built before it is sharded. */
    mt_what_if what_if = mt_begin_what_if(window);
    MT_EACH_ALLOCATION(allocation, window) {
        mt_role role = allocation->role;
        if (role == MT_COMMUNICATION)
            mt_try_size(&what_if, allocation, 0);
        else if (mt_is_weight_of_model(window, allocation) ||
                 (mt_role_has(role, MT_IS_MODEL_STATE) && !mt_is_weights(role)) ||
                 mt_is_optimizer_scratch(allocation))
            mt_try_adding(&what_if, allocation->since > sharded_at ? allocation->since : sharded_at,
                          allocation->until, allocation->bytes / ranks - allocation->bytes);
    }
    add_gathers(&what_if, ranks);
    return mt_advice_from(&what_if, "sharding",
                          mt_format("Shard each layer over %" PRId64 " GPUs with FSDP or ZeRO 3", ranks));
}
