/* The quick path records a block with no guard, no look-up and no system call. Nearly every block of a
 * training loop takes it; sources/torch/allocator.c decides. It runs with cold caches, between two of the
 * job's operators, so its cost is the number of lines of code and data that it touches. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* For its functions and for the variables that they read, so that each kind lies together. */
#define MT_QUICK __attribute__((hot))
#define MT_QUICK_DATA __attribute__((section(".bss.quick")))

enum { MT_CACHE_LINE = 64 };

static inline void mt_prefetch(const void *start, size_t size) {
    for (size_t offset = 0; offset < size; offset += MT_CACHE_LINE)
        __builtin_prefetch((const char *)start + offset);
}

/* Rises whenever something happens that only the slow path handles. */
extern _Atomic uint64_t mt_disturbances;

/* Rises whenever an address that a remembered site compares may have come to mean something else. */
extern _Atomic uint64_t mt_address_reuses;
