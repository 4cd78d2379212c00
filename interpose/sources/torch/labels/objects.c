#include "interpose/sources/torch/labels/objects.h"

#include "base/text.h"

#include <sys/mman.h>
#include <unistd.h>

void mt_free_pages(void *items, size_t size) {
    enum { LARGEST_KEPT = 64 << 10 };
    if (size > LARGEST_KEPT) {
        size_t page = (size_t)getpagesize(), skipped = -(uintptr_t)items % page;
        madvise((char *)items + skipped, (size - skipped) / page * page, MADV_DONTNEED);
        /* Freeing a large block whole would raise glibc's mmap threshold for the job too. */
        void *shrunk = realloc(items, 1);
        items = shrunk ? shrunk : items;
    }
    free(items);
}

static bool has_flag(const PyObject *object, unsigned long flags) {
    return object && (mt_type_flags(mt_type_of(object)) & flags);
}

bool mt_is_instance(const PyObject *object, const PyObject *class) {
    return object && has_flag(class, MT_TYPE_IS_TYPE) &&
           mt_python()->PyType_IsSubtype(mt_type_of(object), class);
}

bool mt_is_dict(const PyObject *object) {
    return has_flag(object, MT_TYPE_IS_DICT);
}

/* Only a class that was made in C has its module in this name. */
bool mt_is_native_to_torch(const PyObject *object) {
    return object && mt_starts_with(mt_pointer_at(mt_type_of(object), MT_TYPE_NAME), "torch.");
}

bool mt_is_text(PyObject *object, const char *text) {
    return has_flag(object, MT_TYPE_IS_TEXT) &&
           mt_python()->PyUnicode_CompareWithASCIIString(object, text) == 0;
}

bool mt_is_of_type(const PyObject *object, const char *name) {
    return object && strcmp(mt_pointer_at(mt_type_of(object), MT_TYPE_NAME), name) == 0;
}

const char *mt_text_in(PyObject *object) {
    const char *text = has_flag(object, MT_TYPE_IS_TEXT) ? mt_python()->PyUnicode_AsUTF8(object) : NULL;
    if (!text)
        mt_python()->PyErr_Clear();
    return text;
}

/* From CPython 3.11 on, an argument that is a cell has only one place. */
void mt_list_local_names(PyObject *code, mt_objects *names) {
    static const char *const lists[] = {"co_varnames", "co_cellvars", "co_freevars"};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        PyObject *list = mt_python()->PyObject_GetAttrString(code, lists[i]);
        size_t shared = i == 1 && mt_python()->layout->object_frame ? names->count : 0;
        for (mt_items each = {.container = list}; mt_next_item(&each);) {
            size_t same = 0;
            while (same < shared && names->items[same] != each.value)
                same++;
            if (same == shared)
                MT_PUSH(*names, each.value);
        }
        if (!mt_take_result(list))
            return;
    }
}

PyObject *mt_attributes(PyObject *object) {
    PyObject **dict = object ? mt_python()->_PyObject_GetDictPtr(object) : NULL;
    return dict ? *dict : NULL;
}

static PyObject *unless_none(PyObject *value) {
    return value == mt_python()->none ? NULL : value;
}

PyObject *mt_item(PyObject *dict, PyObject *key) {
    return key && mt_is_dict(dict) ? unless_none(mt_python()->PyDict_GetItem(dict, key)) : NULL;
}

PyObject *mt_item_named(PyObject *dict, const char *key) {
    return mt_is_dict(dict) ? unless_none(mt_python()->PyDict_GetItemString(dict, key)) : NULL;
}

PyObject *mt_attribute(PyObject *object, PyObject *name) {
    return mt_item(mt_attributes(object), name);
}

PyObject *mt_loaded(const char *module, const char *name) {
    return mt_item_named(mt_attributes(mt_item_named(mt_python()->PyImport_GetModuleDict(), module)), name);
}

PyObject *mt_call_loaded(const char *module, const char *name) {
    PyObject *function = mt_loaded(module, name);
    return function ? mt_python()->PyObject_CallFunction(function, NULL) : NULL;
}

bool mt_is_container(const PyObject *object) {
    return has_flag(object, MT_TYPE_IS_DICT | MT_TYPE_IS_LIST | MT_TYPE_IS_TUPLE);
}

bool mt_next_item(mt_items *items) {
    const mt_python_api *python = mt_python();
    PyObject *container = items->container;
    if (mt_is_dict(container))
        return python->PyDict_Next(container, &items->cursor, &items->key, &items->value);
    if (has_flag(container, MT_TYPE_IS_LIST) && items->cursor < python->PyList_Size(container))
        items->value = python->PyList_GetItem(container, items->cursor++);
    else if (has_flag(container, MT_TYPE_IS_TUPLE) && items->cursor < python->PyTuple_Size(container))
        items->value = python->PyTuple_GetItem(container, items->cursor++);
    else
        return false;
    return true;
}

void mt_list_slots(const PyObject *object, mt_objects *values) {
    for (const void *type = mt_type_of(object); type && mt_type_flags(type) & MT_TYPE_IS_ON_HEAP;
         type = mt_pointer_at(type, MT_TYPE_BASE))
        for (const PyMemberDef *slot = mt_pointer_at(type, MT_TYPE_MEMBERS); slot && slot->name; slot++)
            if (slot->type == MT_MEMBER_IS_SLOT)
                MT_PUSH(*values, (PyObject *)mt_pointer_at(object, (size_t)slot->offset));
}

bool mt_take_result(PyObject *result) {
    if (result)
        mt_python()->Py_DecRef(result);
    else
        mt_python()->PyErr_Clear();
    return result != NULL;
}

ssize_t mt_take_number(PyObject *result) {
    ssize_t number = has_flag(result, MT_TYPE_IS_INT) ? mt_python()->PyLong_AsSsize_t(result) : -1;
    if (mt_take_result(result) && number == -1)
        mt_python()->PyErr_Clear();
    return number;
}
