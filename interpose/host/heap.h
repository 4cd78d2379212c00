/* What glibc's malloc keeps of freed memory. It may be gigabytes, since the hole that an aligned block leaves
 * is too small for the next one of that size, and it would otherwise pass for a leak of Python objects. */
#pragma once

#include <stdint.h>

/* For each tensor that is freed. Now and then it has malloc add up its free lists. Needs an entered
 * guard. */
void mt_on_return_to_heap(uint64_t size);
