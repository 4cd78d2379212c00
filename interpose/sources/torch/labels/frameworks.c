#include "interpose/sources/torch/labels/frameworks.h"

#include <stdio.h>
#include <string.h>

/* How deep containers are followed, since a list may contain itself. */
enum { DEEPEST_NESTING = 4 };

static const struct {
    const char *module, *class, *path;
    int kind;
} holders[] = {
#define HOLDS(module, class, path, kind) {module, class, path, MT_LABEL_##kind},
#include "base/frameworks/all.def"
};

static struct {
    const char *name;
    int kind;
} const attributes[] = {
#define WEIGHT_HAS(attribute, kind) {attribute, MT_LABEL_##kind},
#include "base/frameworks/all.def"
};

enum { HOLDERS = sizeof holders / sizeof *holders, ATTRIBUTES = sizeof attributes / sizeof *attributes };

void mt_list_framework_classes(mt_objects *classes) {
    for (size_t i = 0; i < HOLDERS; i++) {
        bool is_repeat = i > 0 && strcmp(holders[i].module, holders[i - 1].module) == 0 &&
                         strcmp(holders[i].class, holders[i - 1].class) == 0;
        PyObject *class = is_repeat ? NULL : mt_loaded(holders[i].module, holders[i].class);
        if (class)
            MT_PUSH(*classes, class);
    }
}

static void follow(PyObject *value, const char *path, int depth, int kind, mt_framework_values *values) {
    if (!value || value == mt_python()->none)
        return;
    if (mt_is_container(value)) {
        for (mt_items each = {.container = value}; depth < DEEPEST_NESTING && mt_next_item(&each);)
            follow(each.value, path, depth + 1, kind, values);
    } else if (!*path) {
        MT_PUSH(*values, (mt_framework_value){value, kind});
    } else {
        char name[64];
        int length = (int)strcspn(path, ".");
        snprintf(name, sizeof name, "%.*s", length, path);
        follow(mt_item_named(mt_attributes(value), name), path + length + (path[length] == '.'), 0, kind,
               values);
    }
}

void mt_list_framework_values(const mt_objects *objects, mt_framework_values *values) {
    for (size_t row = 0; row < HOLDERS; row++) {
        const PyObject *class = mt_loaded(holders[row].module, holders[row].class);
        for (size_t i = 0; class && i < objects->count; i++)
            if (mt_is_instance(objects->items[i], class))
                follow(objects->items[i], holders[row].path, 0, holders[row].kind, values);
    }
}

int mt_kind_of_weights_attribute(PyObject *name) {
    for (size_t i = 0; i < ATTRIBUTES; i++)
        if (mt_is_text(name, attributes[i].name))
            return attributes[i].kind;
    return 0;
}
