/* What the kernel has mapped at an address of this process. */
#pragma once

#include <stdint.h>

typedef struct {
    char text[128];
} mt_mapping_name;

/* The start of its file's path; empty for anonymous memory. Quick if the mapping is just that range. */
mt_mapping_name mt_name_of_mapping(uintptr_t address, uint64_t size);
