/* Which nn.Module is running, read from `self` in its call frame. Module hooks would break torch.compile.
 * Those that take or give an id need an entered guard. */
#pragma once

#include "interpose/stack/python.h"
#include "trace/records.h"

/* Whether a frame is a module's call. Its locals begin with self, args and kwargs. */
bool mt_is_module_call(const char *file, const char *function);

/* Sets the context's two modules, from a stack whose module calls are marked. */
void mt_identify_modules(const mt_python_stack *stack, mt_context *context);

/* Returns its id. */
uint32_t mt_name_module(const PyObject *module, const char *name);

/* The number of the thread that has made an outermost call of it with gradients on; 0 if none has. */
#define MT_SEVERAL_THREADS UINT32_MAX
uint32_t mt_trainer_of_module(const PyObject *module);

/* The module at this address has died, and the next one there is another. */
void mt_forget_module(uintptr_t address);

/* Marks the start of each outermost call. Give it every allocation outside backward, before its event. */
void mt_follow_module_calls(const mt_context *context, const mt_python_stack *stack);
void mt_end_module_call(void);

/* Where an allocation is, as far as calls go. It is compared as bytes. */
typedef struct {
    uint32_t outermost_module, call_site, python, module;
    uint16_t flags, device;
} mt_call_place;

mt_call_place mt_call_place_of(const mt_context *context, const mt_python_stack *stack);

/* Whether mt_follow_module_calls would surely do nothing there. */
bool mt_is_within_module_call(const mt_call_place *place);
