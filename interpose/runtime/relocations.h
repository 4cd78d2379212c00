/* Changes where a loaded library's imports and exports lead. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* A table of the library's dynamic section, such as DT_SYMTAB. NULL if it has none. */
const void *mt_dynamic_table(const struct link_map *library, ElfW(Sxword) tag);

/* The function to call in place of that import, or 0 to leave it. */
typedef uintptr_t mt_stand_in_finder(const char *name, void *context);

void mt_redirect_library(const struct link_map *library, mt_stand_in_finder *find, void *context);

/* For a pointer to a function, in the data of the library with that load bias. False if the system forbids
 * the change. */
bool mt_redirect_slot(uintptr_t bias, uintptr_t *slot, uintptr_t stand_in);

/* From now on, dlsym and the loader give the stand-in for that exported function. Those that have its address
 * already keep it. Does nothing where the system forbids the change. */
void mt_redirect_export(const void *function, const char *name, const void *stand_in);
