#include "interpose/sources/torch/labels/labeller.h"

#include "interpose/runtime/process.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/labels/gradients.h"
#include "interpose/sources/torch/labels/heap.h"
#include "interpose/sources/torch/labels/registry.h"
#include "interpose/sources/torch/labels/snapshot.h"
#include "interpose/sources/torch/labels/tensors.h"
#include "interpose/sources/torch/library.h"
#include "interpose/sources/torch/safe_points.h"

#include <stdlib.h>
#include <string.h>

/* Looking at an object of the heap costs about this many times less than reading a module or a tensor. */
enum { HEAP_OBJECTS_IN_A_READ = 100 };

static bool is_loaded, has_named_folder;
static int said_has_optimizer = -1;
static enum { NOT_ASKED, ASKED_IN_EVAL, ASKED_IN_TRAINING } said_checkpoints;

/* The entry in gc.callbacks is a C function, so no bytecode runs for it. */
static PyObject *on_collection(PyObject *self, PyObject *arguments) {
    (void)self;
    const char *phase;
    PyObject *details;
    if (!mt_python()->PyArg_ParseTuple(arguments, "sO", &phase, &details))
        return NULL;
    mt_this_thread.is_collecting = strcmp(phase, "start") == 0;
    if (!mt_is_recording() || mt_is_worker() || !mt_python()->Py_IsInitialized())
        mt_forget_heap();
    else if (mt_this_thread.is_collecting)
        mt_register_young_objects();
    return mt_python()->Py_BuildValue("");
}

static PyObject *at_exit(PyObject *self, PyObject *arguments) {
    (void)self;
    (void)arguments;
    mt_at_interpreter_exit();
    return mt_python()->Py_BuildValue("");
}

static bool install_callbacks(void) {
    static PyMethodDef definitions[] = {{"on_collection", on_collection, MT_METH_VARARGS, NULL},
                                        {"at_exit", at_exit, MT_METH_VARARGS, NULL}};
    const mt_python_api *python = mt_python();
    PyObject *collection = python->PyCMethod_New(&definitions[0], NULL, NULL, NULL);
    PyObject *ending = python->PyCMethod_New(&definitions[1], NULL, NULL, NULL);
    PyObject *callbacks = mt_loaded("gc", "callbacks"), *register_at_exit = mt_loaded("atexit", "register");
    bool is_done = collection && ending && callbacks && register_at_exit &&
                   python->PyList_Append(callbacks, collection) == 0 &&
                   mt_take_result(python->PyObject_CallFunctionObjArgs(register_at_exit, ending, NULL));
    python->PyErr_Clear();
    python->Py_DecRef(collection);
    python->Py_DecRef(ending);
    return is_done;
}

/* PyTorch has normally imported the module already, so none of the job's import hooks runs. */
static bool has_module(const char *name) {
    return mt_loaded(name, "__name__") || mt_take_result(mt_python()->PyImport_ImportModule(name));
}

/* Returns why it failed, or NULL. */
static const char *load(PyObject *tensor_class) {
    if (!has_module("gc") || !has_module("atexit") || !mt_find_heap())
        return "this Python keeps its objects in a way that is not known";
    if (!mt_connect_tensors(tensor_class) || !mt_watch_gradient_setter(mt_tensor_descriptor("grad")))
        return "this PyTorch has tensors of a kind that is not known";
    mt_watch_gradient_setter(mt_tensor_descriptor("_grad"));
    mt_pause_collector();
    is_loaded = install_callbacks();
    mt_resume_collector();
    return is_loaded ? NULL : "Python refused a callback";
}

static void record_torch_folder(void) {
    const mt_python_api *python = mt_python();
    PyObject *file = has_named_folder ? NULL : mt_loaded("torch", "__file__");
    PyObject *bytes = file ? python->PyUnicode_EncodeFSDefault(file) : NULL;
    const char *path = bytes ? python->PyBytes_AsString(bytes) : "", *slash = strrchr(path, '/');
    char *folder = slash ? strndup(path, (size_t)(slash - path)) : NULL;
    if (folder)
        mt_set_property("torch_folder", folder);
    free(folder);
    mt_take_result(bytes);
    has_named_folder = true;
}

static void correct_rank(void) {
    const mt_python_api *python = mt_python();
    PyObject *world = mt_loaded("torch.distributed.distributed_c10d", "_world");
    PyObject *group = mt_attribute(world, MT_KEY("_default_pg"));
    if (!mt_is_native_to_torch(group))
        return;
    long rank = mt_take_number(python->PyObject_CallMethod(group, "rank", NULL));
    long size = mt_take_number(python->PyObject_CallMethod(group, "size", NULL));
    if (rank >= 0)
        MT_NOTIFY(rank_found, rank, size);
}

static void record_whether_it_has_optimizer(void) {
    mt_objects optimizers = {0};
    mt_list_registered(MT_AN_OPTIMIZER, &optimizers);
    int has_optimizer = optimizers.count > 0;
    MT_FREE(optimizers);
    if (has_optimizer != said_has_optimizer)
        mt_set_number("has_optimizer", has_optimizer);
    said_has_optimizer = has_optimizer;
}

/* The layers of transformers checkpoint only in training mode. */
static void record_whether_checkpoints_are_asked_for(const mt_models *models) {
    const PyObject *false_value = mt_python()->false_value;
    __typeof__(said_checkpoints) most = said_checkpoints;
    for (size_t i = 0; i < models->modules.count && most != ASKED_IN_TRAINING; i++) {
        PyObject *module = models->modules.items[i].object,
                 *asks = mt_attribute(module, MT_KEY("gradient_checkpointing"));
        if (mt_is_of_type(asks, "bool") && asks != false_value)
            most =
                mt_attribute(module, MT_KEY("training")) == false_value ? ASKED_IN_EVAL : ASKED_IN_TRAINING;
    }
    if (most != said_checkpoints)
        mt_set_property(MT_ASKS_FOR_CHECKPOINTS,
                        most == ASKED_IN_EVAL ? MT_ASKS_IN_EVAL : MT_ASKS_IN_TRAINING);
    said_checkpoints = most;
}

/* What the caller is running is known even if the heap was too large to read. */
static size_t register_objects(const mt_caller *caller) {
    size_t read = mt_register_all_objects();
    if (mt_is_instance(caller->module, mt_module_class()))
        mt_register(caller->module, MT_A_MODULE);
    if (mt_is_instance(caller->optimizer, mt_optimizer_class()))
        mt_register(caller->optimizer, MT_AN_OPTIMIZER);
    return read / HEAP_OBJECTS_IN_A_READ;
}

static size_t label_in_guard(const mt_caller *caller, bool restates, mt_objects *references,
                             mt_objects *loggers) {
    MT_GUARD(guard);
    if (!guard.entered)
        return 0;
    record_torch_folder();
    correct_rank();
    size_t read = register_objects(caller);
    record_whether_it_has_optimizer();
    mt_models models = mt_read_models(caller->thread);
    if (caller->is_near_backward)
        record_whether_checkpoints_are_asked_for(&models);
    if (!restates)
        *loggers = mt_find_bucket_loggers(&models);
    read += models.modules.count + mt_walk(&models, caller, !restates);
    *references = models.references;
    mt_free_models(&models);
    return read;
}

mt_labelling mt_label_everything(const mt_caller *caller, bool restates) {
    PyObject *tensor_class = mt_loaded("torch", "Tensor");
    if (!tensor_class || !mt_module_class())
        return (mt_labelling){0}; /* PyTorch is still being imported. */
    mt_labelling result = {.failure = is_loaded ? NULL : load(tensor_class)};
    if (result.failure)
        return result;
    mt_pause_collector();
    if (restates)
        mt_restate_older_memory();
    mt_objects references = {0}, loggers = {0};
    if (mt_begin_reading_tensors())
        result.objects_read = label_in_guard(caller, restates, &references, &loggers);
    else
        result.failure = "this PyTorch cannot turn __torch_function__ off";
    mt_end_reading_tensors();
    if (!restates)
        mt_label_older_buckets(&loggers);
    /* Outside the guard, so that a tensor whose last reference this is has its free recorded. */
    MT_EACH(reference, references)
        mt_python()->Py_DecRef(*reference);
    MT_FREE(references);
    mt_resume_collector();
    return result;
}

bool mt_is_labeller_ready(void) {
    return is_loaded;
}

static void reset_in_child(void) {
    has_named_folder = false;
    said_has_optimizer = -1;
    said_checkpoints = NOT_ASKED;
}
MT_LISTEN(forked, reset_in_child);
