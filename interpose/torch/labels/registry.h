/* The job's modules, optimizers and frameworks' objects, known by weak references. Needs the GIL. */
#pragma once

#include "interpose/torch/labels/objects.h"

typedef enum { MT_A_MODULE, MT_AN_OPTIMIZER, MT_A_FRAMEWORK_OBJECT } mt_object_kind;

typedef struct {
    PyObject *object, *reference;
    uint32_t number; /* in order of discovery */
    uint8_t kind;
    bool is_named; /* the trace must then hear of its death */
} mt_registered;

/* Takes on those that were made since the last call. For the start of each collection. */
void mt_register_young_objects(void);

/* The same, and those that were missed. Returns how many older objects had to be read for that. */
size_t mt_register_all_objects(void);

/* The object's entry, which is added if it is new. NULL if memory ran out. Adding moves other entries. */
mt_registered *mt_register(PyObject *object, mt_object_kind kind);

/* The living ones, in no order. */
void mt_list_registered(mt_object_kind kind, mt_objects *objects);

PyObject *mt_module_class(void);
PyObject *mt_optimizer_class(void);
