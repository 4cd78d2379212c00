/* Reads the job's objects by the tables in base/frameworks, which all.def explains. Needs the GIL. */
#pragma once

#include "interpose/torch/labels/objects.h"
#include "trace/records.h"

/* The tables' two kinds that are no label. */
enum { MT_LABEL_PARAMETER = MT_LABELS_END, MT_LABEL_SHARD };

typedef struct {
    PyObject *value;
    int kind;
} mt_holding;

typedef MT_LIST(mt_holding) mt_holdings;

/* Adds the classes that the tables name, of the frameworks that the job has imported. */
void mt_list_framework_classes(mt_objects *classes);

/* Adds what the instances of those classes among these objects hold. */
void mt_list_held(const mt_objects *objects, mt_holdings *held);

/* What a framework keeps in a parameter's attribute of this name; 0 if nothing. */
int mt_kind_of_weights_attribute(PyObject *name);
