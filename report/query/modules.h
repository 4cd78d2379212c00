/* What modules are called. */
#pragma once

#include "report/model/model.h"
#include "trace/reader.h"

/* By id: its path in the model, or else its class. Free the array. */
const char **mt_module_names(const mt_reader *reader);

const char *mt_class_of(const mt_reader *reader, uint64_t module);

/* The name that numbered siblings share, as layers.*.mlp. */
const char *mt_module_pattern(const char *name);

/* Joins modules of one pattern, and sorts the groups. Free the items. */
mt_module_rows mt_group_modules(const mt_module_rows *modules);
