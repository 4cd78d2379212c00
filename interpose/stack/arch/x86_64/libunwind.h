/* libunwind, loaded locally: linked, its _Unwind_* functions would take over the job's C++ exceptions. */
#pragma once

#define UNW_LOCAL_ONLY
#include <libunwind.h>

typedef struct {
    __typeof__(unw_backtrace) *backtrace;
    __typeof__(unw_tdep_getcontext) *get_context;
    __typeof__(unw_init_local) *start;
    __typeof__(unw_step) *step;
    __typeof__(unw_get_reg) *get_register;
    __typeof__(unw_get_save_loc) *get_save_location;
    __typeof__(unw_flush_cache) *flush;
    unw_addr_space_t *address_space;
} mt_unwinder;

/* NULL if it is not installed. */
const mt_unwinder *mt_libunwind(void);
