/* Hooks on the virtual functions of a C++ object whose class its library does not export.
 *
 * A function's place in the table differs between releases, so it is found by its mangled name, which also
 * vouches for its parameters. The names are in the library's file, unless that was stripped. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *name;
    const void *stand_in;
    void *_Atomic *original; /* set before the stand-in can be called; left alone if it is not hooked */
} mt_virtual_hook;

/* `table` is the mangled name of the class's table. Does nothing to an object of another class, or if the
 * file is no longer the one that was loaded. Call once, with no lock of ours held. */
void mt_hook_virtual_calls(const void *object, const char *table, const mt_virtual_hook *hooks, size_t count);
