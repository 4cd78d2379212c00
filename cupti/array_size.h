#pragma once

#include "cupti/abi.h"

/* The bytes of a CUDA array's elements, over that many mipmap levels. The driver's padding is not known. */
uint64_t mt_array_size(const mt_array_3d_descriptor *array, unsigned element_bits, unsigned levels);

/* The bits of one element in a CUarray_format; 0 for a format that we do not know. */
unsigned mt_element_bits(unsigned format, unsigned channels);
