/* The job's own CPython, found by name: we link none. */
#pragma once

#include "interpose/stack/python_layouts.h"

#include <stddef.h>
#include <sys/types.h>

typedef struct PyObject PyObject;

typedef struct {
    const char *name;
    PyObject *(*call)(PyObject *self, PyObject *arguments);
    int flags;
    const char *doc;
} PyMethodDef;

typedef struct {
    const char *name;
    PyObject *(*get)(PyObject *self, void *closure);
    int (*set)(PyObject *self, PyObject *value, void *closure);
    const char *doc;
    void *closure;
} PyGetSetDef;

typedef struct {
    const char *name;
    int type;
    ssize_t offset;
    int flags;
    const char *doc;
} PyMemberDef;

enum { MT_METH_VARARGS = 1, MT_METH_ONE_ARGUMENT = 8, MT_MEMBER_IS_SLOT = 16 };

#define MT_PYTHON_FUNCTIONS(F)                                                                               \
    F(const char *, Py_GetVersion, (void))                                                                   \
    F(int, Py_IsInitialized, (void))                                                                         \
    F(int, Py_AddPendingCall, (int (*)(void *), void *))                                                     \
    F(void, Py_DecRef, (PyObject *))                                                                         \
    F(void, Py_IncRef, (PyObject *))                                                                         \
    F(PyObject *, Py_BuildValue, (const char *, ...))                                                        \
    F(int, PyArg_ParseTuple, (PyObject *, const char *, ...))                                                \
    F(const char *, PyBytes_AsString, (PyObject *))                                                          \
    F(ssize_t, PyBytes_Size, (PyObject *))                                                                   \
    F(PyObject *, PyCMethod_New, (PyMethodDef *, PyObject *, PyObject *, void *))                            \
    F(int, PyCode_Addr2Line, (const void *, int))                                                            \
    F(PyObject *, PyDict_GetItem, (PyObject *, PyObject *))                                                  \
    F(PyObject *, PyDict_GetItemString, (PyObject *, const char *))                                          \
    F(int, PyDict_Next, (PyObject *, ssize_t *, PyObject **, PyObject **))                                   \
    F(void, PyErr_Clear, (void))                                                                             \
    F(void, PyEval_RestoreThread, (void *))                                                                  \
    F(void *, PyEval_SaveThread, (void))                                                                     \
    F(PyObject *, PyException_GetContext, (PyObject *))                                                      \
    F(PyObject *, PyException_GetTraceback, (PyObject *))                                                    \
    F(int, PyGILState_Ensure, (void))                                                                        \
    F(void *, PyGILState_GetThisThreadState, (void))                                                         \
    F(void, PyGILState_Release, (int))                                                                       \
    F(PyObject *, PyImport_GetModuleDict, (void))                                                            \
    F(PyObject *, PyImport_ImportModule, (const char *))                                                     \
    F(void *, PyInterpreterState_Main, (void))                                                               \
    F(const void *, PyInterpreterState_ThreadHead, (void *))                                                 \
    F(int, PyList_Append, (PyObject *, PyObject *))                                                          \
    F(PyObject *, PyList_GetItem, (PyObject *, ssize_t))                                                     \
    F(PyObject *, PyList_New, (ssize_t))                                                                     \
    F(ssize_t, PyList_Size, (PyObject *))                                                                    \
    F(ssize_t, PyLong_AsSsize_t, (PyObject *))                                                               \
    F(PyObject *, PyObject_CallFunction, (PyObject *, const char *, ...))                                    \
    F(PyObject *, PyObject_CallFunctionObjArgs, (PyObject *, ...))                                           \
    F(PyObject *, PyObject_CallMethod, (PyObject *, const char *, const char *, ...))                        \
    F(int, PyObject_GC_IsTracked, (PyObject *))                                                              \
    F(PyObject *, PyObject_GetAttrString, (PyObject *, const char *))                                        \
    F(PyObject *, PyObject_Repr, (PyObject *))                                                               \
    F(const void *, PyThreadState_Next, (const void *))                                                      \
    F(PyObject *, PyTuple_GetItem, (PyObject *, ssize_t))                                                    \
    F(ssize_t, PyTuple_Size, (PyObject *))                                                                   \
    F(int, PyType_IsSubtype, (const void *, const void *))                                                   \
    F(PyObject *, PyUnicode_AsEncodedString, (PyObject *, const char *, const char *))                       \
    F(const char *, PyUnicode_AsUTF8, (PyObject *))                                                          \
    F(int, PyUnicode_CompareWithASCIIString, (PyObject *, const char *))                                     \
    F(PyObject *, PyUnicode_EncodeFSDefault, (PyObject *))                                                   \
    F(PyObject *, PyUnicode_InternFromString, (const char *))                                                \
    F(PyObject *, PyWeakref_NewRef, (PyObject *, PyObject *))                                                \
    F(PyObject **, _PyObject_GetDictPtr, (PyObject *))                                                       \
    F(PyObject *, _PyType_Lookup, (const void *, PyObject *))

typedef struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define MT_MEMBER(result, name, parameters) result(*name) parameters;
    MT_PYTHON_FUNCTIONS(MT_MEMBER)
#undef MT_MEMBER
    void *(*running_thread)(void);
    void *code_type, *getter_type;
    PyObject *none, *false_value, *module_type;
    const mt_python_layout *layout;
} mt_python_api;

/* NULL in a process without Python, or with an unsupported one, which is warned of once. */
const mt_python_api *mt_python(void);

/* What mt_python() gives, once it has been called. */
extern const mt_python_api *mt_found_python;

/* Only where mt_python() is not NULL. */
bool mt_holds_gil(void);

static inline const void *mt_pointer_at(const void *base, size_t offset) {
    return *(const void *const *)((const char *)base + offset);
}

static inline const void *mt_type_of(const PyObject *object) {
    return mt_pointer_at(object, MT_OBJECT_TYPE);
}

static inline unsigned long mt_type_flags(const void *type) {
    return *(const unsigned long *)((const char *)type + MT_TYPE_FLAGS);
}

/* An object with no references is being freed. */
static inline bool mt_has_references(const PyObject *object) {
    return *(const ssize_t *)object != 0;
}

/* What a descriptor for an attribute that is computed in C calls; NULL for any other object, and for NULL. */
const PyGetSetDef *mt_getter_of(const PyObject *descriptor);
