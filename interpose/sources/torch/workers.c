/* Tells from a process's frames what PyTorch started it for. */
#include "interpose/runtime/notices.h"
#include "interpose/sources/torch/library.h"
#include "interpose/stack/python.h"
#include "trace/records.h"

#include <string.h>

/* The frame's locals begin with the spawned function and the index of the process. */
static bool is_spawn_entry(const char *file, const char *function) {
    return strcmp(function, "_wrap") == 0 && mt_is_torch_file(file, "/multiprocessing/spawn.py");
}

static long spawn_number(void) {
    PyObject *index = mt_python_local(mt_find_python_frame(is_spawn_entry), 1);
    return index ? mt_python()->PyLong_AsSsize_t(index) + 1 : 0;
}
MT_LISTEN(spawn_number, spawn_number);

static bool is_loader_entry(const char *file, const char *function) {
    return strcmp(function, MT_LOADER_FUNCTION) == 0 && mt_is_torch_file(file, MT_LOADER_FILE);
}

static bool is_loader_worker(void) {
    return mt_find_python_frame(is_loader_entry) != NULL;
}
MT_LISTEN(is_loader_worker, is_loader_worker);
