/* What the command must know of the processor that it was built for. */
#pragma once

#include <elf.h>
#include <linux/audit.h>

#if defined(__x86_64__)

#define MT_PROCESSOR "x86-64"
#define MT_ELF_MACHINE EM_X86_64
#define MT_AUDIT_ARCH AUDIT_ARCH_X86_64

/* The code that signal handlers return to, and whether the kernel supplies it or libc. */
#define MT_SIGRETURN_CODE "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05" /* mov $15, %rax; syscall */
#define MT_SIGRETURN_IS_IN_VDSO 0

/* As interpose/stack/arch/ loads it. */
#define MT_UNWINDER "libunwind"
#define MT_UNWINDER_FILE "libunwind.so.8"
#define MT_UNWINDER_PACKAGE "libunwind8"

#elif defined(__aarch64__)

#define MT_PROCESSOR "aarch64"
#define MT_ELF_MACHINE EM_AARCH64
#define MT_AUDIT_ARCH AUDIT_ARCH_AARCH64

#define MT_SIGRETURN_CODE "\x68\x11\x80\xd2\x01\x00\x00\xd4" /* mov x8, #139; svc #0 */
#define MT_SIGRETURN_IS_IN_VDSO 1

#define MT_UNWINDER "libgcc"
#define MT_UNWINDER_FILE "libgcc_s.so.1"
#define MT_UNWINDER_PACKAGE "libgcc-s1"

#else
#error "memtrace runs on x86-64 and aarch64."
#endif
