/* What really ran, from what was allocated and by whom. No setting is taken at its word. */
#include "report/findings/peak_window/peak_window.h"

/* Less than this on the host is no offloading: any optimizer keeps its step counters there. */
enum { LEAST_OFFLOADED = 1 << 20 };

static const struct {
    const char *file;
    mt_framework framework;
} framework_signs[] = {
#define SHOWS(file, id) {file, id},
#include "base/frameworks/all.def"
};

static const struct {
    const char *file, *function;
    unsigned sharded, whole;
} sharding_signs[] = {
#define SHARDS(file, function, parts) {file, function, parts, 0},
#define KEEPS_WHOLE(file, function, parts) {file, function, 0, parts},
#include "base/frameworks/all.def"
};

static void read_frame(mt_configuration *ran, unsigned *whole, const char *file, const char *function) {
    for (size_t i = 0; i < sizeof framework_signs / sizeof *framework_signs; i++) {
        mt_framework framework = framework_signs[i].framework;
        if (ran->frameworks >> framework & 1 || !strstr(file, framework_signs[i].file))
            continue;
        ran->framework_words =
            mt_listed(ran->frameworks ? ran->framework_words : "", mt_frameworks[framework].name);
        ran->frameworks |= 1U << framework;
    }
    for (size_t i = 0; i < sizeof sharding_signs / sizeof *sharding_signs; i++)
        if (mt_starts_with(function, sharding_signs[i].function) &&
            mt_ends_with(file, sharding_signs[i].file)) {
            ran->sharded |= sharding_signs[i].sharded;
            *whole |= sharding_signs[i].whole;
        }
    if (mt_starts_with(function, "_multi_tensor_"))
        ran->update = "foreach";
    else if (mt_starts_with(function, "_single_tensor_"))
        ran->update = "one tensor at a time";
    ran->offloads_activations |= strcmp(function, "pack_to_cpu") == 0;
}

static void read_definitions(const mt_reader *reader, mt_configuration *ran) {
    mt_keys seen = {0};
    unsigned whole = 0;
    for (uint64_t id = 1; id <= mt_definition_count(reader, MT_PYTHON_FRAME); id++) {
        const mt_python_frame *frame = mt_definition(reader, MT_PYTHON_FRAME, id);
        const uint64_t key[] = {frame->file, frame->function};
        if (mt_is_new_key(&seen, key, sizeof key))
            read_frame(ran, &whole, mt_string(reader, frame->file), mt_string(reader, frame->function));
    }
    mt_keys_free(&seen);
    ran->sharded &= ~whole;
    for (uint64_t id = 1; id <= mt_definition_count(reader, MT_STRING); id++) {
        if (!mt_starts_with(mt_string(reader, id), MT_RANGE_OPTIMIZER_PREFIX))
            continue;
        const char *name = mt_string(reader, id) + strlen(MT_RANGE_OPTIMIZER_PREFIX);
        if (*name != '.') /* A snapshot's stacks may not name the class. */
            ran->optimizer = mt_format("%.*s", (int)strcspn(name, "."), name);
    }
}

static void find_dtypes(const mt_peak_window *window, mt_configuration *ran) {
    MT_LIST(mt_dtype_row) rows = {0};
    mt_keys keys = {0};
    uint64_t end_of_setup = window->timeline->end_of_setup;
    bool has_layers = false;
    MT_EACH_ALLOCATION(allocation, window)
        has_layers |= allocation->role == MT_ACTIVATIONS && window->modules[allocation->module].layer;
    MT_EACH_ALLOCATION(allocation, window) {
        if (has_layers && allocation->role == MT_ACTIVATIONS && !window->modules[allocation->module].layer)
            continue; /* A loss in float32 may outweigh all the layers, and says nothing of them. */
        if (end_of_setup != MT_NEVER && allocation->until <= end_of_setup)
            continue; /* Such as the weights that a cast replaced. */
        const mt_shape *shape = mt_definition(window->trace->reader, MT_SHAPE, allocation->shape);
        const uint64_t key[] = {allocation->role, shape->dtype};
        mt_dtype_row *row = allocation->shape ? MT_ROW(rows, keys, key) : NULL;
        if (row)
            *row = (mt_dtype_row){row->bytes + allocation->bytes, allocation->role,
                                  mt_string(window->trace->reader, shape->dtype)};
    }
    MT_SORT(rows, mt_largest_first);
    for (size_t i = rows.count; i-- > 0;)
        ran->dtypes[rows.items[i].role] = mt_intern(rows.items[i].dtype);
    mt_keys_free(&keys);
    free(rows.items);
}

static const char *allocator_of(const mt_peak_window *window, const char *settings) {
    const char *cupti = mt_property(window->trace->reader, "cupti");
    bool sees_mappings = cupti && strcmp(cupti, MT_CUPTI_ON) == 0;
    bool is_expandable = window->query->facts->has_mappings ||
                         (!sees_mappings && settings && strstr(settings, "expandable_segments:True"));
    const char *plugged = mt_property(window->trace->reader, MT_PLUGGED_INTO);
    if (plugged && strcmp(plugged, MT_PLUGGED_INTO_PYTORCH) == 0)
        return "pluggable";
    return window->query->facts->last.pools_serve_tensors ? "cudaMallocAsync"
           : window->query->facts->has_direct_tensors     ? "uncached"
           : is_expandable                                ? MT_EXPANDABLE_ALLOCATOR
                                                          : "native";
}

mt_configuration mt_configuration_of(const mt_peak_window *window, const mt_gpu *gpu) {
    const mt_reader *reader = window->trace->reader;
    mt_configuration ran = {
        .is_known = true, .batch = window->batch, .is_compiled = window->query->facts->has_compiled};
    read_definitions(reader, &ran);
    find_dtypes(window, &ran);
    if (gpu->world_size <= 1)
        ran.sharded = 0;
    if (mt_is_cpu(gpu))
        return ran;
    const mt_labels *labels = &window->query->index->labels;
    const int64_t *on_host = window->has_backward ? labels->on_host : labels->latest_on_host;
    for (mt_label_kind kind = 1; kind < MT_LABELS_END; kind++)
        if (kind != MT_LABEL_MODULE_ARGUMENT && mt_role_has(mt_role_of_label[kind], MT_IS_MODEL_STATE) &&
            on_host[kind] >= LEAST_OFFLOADED)
            ran.offloaded[mt_role_of_label[kind]] = on_host[kind];
    ran.allocator_settings = mt_intern(mt_property(reader, "allocator_settings"));
    ran.allocator = allocator_of(window, ran.allocator_settings);
    return ran;
}
