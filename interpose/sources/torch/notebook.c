#include "interpose/sources/torch/notebook.h"

#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/labels/objects.h"

#include <limits.h>
#include <stdio.h>

static ssize_t last_named;

void mt_name_new_cells(void) {
    PyObject *class = mt_loaded("IPython.core.interactiveshell", "InteractiveShell");
    PyObject *compiler = mt_attribute(mt_attribute(class, MT_KEY("_instance")), MT_KEY("compile"));
    MT_GUARD(guard);
    ssize_t named = last_named;
    for (mt_items each = {.container = mt_attribute(compiler, MT_KEY("_filename_map"))};
         guard.entered && mt_next_item(&each);) {
        mt_python()->Py_IncRef(each.value);
        ssize_t number = mt_take_number(each.value);
        const char *file = number > named ? mt_text_in(each.key) : NULL;
        if (!file)
            continue;
        char key[PATH_MAX];
        snprintf(key, sizeof key, MT_CELL_PREFIX "%s", file);
        mt_set_number(key, number);
        last_named = number > last_named ? number : last_named;
    }
}

static void reset_in_child(void) {
    last_named = 0;
}
MT_LISTEN(forked, reset_in_child);
