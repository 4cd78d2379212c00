/* xxHash, compiled in, so that the library needs only libc to load. */
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>
