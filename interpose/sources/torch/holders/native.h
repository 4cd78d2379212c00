/* PyTorch's own side of a tensor, a c10::TensorImpl, read as it lies. Python's getters would give every saved
 * tensor a Python object for life, and .grad_fn would rebuild a view's graph. Needs the GIL, and
 * mt_begin_reading_tensors. */
#pragma once

#include "interpose/sources/torch/labels/objects.h"

#include <stdint.h>

/* Call first. False if this PyTorch's graphs cannot be read, though its tensors may be. */
bool mt_connect_native_tensors(void);

/* NULL until the layout has been checked, against the first plain tensor that has memory. */
const void *mt_native_tensor(PyObject *wrapper);

/* Both are 0 unless it is on a GPU, or in a block on the host that the trace has. */
typedef struct {
    uint64_t address, size;
} mt_native_storage;
mt_native_storage mt_storage_of(const void *tensor);

/* The bytes of its own elements, which may be few of its storage's. */
uint64_t mt_bytes_in_view(PyObject *wrapper);

/* The rest are for when no other thread can change gradients or graphs. */

/* NULL if it has none. */
const void *mt_native_gradient(const void *tensor);
bool mt_has_graph(const void *tensor);

/* A new reference to the Python object of its node, or NULL. */
PyObject *mt_node_of_tensor(const void *tensor);

/* The tensor in one of a node's _raw_saved_* values; NULL if it has been released, or packed by a hook. */
const void *mt_saved_tensor(const PyObject *saved);

/* What gives an attribute of a node in C; NULL if its class has no such thing, or overrides it. */
const PyGetSetDef *mt_node_getter(const PyObject *node, PyObject *name);
