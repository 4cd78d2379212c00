/* What the files of libmemtrace-sandbox.so share. Each stands in front of a few of libc's functions. */
#pragma once

#include "vgpu/sandbox/requests.h"

#include <dlfcn.h>

/* Declares hook_NAME, which takes the place of libc's NAME, and begins its definition. */
#define HOOK(type, name, parameters)                                                                         \
    static type(*next_##name) parameters; /* NOLINT(bugprone-macro-parentheses) */                           \
    __attribute__((constructor)) static void find_##name(void) {                                             \
        next_##name = dlsym(RTLD_NEXT, #name);                                                               \
    }                                                                                                        \
    __attribute__((visibility("default"))) type hook_##name parameters __asm__(#name);                       \
    type hook_##name parameters

/* The function that the hook replaced. Another library's constructor may call a hook before ours have run. */
#define NEXT(name) (next_##name ? next_##name : (find_##name(), next_##name))

/* Exports a hook under its large-file name too, which on a 64-bit system is the same function. */
#define ALSO_AS_64(name)                                                                                     \
    __attribute__((visibility("default"), alias(#name))) __typeof__(hook_##name) hook_##name##64 __asm__(    \
        #name "64")

/* The guardian's answer, or false if there is none. Keeps errno. */
bool mt_ask_guardian(mt_request_kind kind, const char *text);

/* After a change to a path has failed: tells the guardian, if errno blames the sandbox. Keeps errno. */
void mt_report_failed_write(int folder, const char *path);

/* A stand-in for a large file that was to be opened for reading and writing, or -1 to open it as usual. */
int mt_open_without_copy(int folder, const char *path, int flags);
