/* The System V convention, for interpose/arch/abi.h. The place of a C++ result is a hidden first argument. */
#pragma once

#include <stdint.h>

#define MT_CXX_RESULT void *

static inline uintptr_t mt_cxx_address(MT_CXX_RESULT place) {
    return (uintptr_t)place;
}

#define MT_EXPORT_CXX(symbol, name, ...) MT_EXPORT_AS(symbol, MT_CXX_RESULT name(__VA_ARGS__))
#define MT_CXX_CALLBACK(name, ...) static MT_CXX_RESULT name(__VA_ARGS__)
#define MT_CXX_ENTRY(name) ((void (*)(void))(name))
#define MT_CALL_CXX(function, place, ...) (function)(place, __VA_ARGS__)

/* This TLS model is read without a call into the loader, which may allocate. */
#define MT_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

#define MT_JUMP_SLOT R_X86_64_JUMP_SLOT
#define MT_GLOBAL_DATA R_X86_64_GLOB_DAT

static inline uintptr_t mt_without_signature(uintptr_t word) {
    return word;
}
