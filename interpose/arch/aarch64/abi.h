/* Arm's convention, AAPCS64, for interpose/arch/abi.h.
 *
 * The place of a C++ result comes in x8, which is no parameter's register. A stub moves it to d0, so that C
 * takes it for a first parameter while all the others stay where they are. The stubs only jump, so they add
 * no frame, and exceptions never meet them. */
#pragma once

#include <stdint.h>

typedef struct {
    double bits;
} mt_in_d0;

#define MT_CXX_RESULT mt_in_d0

static inline uintptr_t mt_cxx_address(MT_CXX_RESULT place) {
    uintptr_t address;
    __builtin_memcpy(&address, &place, sizeof address);
    return address;
}

/* `hint 34` is `bti c`, which lets a call land here where branch targets are enforced. */
#define MT_STUB(symbol, code)                                                                                \
    __asm__(".pushsection .text\n.balign 4\n.globl " symbol "\n.type " symbol ", %function\n" symbol ":\n"   \
            ".cfi_startproc\nhint 34\n" code "\n.cfi_endproc\n"                                              \
            ".size " symbol ", . - " symbol "\n.popsection")

#define MT_EXPORT_CXX(symbol, name, ...)                                                                     \
    MT_STUB(symbol, "fmov d0, x8\nb " #name);                                                                \
    __attribute__((used)) static MT_CXX_RESULT name(__VA_ARGS__)

#define MT_CXX_CALLBACK(name, ...)                                                                           \
    void mt_entry_of_##name(void);                                                                           \
    __asm__(".hidden mt_entry_of_" #name);                                                                   \
    MT_EXPORT_CXX("mt_entry_of_" #name, name, __VA_ARGS__)

#define MT_CXX_ENTRY(name) mt_entry_of_##name

/* Jumps to the function. Linux passes variable arguments just as it does named ones. */
void mt_jump_to_cxx(mt_in_d0 function, MT_CXX_RESULT place, ...);

static inline mt_in_d0 mt_put_in_d(uintptr_t address) {
    mt_in_d0 moved;
    __builtin_memcpy(&moved, &address, sizeof address);
    return moved;
}

#define MT_CALL_CXX(function, place, ...)                                                                    \
    __extension__({                                                                                          \
        mt_jump_to_cxx(mt_put_in_d((uintptr_t)(function)), place, __VA_ARGS__);                              \
        (place);                                                                                             \
    })

/* Here other libraries use up the room that glibc keeps for a late library's static TLS, and one variable of
 * that kind would keep ours from being loaded after PyTorch. The default, a descriptor, never allocates in a
 * preloaded library. In a late one, it may at a thread's first use. */
#define MT_THREAD_LOCAL _Thread_local

#define MT_JUMP_SLOT R_AARCH64_JUMP_SLOT
#define MT_GLOBAL_DATA R_AARCH64_GLOB_DAT

/* `hint 7` is `xpaclri`, which does nothing on a processor without pointer authentication. */
static inline uintptr_t mt_without_signature(uintptr_t word) {
    register uintptr_t link __asm__("x30") = word;
    __asm__("hint 7" : "+r"(link));
    return link;
}
