#pragma once

#include <stddef.h>

/* Those that this process may use. */
size_t mt_count_cores(void);

/* Does the work for each index below the count, on all the cores. */
void mt_in_parallel(size_t count, void (*work)(size_t index, void *argument), void *argument);
