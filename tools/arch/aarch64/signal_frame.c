#include "tools/arch/signal_frame.h"

#include <dlfcn.h>
#include <elf.h>
#include <limits.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <ucontext.h>
#include <unistd.h>

#define SYSTEM_CALL UINT32_C(0xd4000001) /* svc #0 */

enum { CALL_NUMBER = 8, LINK = 30, BRANCH_TYPE = 3 << 10 };

/* ptrace's sets of registers, and the marks of a signal frame's records. Older headers lack most. */
enum { SVE_SET = 0x405, STREAMING_SET = 0x40b, MATRIX_SET = 0x40c, SHADOW_STACK_SET = 0x410 };
enum { VECTOR_MARK = 0x46508001, SVE_MARK = 0x53564501 };

/* How each of the first three sets begins. */
typedef struct {
    uint32_t size, most_size;
    uint16_t length, most_length, flags, unused;
} set_header;

enum { HAS_WHOLE_VECTORS = 1, LONGEST_VECTOR = 64 /* bytes; longer ones would not fit the usual frame */ };
enum { SVE_ROOM = 32 * LONGEST_VECTOR + 17 * LONGEST_VECTOR / 8 + 8 };

/* These follow the general registers. Zeros end them. */
typedef struct {
    struct {
        uint32_t mark, size, status, control;
        __uint128_t registers[32];
    } vectors;
    struct {
        uint32_t mark, size;
        uint16_t length, unused[3];
        unsigned char registers[SVE_ROOM];
    } sve;
} records;

typedef struct {
    siginfo_t unused;
    ucontext_t context;
    char path[PATH_MAX];
} frame;

static bool read_set(pid_t thread, uintptr_t set, void *into, size_t size) {
    return ptrace(PTRACE_GETREGSET, thread, set, &(struct iovec){into, size}) == 0;
}

/* The kernel winds a sleeping thread back to its system call before it stops it, and leaves it alone if it is
 * then sent elsewhere. So the registers need no repair. */
static bool is_at_system_call(pid_t thread, const struct user_regs_struct *registers) {
    return (uint32_t)ptrace(PTRACE_PEEKTEXT, thread, registers->pc, NULL) == SYSTEM_CALL;
}

bool mt_read_thread_state(pid_t thread, mt_thread_state *state) {
    struct user_regs_struct r;
    if (!read_set(thread, NT_PRSTATUS, &r, sizeof r))
        return false;
    *state =
        (mt_thread_state){is_at_system_call(thread, &r) ? (int)r.regs[CALL_NUMBER] : -1, {0}, r.sp, r.pc};
    memcpy(state->arguments, r.regs, sizeof state->arguments);
    return state->call != SYS_restart_syscall; /* sigreturn makes the kernel forget which call that was. */
}

/* A shadow stack would refuse the return, and the frame has no room for the matrix unit. */
static bool has_other_state(pid_t thread) {
    set_header header;
    uint64_t shadow_stack[3];
    return (read_set(thread, SHADOW_STACK_SET, shadow_stack, sizeof shadow_stack) && shadow_stack[0]) ||
           (read_set(thread, STREAMING_SET, &header, sizeof header) && header.flags & HAS_WHOLE_VECTORS) ||
           (read_set(thread, MATRIX_SET, &header, sizeof header) && header.size > sizeof header);
}

static bool save_vectors(pid_t thread, records *saved) {
    struct user_fpsimd_struct given;
    if (!read_set(thread, NT_FPREGSET, &given, sizeof given))
        return false;
    saved->vectors.mark = VECTOR_MARK;
    saved->vectors.size = sizeof saved->vectors;
    saved->vectors.status = given.fpsr;
    saved->vectors.control = given.fpcr;
    memcpy(saved->vectors.registers, given.vregs, sizeof given.vregs);
    return true;
}

/* ptrace and the frame lay the scalable registers out alike. */
static bool save_scalable_vectors(pid_t thread, records *saved) {
    struct {
        set_header header;
        unsigned char registers[SVE_ROOM];
    } given = {0};
    if (!read_set(thread, SVE_SET, &given, sizeof given) || !(given.header.flags & HAS_WHOLE_VECTORS))
        return true;
    saved->sve.mark = SVE_MARK;
    saved->sve.size = sizeof saved->sve;
    saved->sve.length = given.header.length;
    memcpy(saved->sve.registers, given.registers, sizeof given.registers);
    return given.header.length <= LONGEST_VECTOR;
}

static bool save_registers(pid_t thread, const struct user_regs_struct *r, ucontext_t *context) {
    records more = {0};
    _Static_assert(sizeof more.sve % 16 == 0 && sizeof more < sizeof context->uc_mcontext.__reserved,
                   "records are aligned, and leave room for their end");
    /* A system call keeps only the vectors' first 128 bits anyway. */
    if (has_other_state(thread) || !save_vectors(thread, &more) ||
        !(is_at_system_call(thread, r) || save_scalable_vectors(thread, &more)))
        return false;
    memcpy(context->uc_mcontext.__reserved, &more, sizeof more);
    memcpy(context->uc_mcontext.regs, r->regs, sizeof r->regs);
    context->uc_mcontext.sp = r->sp;
    context->uc_mcontext.pc = r->pc;
    context->uc_mcontext.pstate = r->pstate;
    /* The kernel passes over flags that make no sense, and so leaves the thread's signal stack as it is. */
    context->uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE;
    return true;
}

bool mt_call_dlopen(pid_t thread, int memory, const mt_remote_libc *libc, const char *path) {
    frame saved = {0};
    struct user_regs_struct registers;
    if (strlen(path) >= sizeof saved.path || !read_set(thread, NT_PRSTATUS, &registers, sizeof registers) ||
        ptrace(PTRACE_GETSIGMASK, thread, sizeof(uint64_t), &saved.context.uc_sigmask) != 0 ||
        !save_registers(thread, &registers, &saved.context))
        return false;
    uint64_t address = (registers.sp - sizeof saved) & -_Alignof(frame);
    memcpy(saved.path, path, strlen(path) + 1);
    if (pwrite(memory, &saved, sizeof saved, (off_t)address) != sizeof saved)
        return false;

    registers.sp = address;
    registers.pc = libc->dlopen;
    registers.regs[0] = address + offsetof(frame, path);
    registers.regs[1] = RTLD_NOW;
    registers.regs[LINK] = libc->sigreturn;
    registers.pstate &= ~(uint64_t)BRANCH_TYPE;
    return ptrace(PTRACE_SETREGSET, thread, (uintptr_t)NT_PRSTATUS,
                  &(struct iovec){&registers, sizeof registers}) == 0;
}
