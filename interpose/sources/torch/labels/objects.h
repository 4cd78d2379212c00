/* Reads Python objects as they lie in memory, so that no __getattr__, property or __iter__ of the job's runs.
 * Everything here needs the GIL, takes NULL for "no such object", and gives borrowed references. */
#pragma once

#include "base/list.h"
#include "interpose/stack/python_api.h"

typedef MT_LIST(PyObject *) mt_objects;

/* Appends a value to a list, and is false if memory ran out. */
#define MT_PUSH(list, ...)                                                                                   \
    __extension__({                                                                                          \
        __typeof__(*(list).items) value_ = (__VA_ARGS__), *added_ = MT_TRY_APPEND(list);                     \
        if (added_)                                                                                          \
            *added_ = value_;                                                                                \
        added_ != NULL;                                                                                      \
    })

/* Frees a list and returns its pages to the kernel. malloc would keep them, as part of the job's memory. */
#define MT_FREE(list) mt_free_pages((list).items, (list).count * sizeof *(list).items)
#define MT_FREE_MAP(map, entry) mt_free_pages((map).slots, mt_map_capacity(&(map)) * sizeof(entry))
void mt_free_pages(void *items, size_t size);

/* The interned string of a literal, made once. */
#define MT_KEY(literal)                                                                                      \
    __extension__({                                                                                          \
        static PyObject *key_;                                                                               \
        key_ ? key_ : (key_ = mt_python()->PyUnicode_InternFromString(literal));                             \
    })

/* By its real type: isinstance() would wake a lazy proxy. */
bool mt_is_instance(const PyObject *object, const PyObject *class);
bool mt_is_dict(const PyObject *object);
bool mt_is_text(PyObject *object, const char *text);

/* By the name of a class that is written in C. */
bool mt_is_of_type(const PyObject *object, const char *name);
#define MT_FUNCTION_CACHE_TYPE "functools._lru_cache_wrapper"

/* A string's text, which lasts as long as it does; NULL for anything else. */
const char *mt_text_in(PyObject *object);

/* Adds the names of a code object's variables, in the order in which its frames keep them. */
void mt_list_local_names(PyObject *code, mt_objects *names);

/* Whether its class is one of PyTorch's in C++, and no Python subclass, so that its methods may run. */
bool mt_is_native_to_torch(const PyObject *object);

/* An instance's own dictionary. */
PyObject *mt_attributes(PyObject *object);

/* These give NULL for None too. */
PyObject *mt_item(PyObject *dict, PyObject *key);
PyObject *mt_item_named(PyObject *dict, const char *key);
PyObject *mt_attribute(PyObject *object, PyObject *name);

/* A member of a module that the job has imported, and a new reference to what calling it gives. */
PyObject *mt_loaded(const char *module, const char *name);
PyObject *mt_call_loaded(const char *module, const char *name);

/* Goes through a list, a tuple or a dictionary's values; anything else has no items. Start it as {object}. */
typedef struct {
    PyObject *container;
    ssize_t cursor;
    PyObject *key, *value;
} mt_items;
bool mt_is_container(const PyObject *object);
bool mt_next_item(mt_items *items);

/* Adds what is in an instance's __slots__. */
void mt_list_slots(const PyObject *object, mt_objects *values);

/* Releases the result of a call, and gives the whole number that it was; -1 if it failed. */
ssize_t mt_take_number(PyObject *result);

/* Releases the result of a call, and gives whether it succeeded. A failure's exception is cleared. */
bool mt_take_result(PyObject *result);
