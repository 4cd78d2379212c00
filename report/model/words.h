/* Figures as words. The text returned is interned. */
#pragma once

#include "report/model/moment.h"

/* The width of a dtype, read from a name such as "bfloat16"; 0 if the name does not say, or is NULL. */
int mt_bits_of(const char *dtype);

/* "1.50 GiB", without its sign. */
const char *mt_size_words(int64_t bytes);

/* "4.43 B", "138 M" */
const char *mt_count_words(int64_t count);

/* "step 2, backward" */
const char *mt_when_words(uint64_t step, mt_phase phase);

/* "float32 [2, 4096]" */
const char *mt_shape_words(const mt_tensor_kind *kind);
