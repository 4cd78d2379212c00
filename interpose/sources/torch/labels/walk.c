#include "interpose/sources/torch/labels/walk.h"

#include "base/map.h"
#include "interpose/runtime/host_blocks.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/labels/frameworks.h"
#include "interpose/sources/torch/labels/gradients.h"
#include "interpose/sources/torch/labels/kv_caches.h"
#include "interpose/sources/torch/labels/registry.h"
#include "interpose/sources/torch/labels/snapshot.h"
#include "interpose/sources/torch/labels/tensors.h"
#include "interpose/sources/torch/shapes.h"

/* Where a weight was met first. Other tensors have an entry too, for their owner. */
typedef enum { NOWHERE, IN_MODULE, IN_FRAMEWORK, IN_OPTIMIZER } source;

typedef struct {
    PyObject *tensor, *shard;
    mt_owner owner;
    uint8_t source;
    bool is_optimized, is_being_stepped, has_had_gradient;
} weight;

typedef struct {
    PyObject *object;
    uint32_t number; /* an index into the weights, plus one */
    mt_owner owner;
    bool has_had_gradient;
} weight_entry;

/* A smaller vector in an optimizer is no flat copy of a model's weights. */
enum { SMALLEST_FLAT_COPY = 256 };

/* Keys have a batch, a length and a width. */
enum { FEWEST_DIMENSIONS_OF_KEYS = 3 };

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
    bool has_framework, trains;
    bool knows_optimized; /* there are optimizers, and they update no weight through a copy of it */
    MT_LIST(weight) weights;
    mt_map storages;
    MT_LIST(sparse_tensor) sparse;
    mt_parts parts;
    uint64_t parameters[MT_MAX_DEVICES][2]; /* trainable, frozen */
    uint64_t elsewhere;                     /* of the main model's, those on the host or the meta device */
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
    if (entry && !entry->number &&
        MT_PUSH(state->weights,
                (weight){tensor, .owner = entry->owner, .has_had_gradient = entry->has_had_gradient}))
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
        if (entry->number) {
            const weight *known = &state->weights.items[entry->number - 1];
            *entry = (weight_entry){entry->object, .owner = known->owner,
                                    .has_had_gradient = known->has_had_gradient};
            entry->owner.trainers = 0;
        }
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

static void emit_label(const mt_tensor *tensor, mt_label_kind kind, uint32_t module, unsigned flags) {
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
    mt_emit(
        &(mt_record){.type = MT_LABEL,
                     .label = {block.address, offset, size, kind, module, shape, tensor->is_on_host, flags}});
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
    MT_EACH(part, state->parts.dense)
        emit_label(part, kind, owner.module, 0);
}

static void label_for_framework(walk *state, PyObject *value, int kind, mt_owner owner) {
    state->has_framework = true;
    label(state, value, (mt_label_kind)kind, owner);
    MT_EACH(part, state->parts.dense)
        mark_storage(state, part->storage, CLAIMED_BY_FRAMEWORK);
}

static void take_modules_weights(walk *state) {
    MT_EACH(member, state->models->weights) {
        weight *known = weight_of(state, member->object);
        if (known && !known->source) {
            known->owner = member->owner;
            known->source = IN_MODULE;
        } else if (known) {
            known->owner.trainers |= member->owner.trainers;
            known->owner.is_idle &= member->owner.is_idle;
        }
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
    state->has_framework = values.count > 0;
    MT_EACH(each, values) {
        weight *known = each->kind == MT_LABEL_PARAMETER ? weight_of(state, each->value) : NULL;
        if (known && !known->source)
            known->source = IN_FRAMEWORK;
    }
    for (size_t i = 0, count = state->weights.count; i < count; i++)
        label_beside_weight(state, i);
    MT_EACH(each, values)
        if (each->kind != MT_LABEL_PARAMETER)
            label_for_framework(state, each->value, each->kind, owner_of(state, each->value));
    MT_FREE(holders);
    MT_FREE(values);
}

static void label_optimizer(walk *state, PyObject *optimizer) {
    mt_objects parameters = {0};
    mt_list_optimized(optimizer, &parameters);
    MT_EACH(parameter, parameters) {
        weight *known = weight_of(state, *parameter);
        if (!known)
            continue;
        known->source = known->source ? known->source : IN_OPTIMIZER;
        known->is_optimized = true;
        known->is_being_stepped |= optimizer == state->caller->optimizer;
    }
    MT_FREE(parameters);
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
static void label_gradient(walk *state, weight *known, mt_owner owner) {
    if (!may_read_gradient(state, known))
        return;
    PyObject *gradient = mt_gradient_of(known->tensor);
    known->has_had_gradient |= gradient != NULL;
    unsigned flags = state->knows_optimized && !known->is_optimized ? MT_LABEL_UNOPTIMIZED : 0;
    unpack(state, gradient, MT_LABEL_GRADIENT, owner);
    MT_EACH(part, state->parts.dense)
        if (!storage_is(state, part->storage, CLAIMED_BY_FRAMEWORK))
            emit_label(part, MT_LABEL_GRADIENT, owner.module, flags);
    mt_python()->Py_DecRef(gradient);
}

/* A sharded parameter's own storage, unless it is the shard's, is a temporary all-gathered copy. */
static void label_gathered(walk *state, const weight *known) {
    mt_parts own = {0};
    mt_add_parts(known->tensor, &own);
    MT_EACH(gathered, own.dense) {
        bool is_shard = false;
        MT_EACH(part, state->parts.dense)
            is_shard |= part->storage == gathered->storage;
        if (!is_shard)
            emit_label(gathered, MT_LABEL_COMMUNICATION, known->owner.module, 0);
    }
    mt_free_parts(&own);
}

/* For a weight that requires a gradient, as a reference model's or a teacher's does unless it is told not to.
 */
static bool is_left_alone(const walk *state, const weight *known) {
    return !known->is_optimized && !known->has_had_gradient &&
           (state->knows_optimized || (state->trains && known->owner.is_idle));
}

/* bitsandbytes packs two 4-bit weights into each byte, and keeps their shape beside them. */
static uint64_t parameters_in(const mt_tensor *part) {
    PyObject *shape = mt_attribute(mt_attribute(part->tensor, MT_KEY("quant_state")), MT_KEY("shape"));
    return mt_is_container(shape) ? part->elements * part->width * 2 : part->elements;
}

/* False for a gathered copy. A weight that no module shows may be the flat buffer under other weights. */
static bool label_weight(walk *state, weight *known) {
    label_gradient(state, known, known->owner);
    bool requires_grad = mt_requires_grad(known->tensor), is_shown = known->source == IN_MODULE;
    bool is_frozen = !requires_grad || is_left_alone(state, known);
    bool is_unoptimized = requires_grad && !known->is_optimized && (is_frozen || state->knows_optimized);
    mt_label_kind kind = is_frozen ? MT_LABEL_FROZEN_WEIGHT : MT_LABEL_TRAINABLE_WEIGHT;
    unpack(state, known->shard ? known->shard : known->tensor, kind, known->owner);
    if (known->shard)
        label_gathered(state, known);
    bool is_kept = state->parts.dense.count == 0;
    if (is_kept && is_shown && known->owner.is_of_main_model)
        state->elsewhere += mt_elements_on_meta_device(known->tensor);
    MT_EACH(part, state->parts.dense) {
        if (!known->shard && storage_is(state, part->storage, CLAIMED_BY_FRAMEWORK))
            continue;
        is_kept = true;
        emit_label(part, kind, known->owner.module, is_unoptimized ? MT_LABEL_UNOPTIMIZED : 0);
        if (part->storage && (is_shown || !storage_is(state, part->storage, COUNTED)))
            state->parameters[mt_device_of(part->tensor)][is_frozen] += parameters_in(part);
        if (part->is_on_host && is_shown && known->owner.is_of_main_model && !known->shard)
            state->elsewhere += parameters_in(part);
        if (is_shown && state->has_hidden_weights)
            mark_storage(state, part->storage, COUNTED);
    }
    return is_kept;
}

static bool is_view_of_counted_weight(walk *state, PyObject *tensor) {
    unpack(state, tensor, 0, (mt_owner){0});
    MT_EACH(part, state->parts.dense)
        if (storage_is(state, part->storage, COUNTED))
            return true;
    return false;
}

/* Whether a tensor that only an optimizer has may stand for some of the modules' weights: it is flat, or has
 * the size of one that is in no optimizer. Otherwise it is a parameter of its own, such as a learned prompt.
 */
static bool may_optimize_copies(walk *state) {
    mt_map sizes = {0};
    bool may = false;
    for (source place = IN_MODULE; place <= IN_OPTIMIZER; place++)
        MT_EACH(each, state->weights) {
            if (each->source != place || each->is_optimized != (place == IN_OPTIMIZER))
                continue;
            unpack(state, each->tensor, 0, (mt_owner){0});
            MT_EACH(part, state->parts.dense)
                if (place != IN_OPTIMIZER)
                    mt_map_enter_densely(&sizes, part->elements, sizeof part->elements);
                else
                    may |= (part->dimensions == 1 && part->elements >= SMALLEST_FLAT_COPY) ||
                           (part->elements > 1 && mt_map_find(&sizes, part->elements, sizeof part->elements));
        }
    free(sizes.slots);
    return may;
}

static void find_how_it_trains(walk *state) {
    bool has_optimizer = false;
    MT_EACH(each, state->weights) {
        state->has_hidden_weights |= each->source == IN_FRAMEWORK || each->source == IN_OPTIMIZER;
        state->has_framework |= each->shard != NULL;
        state->trains |= each->is_optimized || each->has_had_gradient;
        has_optimizer |= each->is_optimized;
    }
    state->knows_optimized = has_optimizer && !state->has_framework && !state->models->is_short &&
                             !(state->has_hidden_weights && may_optimize_copies(state));
}

/* An optimizer's tensors are master weights if it updates them instead of the model's narrower ones. */
static void label_weights(walk *state) {
    uint64_t narrowest_left_out = UINT64_MAX;
    MT_EACH(each, state->weights) {
        bool is_kept =
            (each->source == IN_MODULE || each->source == IN_FRAMEWORK) && label_weight(state, each);
        if (is_kept && state->has_hidden_weights && !state->knows_optimized && each->source == IN_MODULE &&
            !each->is_optimized && mt_requires_grad(each->tensor))
            narrowest_left_out = mt_smaller(mt_element_size(each->tensor), narrowest_left_out);
    }
    MT_EACH(each, state->weights) {
        if (each->source != IN_OPTIMIZER)
            continue;
        if (mt_element_size(each->tensor) > narrowest_left_out &&
            !is_view_of_counted_weight(state, each->tensor)) {
            mt_owner nobody = {.trainers = each->owner.trainers};
            label(state, each->tensor, MT_LABEL_MASTER_WEIGHT, nobody);
            label_gradient(state, each, nobody);
        } else {
            label_weight(state, each);
        }
    }
}

static void label_kv_caches(walk *state) {
    mt_objects caches = {0};
    MT_EACH(module, state->models->modules) {
        caches.count = 0;
        mt_list_kv_caches(module->object, &caches);
        MT_EACH(cache, caches) {
            unpack(state, *cache, 0, module->owner);
            MT_EACH(part, state->parts.dense)
                if (part->dimensions >= FEWEST_DIMENSIONS_OF_KEYS)
                    emit_label(part, MT_LABEL_KV_CACHE, module->owner.module, 0);
        }
    }
    MT_FREE(caches);
}

static void emit_counts(const walk *state) {
    for (uint64_t device = 0; device < MT_MAX_DEVICES && !state->models->is_short; device++) {
        const uint64_t *counts = state->parameters[device];
        if (counts[0] || counts[1])
            mt_emit(&(mt_record){.type = MT_PARAMETERS,
                                 .parameters = {device, counts[0], counts[1],
                                                device == MT_HOST_DEVICE ? 0 : state->elsewhere}});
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
    label_kv_caches(&state);
    MT_EACH(buffer, models->buffers)
        label(&state, buffer->object, MT_LABEL_BUFFER, buffer->owner);
    mt_objects optimizers = {0};
    mt_list_registered(MT_AN_OPTIMIZER, &optimizers);
    MT_EACH(optimizer, optimizers)
        label_optimizer(&state, *optimizer);
    find_how_it_trains(&state);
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

static void reset_in_child(void) {
    entries = (mt_map){0};
}
MT_LISTEN(forked, reset_in_child);
