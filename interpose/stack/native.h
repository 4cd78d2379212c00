/* Native stacks, as offsets into libraries; the report turns them into names. Needs an entered guard. */
#pragma once

#include "interpose/stack/fingerprint.h"

/* The id of the calling thread's stack, less our own frames. Without libunwind it is 0, unless it is
 * essential: then glibc's unwinder, which is ten times slower, stands in. The fingerprint is NULL if it has
 * none. */
uint32_t mt_capture_native_stack(const void *frame, bool is_essential, const mt_fingerprint **fingerprint);

/* Needs no guard. */
bool mt_is_at_native_stack(const mt_fingerprint *fingerprint, const void *frame);

/* The return address that follows the innermost frames in that code; 0 if none is among the nearest. */
uintptr_t mt_caller_of_code(uintptr_t start, uintptr_t end);

/* Puts the name and extent of an exported function into the trace. */
void mt_record_function(const void *function, const char *name);

/* A digest of the current stack, whose id is given, without the frames of the library that holds an address.
 */
uint32_t mt_digest_stack_without(uint32_t id, const void *left_out_code);
