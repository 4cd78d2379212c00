#include "interpose/sources/torch/labels/registry.h"

#include "base/map.h"
#include "interpose/runtime/notices.h"
#include "interpose/sources/torch/labels/frameworks.h"
#include "interpose/sources/torch/labels/heap.h"
#include "interpose/sources/torch/modules.h"

/* An entry is found by its object and by its weak reference, which is all that the death callback gets. */
typedef struct {
    PyObject *key;
    size_t index;
} lookup;

mt_registry mt_known_objects;
static mt_map lookups;
static size_t dead_count;
static bool has_stale_names;

PyObject *mt_module_class(void) {
    return mt_loaded("torch.nn.modules.module", "Module");
}

PyObject *mt_optimizer_class(void) {
    return mt_loaded("torch.optim", "Optimizer");
}

static lookup *lookup_of(const PyObject *key) {
    return mt_map_find(&lookups, (uintptr_t)key, sizeof(lookup));
}

static bool set_lookup(PyObject *key, size_t index) {
    lookup *entry = mt_map_enter(&lookups, (uintptr_t)key, sizeof *entry);
    if (entry)
        entry->index = index;
    return entry != NULL;
}

static void remove_lookup(const PyObject *key) {
    lookup *entry = lookup_of(key);
    if (entry)
        mt_map_remove(&lookups, entry, sizeof *entry);
}

static void forget(mt_registered *entry) {
    mt_registered dead = *entry;
    *entry = (mt_registered){0};
    dead_count++;
    if (dead.name_hash)
        mt_forget_module((uintptr_t)dead.object);
    remove_lookup(dead.object);
    remove_lookup(dead.reference);
    mt_pause_collector();
    mt_python()->Py_DecRef(dead.reference);
    mt_resume_collector();
}

static PyObject *on_death(PyObject *self, PyObject *reference) {
    (void)self;
    const lookup *known = lookup_of(reference);
    if (known)
        forget(&mt_known_objects.items[known->index]);
    return mt_python()->Py_BuildValue("");
}

static PyObject *refer_weakly(PyObject *object) {
    static PyMethodDef definition = {"forget", on_death, MT_METH_ONE_ARGUMENT, NULL};
    static PyObject *callback;
    const mt_python_api *python = mt_python();
    mt_pause_collector();
    if (!callback)
        callback = python->PyCMethod_New(&definition, NULL, NULL, NULL);
    PyObject *reference = callback ? python->PyWeakref_NewRef(object, callback) : NULL;
    python->PyErr_Clear();
    mt_resume_collector();
    return reference;
}

size_t mt_register(PyObject *object, mt_object_kind kind) {
    const lookup *known = lookup_of(object);
    if (known)
        return known->index;
    size_t index = mt_known_objects.count;
    if (!MT_PUSH(mt_known_objects, (mt_registered){object, .kind = (uint8_t)kind}))
        return SIZE_MAX;
    mt_registered *entry = &mt_known_objects.items[index];
    entry->reference = refer_weakly(object);
    if (entry->reference && set_lookup(object, index) && set_lookup(entry->reference, index))
        return index;
    forget(entry);
    return SIZE_MAX;
}

static void drop_the_dead(void) {
    size_t kept = 0;
    MT_EACH(entry, mt_known_objects) {
        if (!entry->object)
            continue;
        lookup_of(entry->object)->index = lookup_of(entry->reference)->index = kept;
        mt_known_objects.items[kept++] = *entry;
    }
    mt_known_objects.count = kept;
    dead_count = 0;
}

/* Classes are looked up each time, since the job may import a framework at any point. */
static size_t register_objects(bool wants_missed) {
    if (dead_count > mt_known_objects.count / 2)
        drop_the_dead();
    PyObject *module = mt_module_class(), *optimizer = mt_optimizer_class();
    mt_objects classes = {0}, found = {0};
    MT_PUSH(classes, module);
    MT_PUSH(classes, optimizer);
    mt_list_framework_classes(&classes);
    size_t read = wants_missed ? mt_find_missed_instances(&classes, &found) : 0;
    mt_find_young_instances(&classes, &found);
    MT_EACH(object, found)
        mt_register(*object, mt_is_instance(*object, module)      ? MT_A_MODULE
                             : mt_is_instance(*object, optimizer) ? MT_AN_OPTIMIZER
                                                                  : MT_A_FRAMEWORK_OBJECT);
    MT_FREE(classes);
    MT_FREE(found);
    return read;
}

void mt_register_young_objects(void) {
    register_objects(false);
}

size_t mt_register_all_objects(void) {
    for (size_t i = 0; has_stale_names && i < mt_known_objects.count; i++)
        mt_known_objects.items[i].name_hash = 0;
    has_stale_names = false;
    return register_objects(true);
}

/* Other weak references' callbacks may run before ours, while the object is already being freed. */
PyObject *mt_registered_object(size_t index, mt_object_kind kind) {
    const mt_registered *entry = &mt_known_objects.items[index];
    bool is_wanted = entry->object && entry->kind == kind &&
                     mt_pointer_at(entry->reference, MT_WEAK_REFERENT) == entry->object &&
                     mt_has_references(entry->object);
    return is_wanted ? entry->object : NULL;
}

void mt_list_registered(mt_object_kind kind, mt_objects *objects) {
    for (size_t i = 0; i < mt_known_objects.count; i++)
        if (mt_registered_object(i, kind))
            MT_PUSH(*objects, mt_known_objects.items[i].object);
}

void mt_list_optimized(PyObject *optimizer, mt_objects *parameters) {
    PyObject *groups = mt_attribute(optimizer, MT_KEY("param_groups"));
    for (mt_items group = {.container = groups}; mt_next_item(&group);)
        for (mt_items each = {.container = mt_item(group.value, MT_KEY("params"))}; mt_next_item(&each);)
            MT_PUSH(*parameters, each.value);
}

/* In a forked child, whose trace has no names yet. Needs no GIL, and touches no entry. */
static void reset_in_child(void) {
    has_stale_names = true;
}
MT_LISTEN(forked, reset_in_child);
