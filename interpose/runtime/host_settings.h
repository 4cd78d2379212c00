#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Smaller CPU tensors are left out. SIZE_MAX if nothing of the host is recorded. */
extern size_t mt_smallest_host_tensor;

bool mt_records_host(void);

/* The first runs at load. The second warns of bad values later, since a shell must stay silent. */
void mt_read_host_settings(void);
void mt_check_host_settings(void);
