/* Finds the keys and values that a module keeps under a telling name, such as k_cache, cache_v or
 * past_key_values. Needs the GIL. */
#pragma once

#include "interpose/sources/torch/labels/objects.h"

/* Adds those among its attributes and buffers. Each is a tensor or a container. */
void mt_list_kv_caches(PyObject *module, mt_objects *caches);
