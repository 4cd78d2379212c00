#include "interpose/sources/torch/labels/models.h"

#include "base/hash.h"
#include "base/map.h"
#include "interpose/sources/torch/labels/registry.h"
#include "interpose/sources/torch/labels/tensors.h"
#include "interpose/sources/torch/modules.h"

#include <stdio.h>
#include <stdlib.h>

/* A module that lies deeper is taken for a model of its own. */
enum { DEEPEST_TREE = 256 };

typedef struct {
    uint32_t first, end;
} span;

typedef struct {
    PyObject *module;
    span children, weights, buffers;
    uint32_t trainable, measured_in; /* measured_in is its tree's root, plus one */
    mt_owner owner;
    bool is_child, is_named, is_optimized;
} node;

typedef struct {
    PyObject *name;
    uint32_t node;
} edge;

typedef struct {
    uint32_t root;
    uint64_t trainable, size;
    bool is_optimized, is_called; /* some part of it; called with gradients on */
} tree;

typedef struct {
    uint64_t key, value;
} number_by_key;

/* Each module's dictionaries are read once, into these. */
typedef struct {
    MT_LIST(node) nodes; /* one for each entry of the registry, with no module if that is none */
    MT_LIST(edge) edges;
    MT_LIST(tree) trees;
    mt_objects tensors;
    mt_map title_counts, optimized;
    bool is_naming_idle_tree, is_naming_main_tree;
    mt_models result;
    char name[MT_MAX_STRING];
} forest;

/* False if memory ran out. */
static bool add_nodes_up_to(forest *all, size_t count) {
    for (size_t i = all->nodes.count; i < count; i++)
        if (!MT_PUSH(all->nodes, (node){.module = mt_registered_object(i, MT_A_MODULE)}))
            return false;
    return true;
}

/* A TorchScript module keeps its tensors in C++, and lists them as pairs. */
static PyObject *table_of_script(forest *all, PyObject *wrapper) {
    PyObject *native = mt_attribute(wrapper, MT_KEY("_c"));
    if (!mt_is_native_to_torch(native))
        return NULL;
    PyObject *pairs = mt_python()->PyObject_CallMethod(native, "items", NULL);
    if (pairs && MT_PUSH(all->result.references, pairs))
        return pairs;
    mt_take_result(pairs);
    return NULL;
}

static span read_tensors(forest *all, PyObject *table) {
    span read = {.first = (uint32_t)all->tensors.count};
    bool is_dict = mt_is_dict(table);
    for (mt_items each = {.container = is_dict ? table : table_of_script(all, table)}; mt_next_item(&each);) {
        mt_items pair = {.container = each.value, .cursor = 1};
        PyObject *tensor = is_dict ? each.value : mt_next_item(&pair) ? pair.value : NULL;
        if (mt_is_tensor(tensor))
            all->result.is_short |= !MT_PUSH(all->tensors, tensor);
    }
    read.end = (uint32_t)all->tensors.count;
    return read;
}

static span read_children(forest *all, PyObject *table, const PyObject *module_class) {
    span read = {.first = (uint32_t)all->edges.count};
    PyObject *children = mt_is_dict(table) ? table : mt_attribute(table, MT_KEY("_python_modules"));
    for (mt_items each = {.container = children}; mt_next_item(&each) && each.key;) {
        if (!mt_is_instance(each.value, module_class))
            continue;
        size_t child = mt_register(each.value, MT_A_MODULE);
        if (child != SIZE_MAX && add_nodes_up_to(all, child + 1) &&
            MT_PUSH(all->edges, (edge){each.key, (uint32_t)child}))
            all->nodes.items[child].is_child = true;
        else
            all->result.is_short = true;
    }
    read.end = (uint32_t)all->edges.count;
    return read;
}

static void read_optimizers(forest *all) {
    mt_objects optimizers = {0}, parameters = {0};
    mt_list_registered(MT_AN_OPTIMIZER, &optimizers);
    MT_EACH(optimizer, optimizers)
        mt_list_optimized(*optimizer, &parameters);
    MT_EACH(parameter, parameters)
        mt_map_enter_densely(&all->optimized, (uintptr_t)*parameter, sizeof(uint64_t));
    MT_FREE(optimizers);
    MT_FREE(parameters);
}

/* A module that is still being constructed has no tables yet. */
static void read_nodes(forest *all) {
    const PyObject *module_class = mt_module_class();
    for (size_t i = 0; i < all->nodes.count; i++) {
        PyObject *attributes = mt_attributes(all->nodes.items[i].module);
        span children = read_children(all, mt_item(attributes, MT_KEY("_modules")), module_class);
        node *module = &all->nodes.items[i];
        module->children = children;
        module->weights = read_tensors(all, mt_item(attributes, MT_KEY("_parameters")));
        module->buffers = read_tensors(all, mt_item(attributes, MT_KEY("_buffers")));
        for (uint32_t weight = module->weights.first; weight < module->weights.end; weight++) {
            PyObject *tensor = all->tensors.items[weight];
            bool is_trainable = mt_requires_grad(tensor);
            module->trainable += is_trainable;
            module->is_optimized |=
                is_trainable && mt_map_find(&all->optimized, (uintptr_t)tensor, sizeof(uint64_t));
        }
    }
}

static void measure(forest *all, uint32_t index, int depth, tree *whole) {
    node *module = &all->nodes.items[index];
    if (module->measured_in == whole->root + 1 || depth > DEEPEST_TREE)
        return;
    module->measured_in = whole->root + 1;
    whole->trainable += module->trainable;
    whole->size++;
    whole->is_optimized |= module->is_optimized;
    whole->is_called |= module->owner.trainers != 0;
    for (uint32_t i = module->children.first; i < module->children.end; i++)
        measure(all, all->edges.items[i].node, depth + 1, whole);
}

/* A lone module with no tensors, such as a loss that is made at each step, needs no name beyond its class. */
static void add_tree(forest *all, uint32_t root) {
    tree added = {.root = root};
    measure(all, root, 0, &added);
    const node *module = &all->nodes.items[root];
    bool is_bare = added.size == 1 && module->weights.first == module->buffers.end;
    if (!is_bare)
        all->result.is_short |= !MT_PUSH(all->trees, added);
}

/* The model being trained comes before its frozen copies, and those before stray layers. */
static int by_importance(const void *first, const void *second) {
    const tree *a = first, *b = second;
    if (a->is_optimized != b->is_optimized)
        return b->is_optimized - a->is_optimized;
    if (a->trainable != b->trainable)
        return mt_compare(b->trainable, a->trainable);
    if (a->trainable > 0 && a->is_called != b->is_called)
        return b->is_called - a->is_called;
    return a->size != b->size ? mt_compare(b->size, a->size) : mt_compare(a->root, b->root);
}

static void find_trees(forest *all) {
    for (uint32_t i = 0; i < all->nodes.count; i++)
        if (!all->nodes.items[i].is_child)
            add_tree(all, i);
    for (uint32_t i = 0; i < all->nodes.count; i++)
        if (!all->nodes.items[i].measured_in) /* In a cycle, or too deep. */
            add_tree(all, i);
    if (all->trees.count > 0)
        qsort(all->trees.items, all->trees.count, sizeof *all->trees.items, by_importance);
}

/* Returns the new length of the name. */
static size_t extend_name(forest *all, size_t length, PyObject *part) {
    const mt_python_api *python = mt_python();
    PyObject *bytes = python->PyUnicode_AsEncodedString(part, "utf-8", "replace");
    const char *text = bytes ? python->PyBytes_AsString(bytes) : "?";
    size_t size = bytes ? (size_t)python->PyBytes_Size(bytes) : 1;
    if (length > 0 && length + 1 < sizeof all->name)
        all->name[length++] = '.';
    for (size_t i = 0; i < size && length + 1 < sizeof all->name; i++)
        all->name[length++] = (char)(text[i] ? text[i] : ' ');
    all->name[length] = '\0';
    mt_take_result(bytes);
    return length;
}

static void add_members(forest *all, span tensors, mt_owner owner, mt_owned_objects *members) {
    for (uint32_t i = tensors.first; i < tensors.end; i++)
        all->result.is_short |= !MT_PUSH(*members, (mt_owned_object){all->tensors.items[i], owner});
}

/* Names the module all->name. Its children's names begin with the first `prefix` bytes of that. */
static void name_tree(forest *all, uint32_t index, int depth, size_t prefix) {
    node *module = &all->nodes.items[index];
    module->is_named = true;
    mt_registered *entry = &mt_known_objects.items[index];
    /* A module whose class is changed, as FSDP does, gets a new id and so needs its name again. */
    uint32_t hash =
        (uint32_t)XXH3_64bits_withSeed(all->name, strlen(all->name), (uintptr_t)mt_type_of(module->module)) |
        1;
    if (entry->name_hash != hash)
        entry->module = mt_name_module(module->module, all->name);
    entry->name_hash = hash;
    module->owner.module = entry->module;
    module->owner.is_of_main_model = all->is_naming_main_tree;
    module->owner.is_idle = all->is_naming_idle_tree;
    all->result.is_short |= !MT_PUSH(all->result.modules, (mt_owned_object){module->module, module->owner});
    add_members(all, module->weights, module->owner, &all->result.weights);
    add_members(all, module->buffers, module->owner, &all->result.buffers);
    for (uint32_t i = module->children.first; i < module->children.end && depth < DEEPEST_TREE; i++) {
        const edge *child = &all->edges.items[i];
        if (!all->nodes.items[child->node].is_named)
            name_tree(all, child->node, depth + 1, extend_name(all, prefix, child->name));
    }
}

/* Any model but the first has its class in front, and a number if an earlier one is of that class too. */
static void name_trees(forest *all) {
    bool is_any_called = false;
    MT_EACH(each, all->trees)
        is_any_called |= each->is_called && each->trainable > 0;
    for (size_t i = 0; i < all->trees.count; i++) {
        uint32_t root = all->trees.items[i].root;
        if (all->nodes.items[root].is_named)
            continue;
        const char *title = mt_pointer_at(mt_type_of(all->nodes.items[root].module), MT_TYPE_NAME);
        number_by_key *seen =
            mt_map_enter(&all->title_counts, XXH3_64bits(title, strlen(title)) | 1, sizeof *seen);
        if (seen && ++seen->value > 1)
            snprintf(all->name, sizeof all->name, "%s#%llu", title, (unsigned long long)seen->value);
        else
            snprintf(all->name, sizeof all->name, "%s", title);
        all->is_naming_idle_tree = is_any_called && !all->trees.items[i].is_called;
        all->is_naming_main_tree = i == 0;
        name_tree(all, root, 0, i == 0 ? 0 : strlen(all->name));
    }
}

static void spread_trainers(forest *all, uint32_t index, int depth, uint16_t trainers) {
    node *module = &all->nodes.items[index];
    if ((module->owner.trainers & trainers) == trainers || depth > DEEPEST_TREE)
        return;
    module->owner.trainers |= trainers;
    for (uint32_t i = module->children.first; i < module->children.end; i++)
        spread_trainers(all, all->edges.items[i].node, depth + 1, trainers);
}

static void find_trainers(forest *all, uint32_t thread) {
    for (uint32_t i = 0; i < all->nodes.count; i++) {
        uint32_t trainer = all->nodes.items[i].module ? mt_trainer_of_module(all->nodes.items[i].module) : 0;
        if (trainer)
            spread_trainers(all, i, 0, trainer == thread ? MT_TRAINED_BY_CALLER : MT_TRAINED_BY_OTHERS);
    }
}

mt_models mt_read_models(uint32_t thread) {
    forest all = {0};
    all.result.is_short = !add_nodes_up_to(&all, mt_known_objects.count);
    read_optimizers(&all);
    read_nodes(&all);
    find_trainers(&all, thread);
    find_trees(&all);
    name_trees(&all);
    MT_FREE(all.nodes);
    MT_FREE(all.edges);
    MT_FREE(all.trees);
    MT_FREE(all.tensors);
    free(all.title_counts.slots);
    free(all.optimized.slots);
    return all.result;
}

void mt_free_models(mt_models *models) {
    MT_FREE(models->modules);
    MT_FREE(models->weights);
    MT_FREE(models->buffers);
}
