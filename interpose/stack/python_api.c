#include "interpose/stack/python_api.h"

#include "base/releases.h"
#include "interpose/runtime/message.h"
#include "interpose/runtime/quick_path.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static mt_python_api api;
MT_QUICK_DATA const mt_python_api *mt_found_python;

static void find_python(void) {
    bool complete = true;
#define FIND(result, name, parameters) complete &= (api.name = dlsym(RTLD_DEFAULT, #name)) != NULL;
    MT_PYTHON_FUNCTIONS(FIND)
#undef FIND
    api.running_thread = dlsym(RTLD_DEFAULT, "PyThreadState_GetUnchecked");
    if (!api.running_thread) /* Its name before 3.13. */
        api.running_thread = dlsym(RTLD_DEFAULT, "_PyThreadState_UncheckedGet");
    api.code_type = dlsym(RTLD_DEFAULT, "PyCode_Type");
    api.getter_type = dlsym(RTLD_DEFAULT, "PyGetSetDescr_Type");
    api.module_type = dlsym(RTLD_DEFAULT, "PyModule_Type");
    api.none = dlsym(RTLD_DEFAULT, "_Py_NoneStruct");
    api.false_value = dlsym(RTLD_DEFAULT, "_Py_FalseStruct");
    dlerror();
    if (!api.Py_GetVersion)
        return;

    const char *version = api.Py_GetVersion();
    api.layout = mt_python_layout_for(version);
    bool is_usable =
        complete && api.layout && api.running_thread && api.code_type && api.none && api.false_value;
    mt_found_python = is_usable ? &api : NULL;
    if (!is_usable)
        mt_say(
            "Python %.*s is not supported, so lines, modules and roles are left out; totals are still right. "
            "Use " MT_KNOWN_PYTHONS ", with the GIL.",
            (int)strcspn(version, " "), version);
}

const mt_python_api *mt_python(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_python);
    return mt_found_python;
}

/* Not PyGILState_Check, which always says yes once there has been a second interpreter. */
bool mt_holds_gil(void) {
    const void *own = api.PyGILState_GetThisThreadState();
    return own && own == api.running_thread();
}

const PyGetSetDef *mt_getter_of(const PyObject *descriptor) {
    bool is_getter = descriptor && mt_type_of(descriptor) == api.getter_type;
    return is_getter ? mt_pointer_at(descriptor, MT_DESCRIPTOR_DEFINITION) : NULL;
}
