/* The blocks on the host that the trace knows of: a free gives no size, and most are of tensors too small to
 * be in it. Each change is also an event.
 *
 * Thread-safe. The lock comes before the recorder's. Those that change one need an entered guard. */
#pragma once

#include "trace/records.h"

typedef struct {
    uintptr_t address;
    uint64_t size, asked;
    uint32_t context, shape;
    uint32_t creator, serial; /* as in the record */
    mt_host_kind kind;
} mt_host_block;

/* It displaces any that it overlaps. */
void mt_add_host_block(mt_host_block block);

/* Gives an existing block a new context and shape, which then hold from its allocation on. */
void mt_amend_host_block(mt_host_block block);

/* False if no block of that sort, mapped or not, starts there. `removed` may be NULL. */
bool mt_remove_host_block(uintptr_t address, mt_host_kind kind, mt_host_block *removed);

/* Finds the block that contains the address. */
bool mt_find_host_block(uintptr_t address, mt_host_block *found);

/* Cheap, and takes no lock. False only if no block starts there. */
bool mt_may_be_host_block(uintptr_t address);

/* The bytes of all blocks but mapped files. */
uint64_t mt_host_bytes(void);
