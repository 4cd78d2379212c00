#pragma once

#include <stddef.h>

/* Does the work for each index below the count, on all the cores that this process may use. */
void mt_in_parallel(size_t count, void (*work)(size_t index, void *argument), void *argument);
