/* Recognises a native stack that has been seen before, without unwinding it.
 *
 * A fingerprint is the words of stack memory that the unwinder relied on. A return address fixes the size
 * of the caller's frame, and so where the next return address lies; a frame of varying size is fixed by its
 * saved frame pointer instead. So if the words match, in order from the same starting address, unwinding
 * would give the same stack. Each word is read only once those before it have matched, which also makes
 * it safe to read.
 *
 * `frame` is __builtin_frame_address(0) in the calling function, or in any that led to it. Recognising takes
 * no lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* They are never freed. */
typedef struct mt_fingerprint mt_fingerprint;

/* The id that was given for this stack, or 0. `found` may be NULL. */
uint32_t mt_recognise_stack(const void *frame, const mt_fingerprint **found);

bool mt_matches_fingerprint(const mt_fingerprint *known, const void *frame);

/* Slow. Does nothing for a stack that words cannot fix, such as a signal handler's, or once the table is
 * full; those are simply unwound each time. */
void mt_fingerprint_stack(const void *frame, uint32_t id);

/* For code that has been unloaded. */
void mt_forget_stacks_through(uintptr_t start, uintptr_t end);
