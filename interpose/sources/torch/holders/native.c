#include "interpose/sources/torch/holders/native.h"

#include "interpose/runtime/host_blocks.h"
#include "interpose/runtime/loader.h"
#include "interpose/sources/torch/labels/tensors.h"
#include "interpose/sources/torch/library.h"

#define LIBTORCH_PYTHON "libtorch_python.so"
#define WRAP_NODE "_ZN5torch8autograd18functionToPyObjectERK"

/* In words. A c10::TensorImpl's storage and a c10::StorageImpl's data both follow the counts of references,
 * which take two words before PyTorch 2.5 and one since. */
enum { SHORT_HEADER = 2, LONG_HEADER = 3, DEVICE_AFTER_DATA = 3, SIZE_AFTER_DATA = 4 };

enum { DEVICE_TYPE_CPU, DEVICE_TYPE_CUDA, SMALLEST_ADDRESS = 1 << 16, PYBIND_VALUE = 16 };

/* An at::Tensor is one pointer, to its c10::TensorImpl. */
static const void *(*node_of)(const void *const *tensor);
static const void *const *(*gradient_of)(const void *tensor);
/* Each release has one of these, by the kind of pointer that owns a node. */
static PyObject *(*wrap_shared)(const void *shared_ptr), *(*wrap_intrusive)(const void *intrusive_ptr);

static const PyGetSetDef *get_native, *get_bytes;
static size_t header;

bool mt_connect_native_tensors(void) {
    static bool is_connected;
    if (!is_connected) {
        get_native = mt_getter_of(mt_tensor_descriptor("_cdata"));
        get_bytes = mt_getter_of(mt_tensor_descriptor("nbytes"));
        node_of = mt_loaded_symbol(MT_LIBTORCH_CPU, "_ZN5torch8autograd4impl14grad_fn_unsafeERKN2at6TensorE");
        gradient_of = mt_loaded_symbol(MT_LIBC10, "_ZNK3c1010TensorImpl4gradEv");
        wrap_shared = mt_loaded_symbol(LIBTORCH_PYTHON, WRAP_NODE "St10shared_ptrINS0_4NodeEE");
        wrap_intrusive = mt_loaded_symbol(
            LIBTORCH_PYTHON, WRAP_NODE "N3c1013intrusive_ptrINS0_4NodeENS1_6detail34intrusive_target_default_"
                                       "null_typeIS3_EEEE");
    }
    is_connected = true;
    return node_of && gradient_of && (wrap_shared || wrap_intrusive);
}

static uint64_t number_from(const PyGetSetDef *getter, PyObject *wrapper) {
    ssize_t number = getter ? mt_take_number(getter->get(wrapper, getter->closure)) : 0;
    return number > 0 ? (uint64_t)number : 0;
}

static void check_layout(PyObject *wrapper, const uintptr_t *const *tensor) {
    static bool is_checked;
    mt_parts parts = {0};
    if (!is_checked)
        mt_add_parts(wrapper, &parts);
    const mt_tensor *plain = parts.dense.items;
    if (parts.dense.count == 1 && plain->tensor == wrapper && plain->storage) {
        size_t words = (uintptr_t)tensor[SHORT_HEADER] < SMALLEST_ADDRESS ? LONG_HEADER : SHORT_HEADER;
        const uintptr_t *data = (uintptr_t)tensor[words] < SMALLEST_ADDRESS ? NULL : tensor[words] + words;
        is_checked = true;
        if (data && *data == plain->storage && data[SIZE_AFTER_DATA] < MT_MAX_SIZE &&
            (uint8_t)data[DEVICE_AFTER_DATA] == (plain->is_on_host ? DEVICE_TYPE_CPU : DEVICE_TYPE_CUDA))
            header = words;
    }
    mt_free_parts(&parts);
}

const void *mt_native_tensor(PyObject *wrapper) {
    const void *tensor = (const void *)number_from(get_native, wrapper);
    if (tensor && !header)
        check_layout(wrapper, tensor);
    return header ? tensor : NULL;
}

mt_native_storage mt_storage_of(const void *tensor) {
    const uintptr_t *storage = header ? ((const uintptr_t *const *)tensor)[header] : NULL;
    const uintptr_t *data = storage ? storage + header : NULL;
    if (!data || !*data || !data[SIZE_AFTER_DATA] || data[SIZE_AFTER_DATA] >= MT_MAX_SIZE)
        return (mt_native_storage){0};
    if ((uint8_t)data[DEVICE_AFTER_DATA] == DEVICE_TYPE_CUDA)
        return (mt_native_storage){*data, data[SIZE_AFTER_DATA]};
    mt_host_block block;
    return (uint8_t)data[DEVICE_AFTER_DATA] == DEVICE_TYPE_CPU && mt_find_host_block(*data, &block)
               ? (mt_native_storage){block.address, block.size}
               : (mt_native_storage){0};
}

uint64_t mt_bytes_in_view(PyObject *wrapper) {
    return number_from(get_bytes, wrapper);
}

/* An undefined tensor points to one that has no storage. */
static const void *unless_undefined(const void *tensor) {
    return header && tensor && ((const void *const *)tensor)[header] ? tensor : NULL;
}

const void *mt_native_gradient(const void *tensor) {
    return unless_undefined(*gradient_of(tensor));
}

bool mt_has_graph(const void *tensor) {
    return unless_undefined(tensor) && node_of(&tensor);
}

/* An intrusive_ptr is only the node's address. A node that shared_ptrs own has a weak_ptr to itself after its
 * vtable, which is laid out as they are. */
PyObject *mt_node_of_tensor(const void *tensor) {
    const void *const *node = node_of(&tensor);
    if (!node)
        return NULL;
    if (!wrap_shared)
        return wrap_intrusive(&node);
    return node[1] == node ? wrap_shared(&node[1]) : NULL;
}

/* A torch::autograd::SavedVariable begins with its tensor. */
const void *mt_saved_tensor(const PyObject *saved) {
    const void *const *variable = mt_pointer_at(saved, PYBIND_VALUE);
    return variable ? unless_undefined(*variable) : NULL;
}

const PyGetSetDef *mt_node_getter(const PyObject *node, PyObject *name) {
    return name ? mt_getter_of(mt_python()->_PyType_Lookup(mt_type_of(node), name)) : NULL;
}
