#include "interpose/sources/torch/script_error.h"

#include "interpose/runtime/process.h"
#include "interpose/sources/torch/labels/objects.h"

#include <string.h>

enum { DEEPEST_CONTEXT = 16 };

/* PyTorch's own error, CUDA's, and those of cuBLAS, cuDNN and NCCL, whose message gives no reason. */
static const char *const signs[] = {"out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED",
                                    "unhandled cuda error", "unable to find an engine"};

static bool is_oom(PyObject *error) {
    if (strstr(mt_pointer_at(mt_type_of(error), MT_TYPE_NAME), "OutOfMemory"))
        return true;
    bool has_sign = false;
    mt_items each = {.container = mt_python()->PyObject_GetAttrString(error, "args")};
    while (!has_sign && mt_next_item(&each))
        for (size_t i = 0; i < sizeof signs / sizeof *signs && mt_text_in(each.value); i++)
            has_sign |= strcasestr(mt_text_in(each.value), signs[i]) != NULL;
    mt_take_result(each.container);
    return has_sign;
}

bool mt_may_have_died_of_oom(void) {
    PyObject *error = mt_loaded("sys", "last_value");
    /* multiprocessing and Hydra catch every error, print its traceback, and exit. */
    if (!error)
        return mt_began_as_worker() || mt_loaded("hydra._internal.utils", "run_and_report");
    for (int depth = 0;
         error && depth < DEEPEST_CONTEXT && mt_type_flags(mt_type_of(error)) & MT_TYPE_IS_EXCEPTION;
         depth++) {
        if (is_oom(error))
            return true;
        error = mt_python()->PyException_GetContext(error);
        mt_python()->Py_DecRef(error);
    }
    return false;
}
