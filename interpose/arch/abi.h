/* All that the library assumes about the platform's calling convention. */
#pragma once

#include <stdint.h>

#ifndef __x86_64__
#error "The C++ hooks follow the x86-64 System V convention; see MT_CXX_RESULT."
#endif

/* Begins the definition of a function that is exported under a symbol, such as a mangled one, that need not
 * be its C name. The compiler takes that symbol only from a declaration, so the signature is given twice. */
#define MT_EXPORT_AS(symbol, signature)                                                                      \
    signature __asm__(symbol) __attribute__((visibility("default")));                                        \
    signature

/* A C++ object is returned through a hidden first argument, which is also the function's result.
 * (On aarch64 it has a register of its own.) */
#define MT_CXX_RESULT void *

/* A pointer, reference, integer, bool or one-word struct that a hook only passes on. */
typedef uintptr_t mt_word;

/* This TLS model is read without a call into the loader, which may allocate. */
#define MT_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

#define MT_CALLER __builtin_return_address(0)
