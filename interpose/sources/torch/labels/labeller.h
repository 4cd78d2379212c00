/* What the helper's thread does once it has the GIL. */
#pragma once

#include "interpose/sources/torch/labels/walk.h"

typedef struct {
    size_t objects_read;
    const char *failure; /* why nothing can ever be labelled; NULL if it can */
} mt_labelling;

/* With `restates`, it first lists what is older than an attach, and leaves gradients alone. Call it outside a
 * guard. */
mt_labelling mt_label_everything(const mt_caller *caller, bool restates);

/* Whether a labelling has got as far as to read the heap and tensors. */
bool mt_is_labeller_ready(void);
