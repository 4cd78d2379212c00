/* The job's modules, optimizers and frameworks' objects, known by weak references. Needs the GIL. */
#pragma once

#include "interpose/sources/torch/labels/objects.h"

typedef enum { MT_A_MODULE, MT_AN_OPTIMIZER, MT_A_FRAMEWORK_OBJECT } mt_object_kind;

typedef struct {
    PyObject *object, *reference; /* NULL once it has died */
    uint32_t name_hash;           /* of a module's name in the trace; 0 if it has none */
    uint32_t module;              /* its id there */
    uint8_t kind;
} mt_registered;

/* In order of discovery. An entry keeps its index until objects are next registered from the heap. */
typedef MT_LIST(mt_registered) mt_registry;
extern mt_registry mt_known_objects;

/* Registers the objects that were made since the last call. For the start of each collection. */
void mt_register_young_objects(void);

/* The same, and those that were missed. Returns how many older objects had to be read for that. */
size_t mt_register_all_objects(void);

/* The index of the object's entry, which is added if it is new. SIZE_MAX if memory ran out. */
size_t mt_register(PyObject *object, mt_object_kind kind);

/* The entry's object, if it is alive and of that kind. */
PyObject *mt_registered_object(size_t index, mt_object_kind kind);
void mt_list_registered(mt_object_kind kind, mt_objects *objects);

/* Adds the parameters in an optimizer's groups. */
void mt_list_optimized(PyObject *optimizer, mt_objects *parameters);

PyObject *mt_module_class(void);
PyObject *mt_optimizer_class(void);
