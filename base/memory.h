/* Memory for the command. Running out ends it, with a message and status 2, so code inside the job must not
 * use these. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

_Noreturn void mt_out_of_memory(void);

static inline void *mt_checked(void *memory) {
    if (!memory)
        mt_out_of_memory();
    return memory;
}

/* Zeroed. */
static inline void *mt_allocate(size_t count, size_t size) {
    return mt_checked(calloc(count ? count : 1, size));
}
