/* The two functions that clean-up handlers need from libgcc_s, found only when an exception passes.
 * Linking libgcc_s would load it into every process, and a static copy cannot resume an exception that
 * the job's copy raised. If one is passing, the job's copy is loaded. */
#include "interpose/runtime/loader.h"

#include <stdint.h>
#include <unwind.h> /* the compiler's, or libunwind's, which has fewer names */

static void *from_libgcc(const char *name) {
    return mt_loaded_symbol("libgcc_s.so.1", name);
}

_Unwind_Reason_Code personality(int version, _Unwind_Action actions, uint64_t kind,
                                struct _Unwind_Exception *exception,
                                struct _Unwind_Context *context) __asm__("__gcc_personality_v0");

_Unwind_Reason_Code personality(int version, _Unwind_Action actions, uint64_t kind,
                                struct _Unwind_Exception *exception, struct _Unwind_Context *context) {
    __typeof__(personality) *real = from_libgcc("__gcc_personality_v0");
    return real ? real(version, actions, kind, exception, context) : _URC_CONTINUE_UNWIND;
}

/* Reached only through the personality above, so libgcc_s is there. */
__asm__(".hidden _Unwind_Resume");
void _Unwind_Resume(struct _Unwind_Exception *exception) {
    ((void (*)(struct _Unwind_Exception *))from_libgcc("_Unwind_Resume"))(exception);
}
