#include "interpose/sources/torch/labels/snapshot.h"

#include "base/map.h"
#include "interpose/runtime/older.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/allocator.h"

/* The units in which PyTorch maps an expandable segment, in its small and large pools. */
enum { SMALL_MAPPING = 2 << 20, LARGE_MAPPING = 20 << 20 };

typedef struct {
    uint64_t address, size;
} request;

typedef struct {
    unsigned device;
    uint64_t address, size, requested;
} block;

static mt_map older_requests;

static uint64_t number_of(PyObject *value) {
    mt_python()->Py_IncRef(value);
    ssize_t number = mt_take_number(value);
    return number > 0 ? (uint64_t)number : 0;
}

static uint64_t number_in(PyObject *row, const char *key) {
    return number_of(mt_item_named(row, key));
}

static bool lists_blocks(void) {
    PyObject *backend = mt_call_loaded("torch._C", "_cuda_getAllocatorBackend");
    bool is_native = mt_is_text(backend, "native");
    mt_take_result(backend);
    return is_native && !mt_is_caching_off();
}

/* NULL where the allocator keeps no list of its blocks. The arguments differ between releases; the newest can
 * leave out the job's own history, which is slow. */
static PyObject *take_snapshot(void) {
    const mt_python_api *python = mt_python();
    PyObject *function = lists_blocks() ? mt_loaded("torch._C", "_cuda_memorySnapshot") : NULL;
    const char *const formats[] = {"((iiO))", "(z)", NULL};
    PyObject *snapshot = NULL;
    for (size_t i = 0; function && !snapshot && i < sizeof formats / sizeof *formats; i++) {
        snapshot = i == 0 ? python->PyObject_CallFunction(function, formats[i], 0, 0, python->false_value)
                          : python->PyObject_CallFunction(function, formats[i], NULL);
        python->PyErr_Clear();
    }
    return snapshot;
}

static unsigned device_of(PyObject *segment) {
    return (unsigned)(number_in(segment, "device") % MT_MAX_DEVICES);
}

static mt_segment_owner owner_of(PyObject *segment) {
    mt_segment_owner owner = {device_of(segment), .stream = number_in(segment, "stream")};
    mt_items id = {.container = mt_item_named(segment, "segment_pool_id")};
    for (size_t i = 0; i < 2 && mt_next_item(&id); i++)
        owner.pool[i] = number_of(id.value);
    return owner;
}

static void for_each_live_block(PyObject *snapshot, void (*visit)(block live, void *data), void *data) {
    for (mt_items segment = {.container = mt_item_named(snapshot, "segments")}; mt_next_item(&segment);) {
        block at = {device_of(segment.value), .address = number_in(segment.value, "address")};
        for (mt_items each = {.container = mt_item_named(segment.value, "blocks")}; mt_next_item(&each);) {
            at.size = number_in(each.value, "size");
            at.requested = number_in(each.value, "requested_size");
            if (mt_is_text(mt_item_named(each.value, "state"), "active_allocated"))
                visit(at, data);
            at.address += at.size;
        }
    }
}

static void restate_block(block live, void *unused) {
    (void)unused;
    mt_restate_block(live.device, live.address, live.size);
    request *entry = mt_map_enter(&older_requests, live.address, sizeof *entry);
    if (entry)
        entry->size = live.requested;
}

static void restate(PyObject *snapshot) {
    MT_GUARD(guard);
    if (!guard.entered)
        return;
    uint64_t reserved[MT_MAX_DEVICES] = {0};
    for (mt_items each = {.container = mt_item_named(snapshot, "segments")}; mt_next_item(&each);) {
        uint64_t size = number_in(each.value, "total_size");
        uint64_t mapping_size =
            mt_is_text(mt_item_named(each.value, "segment_type"), "small") ? SMALL_MAPPING : LARGE_MAPPING;
        mt_restate_segment(owner_of(each.value), number_in(each.value, "address"), size,
                           number_in(each.value, "is_expandable") ? mapping_size : 0);
        reserved[device_of(each.value)] += size;
    }
    for (unsigned device = 0; device < MT_MAX_DEVICES; device++)
        if (reserved[device])
            mt_restate_reserved(device, reserved[device]);
    for_each_live_block(snapshot, restate_block, NULL);
}

static void forget_older_blocks(void) {
    free(older_requests.slots);
    older_requests = (mt_map){0};
}

void mt_restate_older_memory(void) {
    forget_older_blocks();
    PyObject *is_initialized = mt_loaded("torch.cuda", "_initialized");
    bool has_nothing = !is_initialized || is_initialized == mt_python()->false_value;
    PyObject *snapshot = has_nothing ? NULL : take_snapshot();
    restate(snapshot);
    mt_end_restating(has_nothing || snapshot);
    mt_python()->Py_DecRef(snapshot);
}

uint64_t mt_size_of_older_block(uint64_t address) {
    const request *entry = mt_map_find(&older_requests, address, sizeof *entry);
    return entry ? entry->size : 0;
}

mt_objects mt_find_bucket_loggers(const mt_models *models) {
    mt_objects loggers = {0};
    PyObject *class =
        older_requests.count ? mt_loaded("torch.nn.parallel.distributed", "DistributedDataParallel") : NULL;
    MT_EACH(module, models->modules) {
        bool is_at_rest =
            mt_is_instance(module->object, class) && !(module->owner.trainers & MT_TRAINED_BY_OTHERS);
        PyObject *logger = is_at_rest ? mt_attribute(module->object, MT_KEY("logger")) : NULL;
        if (mt_is_native_to_torch(logger) && MT_PUSH(loggers, logger))
            mt_python()->Py_IncRef(logger);
    }
    return loggers;
}

static const char *text_in(PyObject *row, const char *key) {
    PyObject *value = mt_item_named(row, key);
    const char *text = value ? mt_python()->PyUnicode_AsUTF8(value) : NULL;
    return text && *text ? text : NULL;
}

static void add_bucket_sizes(PyObject *logger, mt_map *sizes) {
    const mt_python_api *python = mt_python();
    PyObject *data = python->PyObject_CallMethod(logger, "_get_ddp_logging_data", NULL);
    PyObject *texts = data ? python->PyObject_GetAttrString(data, "strs_map") : NULL;
    const char *listed = text_in(texts, "rebuilt_bucket_sizes");
    listed = listed ? listed : text_in(texts, "bucket_sizes");
    char *end;
    for (uint64_t size; listed && (size = strtoull(listed, &end, 10)) > 0; listed = end + (*end == ','))
        mt_map_enter(sizes, size, sizeof size);
    python->PyErr_Clear();
    python->Py_DecRef(texts);
    python->Py_DecRef(data);
}

/* DDP shows only its buckets' sizes. A weight of such a size keeps its own label, which ranks higher. */
static void label_if_bucket(block live, void *sizes) {
    if (!live.requested || mt_size_of_older_block(live.address) != live.requested ||
        !mt_map_find(sizes, live.requested, sizeof live.requested))
        return;
    mt_enter_and_emit(&(mt_record){
        .type = MT_LABEL, .label = {live.address, .size = live.requested, .kind = MT_LABEL_COMMUNICATION}});
}

void mt_label_older_buckets(mt_objects *loggers) {
    mt_map sizes = {0};
    MT_EACH(logger, *loggers) {
        add_bucket_sizes(*logger, &sizes);
        mt_python()->Py_DecRef(*logger);
    }
    PyObject *snapshot = sizes.count ? take_snapshot() : NULL;
    for_each_live_block(snapshot, label_if_bucket, &sizes);
    mt_python()->Py_DecRef(snapshot);
    free(sizes.slots);
    MT_FREE(*loggers);
    forget_older_blocks();
}
