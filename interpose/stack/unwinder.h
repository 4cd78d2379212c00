/* Unwinds the calling thread's stack. Each processor has its own unwinder, in arch/. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Loads it. False if it is not installed, which is warned of once. The other two need it. */
bool mt_has_unwinder(void);

/* Return addresses, innermost first. Set the flag if any library may have been unloaded. */
int mt_backtrace(void **addresses, int most, bool has_code_changed);

/* Is given where a word of the stack lies, and what it must hold. Returns false to give up. */
typedef bool mt_word_visitor(void *context, uintptr_t address, uintptr_t value);

/* Visits the words that unwinding relies on, from `frame` outward; see fingerprint.h. Return addresses come
 * without their signatures. False for a stack that words cannot fix. */
bool mt_visit_stack_words(const void *frame, mt_word_visitor *visit, void *context);
