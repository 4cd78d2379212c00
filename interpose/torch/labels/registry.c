#include "interpose/torch/labels/registry.h"

#include "interpose/torch/labels/frameworks.h"
#include "interpose/torch/labels/heap.h"
#include "interpose/torch/modules.h"
#include "trace/address_map.h"

/* A weak reference has forgotten its object by the time that it calls back. */
typedef struct {
    PyObject *reference, *object;
} referent;

static mt_address_map by_object, by_reference;

PyObject *mt_module_class(void) {
    return mt_loaded("torch.nn.modules.module", "Module");
}

PyObject *mt_optimizer_class(void) {
    return mt_loaded("torch.optim", "Optimizer");
}

static void forget(PyObject *reference) {
    referent *dead = mt_map_find(&by_reference, (uintptr_t)reference, sizeof *dead);
    mt_registered *entry = dead ? mt_map_find(&by_object, (uintptr_t)dead->object, sizeof *entry) : NULL;
    if (entry && entry->is_named)
        mt_forget_module((uintptr_t)entry->object);
    if (entry)
        mt_map_remove(&by_object, entry, sizeof *entry);
    if (dead)
        mt_map_remove(&by_reference, dead, sizeof *dead);
    mt_pause_collector();
    mt_python()->Py_DecRef(reference);
    mt_resume_collector();
}

/* The job can get at this through weakref.getweakrefs, so it does not trust its argument. */
static PyObject *on_death(PyObject *self, PyObject *reference) {
    (void)self;
    if (mt_map_find(&by_reference, (uintptr_t)reference, sizeof(referent)))
        forget(reference);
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

mt_registered *mt_register(PyObject *object, mt_object_kind kind) {
    static uint32_t discoveries;
    mt_registered *entry = mt_map_find(&by_object, (uintptr_t)object, sizeof *entry);
    PyObject *reference = entry ? NULL : refer_weakly(object);
    if (!reference)
        return entry;
    referent *way_back = mt_map_enter(&by_reference, (uintptr_t)reference, sizeof *way_back);
    if (way_back) {
        way_back->object = object;
        entry = mt_map_enter(&by_object, (uintptr_t)object, sizeof *entry);
    }
    if (entry)
        *entry = (mt_registered){object, reference, ++discoveries, (uint8_t)kind, false};
    else
        forget(reference);
    return entry;
}

/* Classes are looked up each time, since the job may import a framework at any point. */
static size_t register_objects(bool wants_missed) {
    PyObject *module = mt_module_class(), *optimizer = mt_optimizer_class();
    mt_objects classes = {0}, found = {0};
    MT_PUSH(classes, module);
    MT_PUSH(classes, optimizer);
    mt_list_framework_classes(&classes);
    size_t read = wants_missed ? mt_find_missed_instances(&classes, &found) : 0;
    mt_find_young_instances(&classes, &found);
    for (size_t i = 0; i < found.count; i++)
        mt_register(found.items[i], mt_is_instance(found.items[i], module)      ? MT_A_MODULE
                                    : mt_is_instance(found.items[i], optimizer) ? MT_AN_OPTIMIZER
                                                                                : MT_A_FRAMEWORK_OBJECT);
    free(classes.items);
    free(found.items);
    return read;
}

/* Other weak references' callbacks may run before ours, while the object is already being freed. */
static bool is_alive(const mt_registered *entry) {
    return mt_pointer_at(entry->reference, MT_WEAK_REFERENT) == entry->object &&
           mt_has_references(entry->object);
}

void mt_list_registered(mt_object_kind kind, mt_objects *objects) {
    for (size_t i = 0; i < mt_map_capacity(&by_object); i++) {
        const mt_registered *entry = (const mt_registered *)mt_map_slot(&by_object, i, sizeof *entry);
        if (entry->object && entry->kind == kind && is_alive(entry))
            MT_PUSH(*objects, entry->object);
    }
}

void mt_register_young_objects(void) {
    register_objects(false);
}

size_t mt_register_all_objects(void) {
    return register_objects(true);
}
