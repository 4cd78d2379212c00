#include "interpose/sources/torch/labels/tensors.h"

#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/labels/frameworks.h"

#include <string.h>

/* Bounds on the search of one value: a module's argument may be a list of millions of numbers. */
enum { DEEPEST_NESTING = 4, MOST_ITEMS = 1 << 14 };

#define GETTERS(F)                                                                                           \
    F(is_cuda) F(is_cpu) F(is_meta) F(layout) F(shape) F(dtype) F(requires_grad) F(is_leaf) F(grad)
#define METHODS(F) F(data_ptr) F(storage_offset) F(element_size) F(get_device) F(_indices) F(_values)

static struct {
#define DECLARE(name) PyObject *name;
    GETTERS(DECLARE) METHODS(DECLARE)
#undef DECLARE
} base;

static PyObject *base_class, *plain_dispatch, *strided, *sparse_coo;

static const char *const switch_names[] = {"DisableTorchFunction", "_DisableTorchDispatch"};
static PyObject *switches[2];

/* Cached for one walk only, since a forked child's ids start again. */
typedef struct {
    PyObject *object;
    uint32_t name, width;
} known_dtype;
static known_dtype dtypes[16];

PyObject *mt_tensor_descriptor(const char *name) {
    return mt_item_named((PyObject *)mt_pointer_at(base_class, MT_TYPE_ATTRIBUTES), name);
}

static PyObject *dispatch_of(const void *class) {
    PyObject *name = MT_KEY("__torch_dispatch__");
    return name ? mt_python()->_PyType_Lookup(class, name) : NULL;
}

bool mt_connect_tensors(PyObject *tensor_class) {
    base_class = (PyObject *)mt_pointer_at(tensor_class, MT_TYPE_BASE);
    plain_dispatch = dispatch_of(tensor_class);
    strided = mt_loaded("torch", "strided");
    sparse_coo = mt_loaded("torch", "sparse_coo");
    bool has_all = strided && sparse_coo;
#define FIND_GETTER(name) has_all &= mt_getter_of(base.name = mt_tensor_descriptor(#name)) != NULL;
#define FIND_METHOD(name) has_all &= (base.name = mt_tensor_descriptor(#name)) != NULL;
    GETTERS(FIND_GETTER)
    METHODS(FIND_METHOD)
#undef FIND_GETTER
#undef FIND_METHOD
    /* data_ptr() would make a copy-on-write tensor copy itself. */
    PyObject *const_data_ptr = mt_tensor_descriptor("const_data_ptr");
    base.data_ptr = const_data_ptr ? const_data_ptr : base.data_ptr;
    return has_all;
}

bool mt_begin_reading_tensors(void) {
    const mt_python_api *python = mt_python();
    memset(dtypes, 0, sizeof dtypes);
    for (size_t i = 0; i < sizeof switches / sizeof *switches; i++) {
        switches[i] = mt_call_loaded("torch._C", switch_names[i]);
        if (!mt_take_result(switches[i] ? python->PyObject_CallMethod(switches[i], "__enter__", NULL) : NULL))
            return false;
    }
    return true;
}

void mt_end_reading_tensors(void) {
    const mt_python_api *python = mt_python();
    for (size_t i = sizeof switches / sizeof *switches; i-- > 0; switches[i] = NULL) {
        if (switches[i])
            mt_take_result(python->PyObject_CallMethod(switches[i], "__exit__", "OOO", python->none,
                                                       python->none, python->none));
        python->Py_DecRef(switches[i]);
    }
}

bool mt_is_tensor(const PyObject *object) {
    return mt_is_instance(object, base_class);
}

static PyObject *get(PyObject *descriptor, PyObject *tensor) {
    const PyGetSetDef *getter = mt_getter_of(descriptor);
    return getter->get(tensor, getter->closure);
}

static PyObject *call(PyObject *method, PyObject *tensor) {
    return mt_python()->PyObject_CallFunctionObjArgs(method, tensor, NULL);
}

/* For a value that lasts as long as PyTorch does: a truth value, a layout or a dtype. */
static PyObject *get_constant(PyObject *descriptor, PyObject *tensor) {
    PyObject *value = get(descriptor, tensor);
    return mt_take_result(value) ? value : NULL;
}

static bool is_true(PyObject *descriptor, PyObject *tensor) {
    return mt_take_number(get(descriptor, tensor)) == 1;
}

bool mt_requires_grad(PyObject *tensor) {
    return is_true(base.requires_grad, tensor);
}

uint64_t mt_element_size(PyObject *tensor) {
    ssize_t size = mt_take_number(call(base.element_size, tensor));
    return size > 0 ? (uint64_t)size : 0;
}

unsigned mt_device_of(PyObject *tensor) {
    ssize_t index = mt_take_number(call(base.get_device, tensor));
    return index >= 0 && index < MT_HOST_DEVICE ? (unsigned)index : MT_HOST_DEVICE;
}

/* Reading .grad of a tensor that is not a leaf would raise a warning. */
PyObject *mt_gradient_of(PyObject *tensor) {
    PyObject *gradient = is_true(base.is_leaf, tensor) ? get(base.grad, tensor) : NULL;
    if (mt_is_tensor(gradient))
        return gradient;
    mt_take_result(gradient);
    return NULL;
}

void mt_split_sparse(PyObject *tensor, PyObject *halves[2]) {
    halves[0] = call(base._indices, tensor);
    halves[1] = halves[0] ? call(base._values, tensor) : NULL;
    mt_python()->PyErr_Clear();
}

static const known_dtype *dtype_of(PyObject *tensor) {
    const mt_python_api *python = mt_python();
    PyObject *object = get_constant(base.dtype, tensor);
    known_dtype *known = &dtypes[(uintptr_t)object / 16 % (sizeof dtypes / sizeof *dtypes)];
    if (!object || known->object == object)
        return object ? known : NULL;
    PyObject *text = python->PyObject_Repr(object);
    const char *name = text ? python->PyUnicode_AsUTF8(text) : NULL, *dot = name ? strchr(name, '.') : NULL;
    uint32_t id = dot ? mt_define_string(dot + 1) : 0;
    mt_take_result(text);
    *known = (known_dtype){object, id, (uint32_t)mt_element_size(tensor)};
    return known;
}

static bool read_shape(PyObject *tensor, mt_tensor *facts) {
    PyObject *shape = get(base.shape, tensor);
    facts->elements = 1;
    bool is_known = true;
    for (mt_items each = {.container = shape}; is_known && mt_next_item(&each); facts->dimensions++) {
        mt_python()->Py_IncRef(each.value);
        ssize_t size = mt_take_number(each.value);
        is_known = size >= 0;
        facts->elements *= (uint64_t)size;
        if (facts->dimensions < MT_MAX_DIMENSIONS)
            facts->sizes[facts->dimensions] = size;
    }
    return mt_take_result(shape) && is_known;
}

uint64_t mt_elements_on_meta_device(PyObject *tensor) {
    mt_tensor facts = {0};
    bool is_plain = dispatch_of(mt_type_of(tensor)) == plain_dispatch;
    return is_plain && is_true(base.is_meta, tensor) && read_shape(tensor, &facts) ? facts.elements : 0;
}

/* A nested tensor has no shape, and one inside vmap no address: PyTorch raises, and they are passed over. */
static void add_plain(PyObject *tensor, mt_parts *parts) {
    mt_tensor facts = {tensor, .is_on_host = !is_true(base.is_cuda, tensor)};
    if (facts.is_on_host && !is_true(base.is_cpu, tensor))
        return;
    PyObject *layout = get_constant(base.layout, tensor);
    if (layout == sparse_coo)
        MT_PUSH(parts->sparse, tensor);
    ssize_t address = layout == strided ? mt_take_number(call(base.data_ptr, tensor)) : -1;
    ssize_t first = address >= 0 ? mt_take_number(call(base.storage_offset, tensor)) : -1;
    const known_dtype *dtype = first >= 0 && read_shape(tensor, &facts) ? dtype_of(tensor) : NULL;
    if (!dtype)
        return;
    facts.dtype = dtype->name;
    facts.width = dtype->width;
    facts.offset = (uint64_t)first * facts.width;
    facts.storage = mt_less((uint64_t)address, facts.offset);
    MT_PUSH(parts->dense, facts);
}

static void add_value(PyObject *value, int depth, int *items_left, mt_parts *parts);

/* Searches a wrapper's slots and attributes for its inner tensors. __tensor_flatten__ may be the job's
 * code. */
static void add_wrapped(PyObject *wrapper, int depth, int *items_left, mt_parts *parts) {
    size_t before = parts->dense.count;
    mt_objects slots = {0};
    mt_list_slots(wrapper, &slots);
    MT_EACH(slot, slots)
        add_value(*slot, depth + 1, items_left, parts);
    MT_FREE(slots);
    PyObject *attributes = parts->dense.count == before ? mt_attributes(wrapper) : NULL;
    for (mt_items each = {.container = attributes}; mt_next_item(&each);)
        if (!mt_kind_of_weights_attribute(each.key))
            add_value(each.value, depth + 1, items_left, parts);
}

static void add_value(PyObject *value, int depth, int *items_left, mt_parts *parts) {
    if (depth > DEEPEST_NESTING || --*items_left < 0)
        return;
    if (!mt_is_tensor(value)) {
        for (mt_items each = {.container = value}; *items_left > 0 && mt_next_item(&each);)
            add_value(each.value, depth + 1, items_left, parts);
    } else if (dispatch_of(mt_type_of(value)) == plain_dispatch) {
        add_plain(value, parts);
    } else {
        add_wrapped(value, depth, items_left, parts);
    }
}

void mt_add_parts(PyObject *value, mt_parts *parts) {
    add_value(value, 0, &(int){MOST_ITEMS}, parts);
}

void mt_free_parts(mt_parts *parts) {
    MT_FREE(parts->dense);
    MT_FREE(parts->sparse);
}
