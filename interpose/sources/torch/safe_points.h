/* When the labelling helper runs: only where no allocator lock is held, and less and less often once
 * steps repeat. The report carries what it learned over to the steps in between. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    MT_BEFORE_BACKWARD,
    MT_AFTER_BACKWARD,
    MT_BEFORE_OPTIMIZER,
    MT_AFTER_OPTIMIZER,
    MT_SAFE_POINTS,
} mt_safe_point;

/* May wait for the helper. Call with no lock held and outside a guard, with or without the GIL. */
void mt_at_safe_point(mt_safe_point point);
void mt_at_interpreter_exit(void);

/* For hooks that run under the allocator's mutex. These only schedule a pending call in Python. */
void mt_on_first_allocation(void);
void mt_on_first_gpu_allocation(void);
void mt_on_allocated_total(unsigned device, uint64_t bytes);
void mt_on_module_call(bool is_new_module, bool grad_enabled);
void mt_on_new_cell(void);
