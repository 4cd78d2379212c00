#include "interpose/torch/labels/walk.h"

#include "base/map.h"
#include "interpose/core/recorder.h"
#include "interpose/host/blocks.h"
#include "interpose/torch/labels/frameworks.h"
#include "interpose/torch/labels/gradients.h"
#include "interpose/torch/labels/registry.h"
#include "interpose/torch/labels/snapshot.h"
#include "interpose/torch/labels/tensors.h"
#include "interpose/torch/shapes.h"

/* Where a weight was met first. Other tensors have an entry too, for their owner. */
typedef enum { NOWHERE, IN_MODULE, IN_FRAMEWORK, IN_OPTIMIZER } source;

typedef struct {
    PyObject *tensor, *shard;
    mt_owner owner;
    uint8_t source;
    bool is_optimized, is_being_stepped;
} weight;

typedef struct {
    PyObject *object;
    uint32_t number, module; /* number is an index into the weights, plus one */
} weight_entry;

enum { CLAIMED_BY_FRAMEWORK = 1, COUNTED = 2 };

typedef struct {
    uint64_t address, flags;
} storage_entry;

typedef struct {
    PyObject *tensor;
    mt_label_kind kind;
    uint32_t module;
} sparse_tensor;

typedef struct {
    mt_models *models;
    const mt_caller *caller;
    bool reads_gradients, is_quiet;
    bool has_hidden_weights; /* that no module shows */
    MT_LIST(weight) weights;
    mt_map storages;
    MT_LIST(sparse_tensor) sparse;
    mt_parts parts;
    uint64_t parameters[MT_MAX_DEVICES][2]; /* trainable, frozen */
    size_t tensors_read;
} walk;

/* Entries last into the next walk to remember owners, since a sharded parameter leaves its module while
 * that runs. */
static mt_map entries;

/* NULL if it is no tensor, or memory ran out. Earlier results are then stale. */
static weight *weight_of(walk *state, PyObject *tensor) {
    if (!mt_is_tensor(tensor))
        return NULL;
    weight_entry *entry = mt_map_enter(&entries, (uintptr_t)tensor, sizeof *entry);
    if (entry && !entry->number && MT_PUSH(state->weights, (weight){tensor, .owner.module = entry->module}))
        entry->number = (uint32_t)state->weights.count;
    state->models->is_short |= !entry || !entry->number;
    return entry && entry->number ? &state->weights.items[entry->number - 1] : NULL;
}

static mt_owner owner_of(walk *state, PyObject *tensor) {
    const weight *known = weight_of(state, tensor);
    return known ? known->owner : (mt_owner){0};
}

/* Keeps only the entries that this walk met. */
static void remember_owners(const walk *state) {
    MT_EACH_SLOT(weight_entry, entry, entries)
        while (entry->object && !entry->number)
            mt_map_remove(&entries, entry, sizeof *entry);
    MT_EACH_SLOT(weight_entry, entry, entries)
        if (entry->number)
            *entry =
                (weight_entry){entry->object, .module = state->weights.items[entry->number - 1].owner.module};
}

static bool storage_is(const walk *state, uint64_t address, uint64_t flag) {
    const storage_entry *entry = address ? mt_map_find(&state->storages, address, sizeof *entry) : NULL;
    return entry && entry->flags & flag;
}

static void mark_storage(walk *state, uint64_t address, uint64_t flag) {
    storage_entry *entry = address ? mt_map_enter(&state->storages, address, sizeof *entry) : NULL;
    if (entry)
        entry->flags |= flag;
}

static void emit_label(const mt_tensor *tensor, mt_label_kind kind, uint32_t module) {
    mt_host_block block = {.address = tensor->storage};
    if (!tensor->storage || (tensor->is_on_host && !mt_find_host_block(tensor->storage, &block)))
        return;
    /* A storage may be a part of a mapped file. */
    uint64_t offset = tensor->offset + tensor->storage - block.address,
             size = tensor->elements * tensor->width;
    uint32_t shape = 0;
    uint64_t whole = mt_size_of_older_block(tensor->storage);
    if (whole > size) /* No constructor was seen that would give a flat buffer's shape. */
        shape = mt_define_shape(tensor->dtype, &(int64_t){(int64_t)(whole / tensor->width)}, 1);
    else if (!tensor->is_on_host || block.kind == MT_HOST_FILE || size > block.size / 2)
        shape = mt_define_shape(tensor->dtype, tensor->sizes, tensor->dimensions);
    mt_emit(&(mt_record){.type = MT_LABEL,
                         .label = {block.address, offset, size, kind, module, shape, tensor->is_on_host}});
}

static void keep_reference(walk *state, PyObject *object) {
    if (object && !MT_PUSH(state->models->references, object))
        mt_python()->Py_DecRef(object);
}

/* Leaves a value's dense parts in the walk. Its sparse ones are put off, to get that label at the end. */
static void unpack(walk *state, PyObject *value, mt_label_kind kind, mt_owner owner) {
    mt_parts *parts = &state->parts;
    parts->dense.count = parts->sparse.count = 0;
    mt_add_parts(value, parts);
    state->tensors_read += parts->dense.count;
    for (size_t i = 0; i < parts->sparse.count && kind && !(owner.trainers & MT_TRAINED_BY_OTHERS); i++)
        if (MT_PUSH(state->sparse, (sparse_tensor){parts->sparse.items[i], kind, owner.module}))
            mt_python()->Py_IncRef(parts->sparse.items[i]);
}

static void label(walk *state, PyObject *value, mt_label_kind kind, mt_owner owner) {
    unpack(state, value, kind, owner);
    for (size_t i = 0; i < state->parts.dense.count; i++)
        emit_label(&state->parts.dense.items[i], kind, owner.module);
}

static void label_for_framework(walk *state, PyObject *value, int kind, mt_owner owner) {
    label(state, value, (mt_label_kind)kind, owner);
    for (size_t i = 0; i < state->parts.dense.count; i++)
        mark_storage(state, state->parts.dense.items[i].storage, CLAIMED_BY_FRAMEWORK);
}

static void take_modules_weights(walk *state) {
    for (size_t i = 0; i < state->models->weights.count; i++) {
        const mt_owned_object *member = &state->models->weights.items[i];
        weight *known = weight_of(state, member->object);
        if (known && !known->source)
            *known = (weight){member->object, .owner = member->owner, .source = IN_MODULE};
        else if (known)
            known->owner.trainers |= member->owner.trainers;
    }
}

static void label_beside_weight(walk *state, size_t index) {
    mt_owner owner = state->weights.items[index].owner;
    PyObject *attributes = mt_attributes(state->weights.items[index].tensor);
    for (mt_items each = {.container = attributes}; mt_next_item(&each);) {
        int kind = each.value == mt_python()->none ? 0 : mt_kind_of_weights_attribute(each.key);
        if (kind == MT_LABEL_SHARD) {
            state->weights.items[index].shard = each.value;
        } else if (kind) {
            weight *companion = weight_of(state, each.value);
            if (companion) /* A master's optimizer state is that module's too. */
                companion->owner = owner;
            label_for_framework(state, each.value, kind, owner);
        }
    }
}

static void label_frameworks(walk *state) {
    mt_objects holders = {0};
    mt_framework_values values = {0};
    mt_list_registered(MT_A_FRAMEWORK_OBJECT, &holders);
    mt_list_registered(MT_AN_OPTIMIZER, &holders);
    mt_list_framework_values(&holders, &values);
    for (size_t i = 0; i < values.count; i++) {
        weight *known =
            values.items[i].kind == MT_LABEL_PARAMETER ? weight_of(state, values.items[i].value) : NULL;
        if (known && !known->source)
            known->source = IN_FRAMEWORK;
    }
    for (size_t i = 0, count = state->weights.count; i < count; i++)
        label_beside_weight(state, i);
    for (const mt_framework_value *each = values.items; each && each < values.items + values.count; each++)
        if (each->kind != MT_LABEL_PARAMETER)
            label_for_framework(state, each->value, each->kind, owner_of(state, each->value));
    MT_FREE(holders);
    MT_FREE(values);
}

static void label_optimizer(walk *state, PyObject *optimizer) {
    PyObject *groups = mt_attribute(optimizer, MT_KEY("param_groups"));
    for (mt_items group = {.container = groups}; mt_next_item(&group);)
        for (mt_items each = {.container = mt_item(group.value, MT_KEY("params"))}; mt_next_item(&each);) {
            weight *known = weight_of(state, each.value);
            if (!known)
                continue;
            known->source = known->source ? known->source : IN_OPTIMIZER;
            known->is_optimized = true;
            known->is_being_stepped |= optimizer == state->caller->optimizer;
        }
    for (mt_items each = {.container = mt_attribute(optimizer, MT_KEY("state"))}; mt_next_item(&each);)
        label(state, each.value, MT_LABEL_OPTIMIZER_STATE, owner_of(state, each.key));
}

static bool may_read_gradient(const walk *state, const weight *known) {
    bool is_callers_own = known->is_being_stepped ||
                          (!state->caller->is_in_backward && known->owner.trainers == MT_TRAINED_BY_CALLER);
    return state->reads_gradients && (state->is_quiet || is_callers_own) &&
           !mt_is_gradient_being_set(known->tensor);
}

/* A gradient that is a view of a framework's bucket does not relabel the bucket. */
static void label_gradient(walk *state, const weight *known, mt_owner owner) {
    if (!may_read_gradient(state, known))
        return;
    PyObject *gradient = mt_gradient_of(known->tensor);
    unpack(state, gradient, MT_LABEL_GRADIENT, owner);
    for (size_t i = 0; i < state->parts.dense.count; i++)
        if (!storage_is(state, state->parts.dense.items[i].storage, CLAIMED_BY_FRAMEWORK))
            emit_label(&state->parts.dense.items[i], MT_LABEL_GRADIENT, owner.module);
    mt_python()->Py_DecRef(gradient);
}

/* A sharded parameter's own storage, unless it is the shard's, is a temporary all-gathered copy. */
static void label_gathered(walk *state, const weight *known) {
    mt_parts own = {0};
    mt_add_parts(known->tensor, &own);
    for (size_t i = 0; i < own.dense.count; i++) {
        bool is_shard = false;
        for (size_t part = 0; part < state->parts.dense.count; part++)
            is_shard |= state->parts.dense.items[part].storage == own.dense.items[i].storage;
        if (!is_shard)
            emit_label(&own.dense.items[i], MT_LABEL_COMMUNICATION, known->owner.module);
    }
    mt_free_parts(&own);
}

/* False for a gathered copy. A weight that no module shows may be the flat buffer under other weights. */
static bool label_weight(walk *state, const weight *known) {
    bool is_frozen = !mt_requires_grad(known->tensor), is_shown = known->source == IN_MODULE;
    mt_label_kind kind = is_frozen ? MT_LABEL_FROZEN_WEIGHT : MT_LABEL_TRAINABLE_WEIGHT;
    label_gradient(state, known, known->owner);
    unpack(state, known->shard ? known->shard : known->tensor, kind, known->owner);
    if (known->shard)
        label_gathered(state, known);
    bool is_kept = state->parts.dense.count == 0;
    for (size_t i = 0; i < state->parts.dense.count; i++) {
        const mt_tensor *part = &state->parts.dense.items[i];
        if (!known->shard && storage_is(state, part->storage, CLAIMED_BY_FRAMEWORK))
            continue;
        is_kept = true;
        emit_label(part, kind, known->owner.module);
        if (part->storage && (is_shown || !storage_is(state, part->storage, COUNTED)))
            state->parameters[mt_device_of(part->tensor)][is_frozen] += part->elements;
        if (is_shown && state->has_hidden_weights)
            mark_storage(state, part->storage, COUNTED);
    }
    return is_kept;
}

static bool is_view_of_counted_weight(walk *state, PyObject *tensor) {
    unpack(state, tensor, 0, (mt_owner){0});
    for (size_t i = 0; i < state->parts.dense.count; i++)
        if (storage_is(state, state->parts.dense.items[i].storage, COUNTED))
            return true;
    return false;
}

/* An optimizer's tensors are master weights if it updates them instead of the model's narrower ones. */
static void label_weights(walk *state) {
    const weight *all = state->weights.items;
    for (size_t i = 0; i < state->weights.count; i++)
        state->has_hidden_weights |= all[i].source == IN_FRAMEWORK || all[i].source == IN_OPTIMIZER;
    uint64_t narrowest_left_out = UINT64_MAX;
    for (size_t i = 0; i < state->weights.count; i++) {
        bool is_kept =
            (all[i].source == IN_MODULE || all[i].source == IN_FRAMEWORK) && label_weight(state, all + i);
        if (is_kept && state->has_hidden_weights && all[i].source == IN_MODULE && !all[i].is_optimized &&
            mt_requires_grad(all[i].tensor)) {
            uint64_t width = mt_element_size(all[i].tensor);
            narrowest_left_out = width < narrowest_left_out ? width : narrowest_left_out;
        }
    }
    for (size_t i = 0; i < state->weights.count; i++) {
        if (all[i].source != IN_OPTIMIZER)
            continue;
        if (mt_element_size(all[i].tensor) > narrowest_left_out &&
            !is_view_of_counted_weight(state, all[i].tensor)) {
            mt_owner nobody = {.trainers = all[i].owner.trainers};
            label(state, all[i].tensor, MT_LABEL_MASTER_WEIGHT, nobody);
            label_gradient(state, all + i, nobody);
        } else {
            label_weight(state, all + i);
        }
    }
}

static void emit_counts(const walk *state) {
    for (uint64_t device = 0; device < MT_MAX_DEVICES && !state->models->is_short; device++) {
        const uint64_t *counts = state->parameters[device];
        if (counts[0] || counts[1])
            mt_emit(&(mt_record){.type = MT_PARAMETERS, .parameters = {device, counts[0], counts[1]}});
    }
}

/* This lets go of the GIL, so no borrowed reference may be used once it has begun. */
static void label_sparse(walk *state) {
    for (size_t i = 0; i < state->sparse.count; i++) {
        sparse_tensor each = state->sparse.items[i];
        PyObject *halves[2];
        mt_split_sparse(each.tensor, halves);
        for (int half = 0; half < 2; half++) {
            label(state, halves[half], each.kind, (mt_owner){.module = each.module});
            keep_reference(state, halves[half]);
        }
        keep_reference(state, each.tensor);
    }
}

size_t mt_walk(mt_models *models, const mt_caller *caller, bool reads_gradients) {
    walk state = {models, caller, reads_gradients, .is_quiet = mt_hold_back_backward()};
    mt_emit_mark(MT_MARK_LABELS);
    take_modules_weights(&state);
    label_frameworks(&state);
    for (size_t i = 0; i < models->buffers.count; i++)
        label(&state, models->buffers.items[i].object, MT_LABEL_BUFFER, models->buffers.items[i].owner);
    mt_objects optimizers = {0};
    mt_list_registered(MT_AN_OPTIMIZER, &optimizers);
    for (size_t i = 0; i < optimizers.count; i++)
        label_optimizer(&state, optimizers.items[i]);
    label_weights(&state);
    emit_counts(&state);
    label(&state, caller->positional, MT_LABEL_MODULE_ARGUMENT, (mt_owner){0});
    label(&state, caller->keywords, MT_LABEL_MODULE_ARGUMENT, (mt_owner){0});
    label_sparse(&state);
    mt_let_backward_go();
    remember_owners(&state);
    MT_FREE(optimizers);
    MT_FREE(state.weights);
    free(state.storages.slots);
    MT_FREE(state.sparse);
    mt_free_parts(&state.parts);
    return state.tensors_read;
}

void mt_abandon_walks(void) {
    entries = (mt_map){0};
}
