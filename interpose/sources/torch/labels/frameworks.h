/* Reads the job's objects by the tables in base/frameworks, which all.def explains. Needs the GIL. */
#pragma once

#include "interpose/sources/torch/labels/objects.h"
#include "trace/records.h"

/* Two kinds that the tables use, but that never become a label in the trace. */
enum { MT_LABEL_PARAMETER = MT_LABELS_END, MT_LABEL_SHARD };

typedef struct {
    PyObject *value;
    int kind;
} mt_framework_value;

typedef MT_LIST(mt_framework_value) mt_framework_values;

/* Adds the classes that the tables name, of the frameworks that the job has imported. */
void mt_list_framework_classes(mt_objects *classes);

/* Adds what the instances of those classes among these objects hold. */
void mt_list_framework_values(const mt_objects *objects, mt_framework_values *values);

/* What a framework keeps in a parameter's attribute of this name; 0 if nothing. */
int mt_kind_of_weights_attribute(PyObject *name);
