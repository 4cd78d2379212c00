/* Finds the memory behind a Python value, through the C getters of PyTorch's own base class, whatever a
 * subclass overrides. Needs the GIL, and keeps it unless a function says otherwise. */
#pragma once

#include "interpose/sources/torch/labels/objects.h"
#include "trace/records.h"

/* A plain, dense tensor on a GPU or the CPU. */
typedef struct {
    PyObject *tensor;
    uint64_t storage; /* its address; 0 if it is empty */
    uint64_t offset, elements, width;
    uint32_t dtype, dimensions; /* dtype is a string's id */
    int64_t sizes[MT_MAX_DIMENSIONS];
    bool is_on_host;
} mt_tensor;

typedef struct {
    MT_LIST(mt_tensor) dense;
    mt_objects sparse;
} mt_parts;

/* Call first. False if this PyTorch lacks a getter. */
bool mt_connect_tensors(PyObject *tensor_class);

/* The descriptor of a getter or method of the base class. */
PyObject *mt_tensor_descriptor(const char *name);

/* Turns __torch_function__ and __torch_dispatch__ off for the calling thread. The rest need that, and an
 * entered guard. End it whatever the result. */
bool mt_begin_reading_tensors(void);
void mt_end_reading_tensors(void);

bool mt_is_tensor(const PyObject *object);

/* Adds the tensors that hold a value's bytes: itself, or those in a container, or those in a wrapper such as
 * a shard or a quantised weight. */
void mt_add_parts(PyObject *value, mt_parts *parts);
void mt_free_parts(mt_parts *parts);

/* These take any tensor. */
bool mt_requires_grad(PyObject *tensor);
uint64_t mt_element_size(PyObject *tensor);
uint64_t mt_elements_on_meta_device(PyObject *tensor); /* 0 if it is elsewhere */
unsigned mt_device_of(PyObject *tensor);

/* A new reference, or NULL. Only where gradients.h allows. */
PyObject *mt_gradient_of(PyObject *tensor);

/* New references to a sparse tensor's indices and values, or NULL. This lets go of the GIL. */
void mt_split_sparse(PyObject *tensor, PyObject *halves[2]);
