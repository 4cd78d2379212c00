#include "report/model/settings.h"

#include <inttypes.h>

const char *const mt_shard_names[] = {"weights", "gradients", "optimizer_state", NULL};

static void add(mt_settings *settings, const char *name, const char *value, const char *brief) {
    *MT_APPEND(*settings) = (mt_setting){name, mt_intern(value), value ? brief : NULL};
}

static const char *count_or_null(int64_t count) {
    return count == MT_UNKNOWN ? NULL : mt_count_words(count);
}

/* The brief form gives the weights' dtype, and then only the dtypes that differ from it. */
static void add_dtypes(mt_settings *settings, const mt_configuration *ran) {
    static const mt_role roles[] = {MT_WEIGHTS_TRAINABLE, MT_WEIGHTS_FROZEN,  MT_MASTER_WEIGHTS,
                                    MT_GRADIENTS,         MT_OPTIMIZER_STATE, MT_ACTIVATIONS};
    const char *usual = NULL;
    for (size_t i = 0; i < sizeof roles / sizeof *roles; i++) {
        const char *dtype = ran->dtypes[roles[i]], *role = mt_role_words(roles[i]);
        add(settings, mt_format("dtype of %s", role), dtype,
            !dtype || dtype == usual ? NULL
            : usual                  ? mt_format("%s %s", dtype, role)
                                     : dtype);
        usual = usual ? usual : dtype;
    }
}

static void add_placement(mt_settings *settings, const mt_gpu *gpu) {
    const mt_configuration *ran = &gpu->ran;
    const char *sharded = "", *offloaded = ran->offloads_activations ? "activations" : "";
    for (unsigned part = 0; mt_shard_names[part]; part++)
        sharded = ran->sharded >> part & 1
                      ? mt_listed(sharded, part == 2 ? "optimizer state" : mt_shard_names[part])
                      : sharded;
    for (mt_role role = 0; role < MT_ROLES; role++)
        offloaded = ran->offloaded[role] ? mt_listed(offloaded, mt_role_words(role)) : offloaded;
    int64_t ranks = gpu->world_size > 1 ? gpu->world_size : 1;
    add(settings, "world size", mt_format("%" PRId64, ranks),
        ranks > 1 ? mt_format("%" PRId64 " ranks", ranks) : NULL);
    add(settings, "framework", ran->frameworks ? ran->framework_words : "none", ran->framework_words);
    add(settings, "sharded", *sharded ? sharded : "nothing",
        ran->sharded == MT_SHARDS_ALL  ? "fully sharded"
        : *sharded                     ? mt_format("sharded %s", sharded)
        : ranks > 1 || ran->frameworks ? "no sharding"
                                       : NULL);
    add(settings, "offloaded", *offloaded ? offloaded : "nothing",
        *offloaded ? mt_format("%s on the CPU", offloaded) : NULL);
}

static void add_allocator(mt_settings *settings, const mt_configuration *ran) {
    const char *told = ran->allocator_settings;
    bool is_unusual = ran->allocator && (told || strcmp(ran->allocator, "native") != 0);
    add(settings, "allocator", ran->allocator, is_unusual ? mt_format("%s allocator", ran->allocator) : NULL);
    add(settings, "allocator settings", told ? told : "none", told ? mt_format("set to %s", told) : NULL);
}

mt_settings mt_settings_of(const mt_gpu *gpu) {
    const mt_configuration *ran = &gpu->ran;
    mt_settings settings = {0};
    if (!ran->is_known)
        return settings;
    add(&settings, "trainable parameters", count_or_null(gpu->trainable_parameters), NULL);
    add(&settings, "frozen parameters", count_or_null(gpu->frozen_parameters), NULL);
    add(&settings, "recomputation",
        gpu->recomputed == MT_UNKNOWN ? NULL
        : gpu->recomputed             ? "on"
                                      : "off",
        NULL);
    add(&settings, "compiler", ran->is_compiled ? "on" : "off", NULL);
    add_dtypes(&settings, ran);
    const char *optimizer =
        ran->optimizer && ran->update ? mt_format("%s (%s)", ran->optimizer, ran->update) : ran->optimizer;
    add(&settings, "optimizer", optimizer, optimizer);
    const char *batch = ran->batch.dimensions == MT_UNKNOWN ? NULL : mt_shape_words(&ran->batch);
    add(&settings, "batch", batch, batch ? mt_format("batches of %s", strchr(batch, '[')) : NULL);
    add_placement(&settings, gpu);
    add_allocator(&settings, ran);
    return settings;
}
