/* All that the library assumes about the platform's calling convention.
 *
 * A C++ function that returns an object is told where to build it, in a way that C cannot spell. So each
 * processor's header defines these, for functions with no floating-point parameters:
 *
 *   MT_CXX_RESULT                        the type of that place, which is such a function's first parameter
 *                                        and its result
 *   mt_cxx_address(place)                its address
 *   MT_EXPORT_CXX(symbol, name, ...)     begins the definition of such a function, given its parameters
 *   MT_CXX_CALLBACK(name, ...)           the same, for one that is not exported,
 *   MT_CXX_ENTRY(name)                   whose address for C++ to call is this
 *   MT_CALL_CXX(function, place, ...)    calls one of C++'s, and gives the place
 *
 * It also has MT_THREAD_LOCAL, the kinds of relocation that bind an import, MT_JUMP_SLOT and MT_GLOBAL_DATA,
 * and mt_without_signature(word), which makes an address of a return address as it lies on the stack. */
#pragma once

#include <stdint.h>

/* Begins the definition of a function that is exported under a symbol, such as a mangled one, that need not
 * be its C name. The compiler takes that symbol only from a declaration, so the signature is given twice. */
#define MT_EXPORT_AS(symbol, signature)                                                                      \
    signature __asm__(symbol) __attribute__((visibility("default")));                                        \
    signature

/* A pointer, reference, integer, bool or one-word struct that a hook only passes on. The bits above a
 * narrower value may hold anything. */
typedef uintptr_t mt_word;

#define MT_CALLER __builtin_return_address(0)

#if defined(__x86_64__)
#include "interpose/arch/x86_64/abi.h"
#elif defined(__aarch64__)
#include "interpose/arch/aarch64/abi.h"
#else
#error "memtrace runs on x86-64 and aarch64."
#endif
