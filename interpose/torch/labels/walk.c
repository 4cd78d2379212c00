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
    uint32_t number, module; /* the first is an index into the weights, plus one */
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

/* A sharded parameter leaves its module while that runs, so entries last into the next walk, for their
 * owners. */
static mt_map entries;

/* NULL if it is no tensor, or memory ran out. Earlier results are then stale. */
static weight *weight_of(walk *through, PyObject *tensor) {
    if (!mt_is_tensor(tensor))
        return NULL;
    weight_entry *entry = mt_map_enter(&entries, (uintptr_t)tensor, sizeof *entry);
    if (entry && !entry->number && MT_PUSH(through->weights, (weight){tensor, .owner.module = entry->module}))
        entry->number = (uint32_t)through->weights.count;
    through->models->is_short |= !entry || !entry->number;
    return entry && entry->number ? &through->weights.items[entry->number - 1] : NULL;
}

static mt_owner owner_of(walk *through, PyObject *tensor) {
    const weight *known = weight_of(through, tensor);
    return known ? known->owner : (mt_owner){0};
}

/* Keeps only those that this walk met. Removing one moves another into its slot. */
static void remember_owners(const walk *through) {
    MT_EACH_SLOT(weight_entry, entry, entries)
        while (entry->object && !entry->number)
            mt_map_remove(&entries, entry, sizeof *entry);
    MT_EACH_SLOT(weight_entry, entry, entries)
        if (entry->number)
            *entry = (weight_entry){entry->object,
                                    .module = through->weights.items[entry->number - 1].owner.module};
}

static bool storage_is(const walk *through, uint64_t address, uint64_t flag) {
    const storage_entry *entry = address ? mt_map_find(&through->storages, address, sizeof *entry) : NULL;
    return entry && entry->flags & flag;
}

static void mark_storage(walk *through, uint64_t address, uint64_t flag) {
    storage_entry *entry = address ? mt_map_enter(&through->storages, address, sizeof *entry) : NULL;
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

static void keep_reference(walk *through, PyObject *object) {
    if (object && !MT_PUSH(through->models->references, object))
        mt_python()->Py_DecRef(object);
}

/* Leaves a value's dense parts in the walk. Its sparse ones are put off, to get that label at the end. */
static void unpack(walk *through, PyObject *value, mt_label_kind kind, mt_owner owner) {
    mt_parts *parts = &through->parts;
    parts->dense.count = parts->sparse.count = 0;
    mt_add_parts(value, parts);
    through->tensors_read += parts->dense.count;
    for (size_t i = 0; i < parts->sparse.count && kind && !(owner.trainers & MT_TRAINED_BY_OTHERS); i++)
        if (MT_PUSH(through->sparse, (sparse_tensor){parts->sparse.items[i], kind, owner.module}))
            mt_python()->Py_IncRef(parts->sparse.items[i]);
}

static void label(walk *through, PyObject *value, mt_label_kind kind, mt_owner owner) {
    unpack(through, value, kind, owner);
    for (size_t i = 0; i < through->parts.dense.count; i++)
        emit_label(&through->parts.dense.items[i], kind, owner.module);
}

static void label_for_framework(walk *through, PyObject *value, int kind, mt_owner owner) {
    label(through, value, (mt_label_kind)kind, owner);
    for (size_t i = 0; i < through->parts.dense.count; i++)
        mark_storage(through, through->parts.dense.items[i].storage, CLAIMED_BY_FRAMEWORK);
}

static void take_modules_weights(walk *through) {
    for (size_t i = 0; i < through->models->weights.count; i++) {
        const mt_member *member = &through->models->weights.items[i];
        weight *known = weight_of(through, member->object);
        if (known && !known->source)
            *known = (weight){member->object, .owner = member->owner, .source = IN_MODULE};
        else if (known)
            known->owner.trainers |= member->owner.trainers;
    }
}

static void label_beside_weight(walk *through, size_t index) {
    mt_owner owner = through->weights.items[index].owner;
    PyObject *attributes = mt_attributes(through->weights.items[index].tensor);
    for (mt_items each = {.container = attributes}; mt_next_item(&each);) {
        int kind = each.value == mt_python()->none ? 0 : mt_kind_of_weights_attribute(each.key);
        if (kind == MT_LABEL_SHARD) {
            through->weights.items[index].shard = each.value;
        } else if (kind) {
            weight *companion = weight_of(through, each.value);
            if (companion) /* A master's optimizer state is that module's too. */
                companion->owner = owner;
            label_for_framework(through, each.value, kind, owner);
        }
    }
}

static void label_frameworks(walk *through) {
    mt_objects holders = {0};
    mt_holdings held = {0};
    mt_list_registered(MT_A_FRAMEWORK_OBJECT, &holders);
    mt_list_registered(MT_AN_OPTIMIZER, &holders);
    mt_list_held(&holders, &held);
    for (size_t i = 0; i < held.count; i++) {
        weight *known =
            held.items[i].kind == MT_LABEL_PARAMETER ? weight_of(through, held.items[i].value) : NULL;
        if (known && !known->source)
            known->source = IN_FRAMEWORK;
    }
    for (size_t i = 0, count = through->weights.count; i < count; i++)
        label_beside_weight(through, i);
    for (const mt_holding *each = held.items; each && each < held.items + held.count; each++)
        if (each->kind != MT_LABEL_PARAMETER)
            label_for_framework(through, each->value, each->kind, owner_of(through, each->value));
    MT_FREE(holders);
    MT_FREE(held);
}

static void label_optimizer(walk *through, PyObject *optimizer) {
    PyObject *groups = mt_attribute(optimizer, MT_KEY("param_groups"));
    for (mt_items group = {.container = groups}; mt_next_item(&group);)
        for (mt_items each = {.container = mt_item(group.value, MT_KEY("params"))}; mt_next_item(&each);) {
            weight *known = weight_of(through, each.value);
            if (!known)
                continue;
            known->source = known->source ? known->source : IN_OPTIMIZER;
            known->is_optimized = true;
            known->is_being_stepped |= optimizer == through->caller->optimizer;
        }
    for (mt_items each = {.container = mt_attribute(optimizer, MT_KEY("state"))}; mt_next_item(&each);)
        label(through, each.value, MT_LABEL_OPTIMIZER_STATE, owner_of(through, each.key));
}

static bool may_read_gradient(const walk *through, const weight *known) {
    bool is_callers_own = known->is_being_stepped ||
                          (!through->caller->is_in_backward && known->owner.trainers == MT_TRAINED_BY_CALLER);
    return through->reads_gradients && (through->is_quiet || is_callers_own) &&
           !mt_is_gradient_being_set(known->tensor);
}

/* One that is passing through a bucket does not make that a gradient. */
static void label_gradient(walk *through, const weight *known, mt_owner owner) {
    if (!may_read_gradient(through, known))
        return;
    PyObject *gradient = mt_gradient_of(known->tensor);
    unpack(through, gradient, MT_LABEL_GRADIENT, owner);
    for (size_t i = 0; i < through->parts.dense.count; i++)
        if (!storage_is(through, through->parts.dense.items[i].storage, CLAIMED_BY_FRAMEWORK))
            emit_label(&through->parts.dense.items[i], MT_LABEL_GRADIENT, owner.module);
    mt_python()->Py_DecRef(gradient);
}

/* The parameter's own bytes, if they are not the shard's, are only gathered for a while. */
static void label_gathered(walk *through, const weight *known) {
    mt_parts own = {0};
    mt_add_parts(known->tensor, &own);
    for (size_t i = 0; i < own.dense.count; i++) {
        bool is_shard = false;
        for (size_t part = 0; part < through->parts.dense.count; part++)
            is_shard |= through->parts.dense.items[part].storage == own.dense.items[i].storage;
        if (!is_shard)
            emit_label(&own.dense.items[i], MT_LABEL_COMMUNICATION, known->owner.module);
    }
    mt_free_parts(&own);
}

/* False for a gathered copy. One that no module shows may be the flat buffer under others. */
static bool label_weight(walk *through, const weight *known) {
    bool is_frozen = !mt_requires_grad(known->tensor), is_shown = known->source == IN_MODULE;
    mt_label_kind kind = is_frozen ? MT_LABEL_FROZEN_WEIGHT : MT_LABEL_TRAINABLE_WEIGHT;
    label_gradient(through, known, known->owner);
    unpack(through, known->shard ? known->shard : known->tensor, kind, known->owner);
    if (known->shard)
        label_gathered(through, known);
    bool is_kept = through->parts.dense.count == 0;
    for (size_t i = 0; i < through->parts.dense.count; i++) {
        const mt_tensor *part = &through->parts.dense.items[i];
        if (!known->shard && storage_is(through, part->storage, CLAIMED_BY_FRAMEWORK))
            continue;
        is_kept = true;
        emit_label(part, kind, known->owner.module);
        if (part->storage && (is_shown || !storage_is(through, part->storage, COUNTED)))
            through->parameters[mt_device_of(part->tensor)][is_frozen] += part->elements;
        if (is_shown && through->has_hidden_weights)
            mark_storage(through, part->storage, COUNTED);
    }
    return is_kept;
}

static bool is_view_of_counted_weight(walk *through, PyObject *tensor) {
    unpack(through, tensor, 0, (mt_owner){0});
    for (size_t i = 0; i < through->parts.dense.count; i++)
        if (storage_is(through, through->parts.dense.items[i].storage, COUNTED))
            return true;
    return false;
}

/* An optimizer that updates its own tensors in place of the model's narrower ones holds masters. */
static void label_weights(walk *through) {
    const weight *all = through->weights.items;
    for (size_t i = 0; i < through->weights.count; i++)
        through->has_hidden_weights |= all[i].source == IN_FRAMEWORK || all[i].source == IN_OPTIMIZER;
    uint64_t narrowest_left_out = UINT64_MAX;
    for (size_t i = 0; i < through->weights.count; i++) {
        bool is_kept =
            (all[i].source == IN_MODULE || all[i].source == IN_FRAMEWORK) && label_weight(through, all + i);
        if (is_kept && through->has_hidden_weights && all[i].source == IN_MODULE && !all[i].is_optimized &&
            mt_requires_grad(all[i].tensor)) {
            uint64_t width = mt_element_size(all[i].tensor);
            narrowest_left_out = width < narrowest_left_out ? width : narrowest_left_out;
        }
    }
    for (size_t i = 0; i < through->weights.count; i++) {
        if (all[i].source != IN_OPTIMIZER)
            continue;
        if (mt_element_size(all[i].tensor) > narrowest_left_out &&
            !is_view_of_counted_weight(through, all[i].tensor)) {
            mt_owner nobody = {.trainers = all[i].owner.trainers};
            label(through, all[i].tensor, MT_LABEL_MASTER_WEIGHT, nobody);
            label_gradient(through, all + i, nobody);
        } else {
            label_weight(through, all + i);
        }
    }
}

static void emit_counts(const walk *through) {
    for (uint64_t device = 0; device < MT_MAX_DEVICES && !through->models->is_short; device++) {
        const uint64_t *counts = through->parameters[device];
        if (counts[0] || counts[1])
            mt_emit(&(mt_record){.type = MT_PARAMETERS, .parameters = {device, counts[0], counts[1]}});
    }
}

/* No borrowed reference may be used after this has begun. */
static void label_sparse(walk *through) {
    for (size_t i = 0; i < through->sparse.count; i++) {
        sparse_tensor each = through->sparse.items[i];
        PyObject *halves[2];
        mt_split_sparse(each.tensor, halves);
        for (int half = 0; half < 2; half++) {
            label(through, halves[half], each.kind, (mt_owner){.module = each.module});
            keep_reference(through, halves[half]);
        }
        keep_reference(through, each.tensor);
    }
}

size_t mt_walk(mt_models *models, const mt_caller *caller, bool reads_gradients) {
    walk through = {models, caller, reads_gradients, .is_quiet = mt_hold_back_backward()};
    mt_emit_mark(MT_MARK_LABELS);
    take_modules_weights(&through);
    label_frameworks(&through);
    for (size_t i = 0; i < models->buffers.count; i++)
        label(&through, models->buffers.items[i].object, MT_LABEL_BUFFER, models->buffers.items[i].owner);
    mt_objects optimizers = {0};
    mt_list_registered(MT_AN_OPTIMIZER, &optimizers);
    for (size_t i = 0; i < optimizers.count; i++)
        label_optimizer(&through, optimizers.items[i]);
    label_weights(&through);
    emit_counts(&through);
    label(&through, caller->positional, MT_LABEL_MODULE_ARGUMENT, (mt_owner){0});
    label(&through, caller->keywords, MT_LABEL_MODULE_ARGUMENT, (mt_owner){0});
    label_sparse(&through);
    mt_let_backward_go();
    remember_owners(&through);
    MT_FREE(optimizers);
    MT_FREE(through.weights);
    free(through.storages.slots);
    MT_FREE(through.sparse);
    mt_free_parts(&through.parts);
    return through.tensors_read;
}

void mt_abandon_walks(void) {
    entries = (mt_map){0};
}
