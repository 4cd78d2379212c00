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

/* The kernel's internal error codes, which show only while a thread is stopped in a call that is to be
 * restarted. */
enum { RESTART_SYS = 512, RESTART_NO_INTERRUPT, RESTART_NO_HANDLER, RESTART_BLOCK = 516 };

enum { RED_ZONE = 128, SYSCALL_SIZE = 2, DIRECTION_FLAG = 0x400, HAS_XSTATE = 1 };
enum { SOFTWARE_BYTES = 464, FEATURES_IN_USE = 512, LARGEST_XSTATE = 16384 };

typedef struct {
    uint64_t unused; /* A function is entered with its stack 8 bytes past a multiple of 16. */
    uint64_t return_address;
    ucontext_t context;
    char path[PATH_MAX];
    _Alignas(64) unsigned char xstate[LARGEST_XSTATE];
} frame;

static bool was_asleep(const struct user_regs_struct *registers) {
    long result = -(long)registers->rax;
    return (long)registers->orig_rax >= 0 &&
           ((result >= RESTART_SYS && result <= RESTART_NO_HANDLER) || result == RESTART_BLOCK);
}

bool mt_read_thread_state(pid_t thread, mt_thread_state *state) {
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, thread, NULL, &r) != 0)
        return false;
    *state = (mt_thread_state){
        was_asleep(&r) ? (long)r.orig_rax : -1, {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9}, r.rsp, r.rip};
    return state->call != SYS_restart_syscall; /* sigreturn makes the kernel forget which call that was. */
}

static struct _fpx_sw_bytes usual_layout;

static void read_own_frame(int number, siginfo_t *information, void *context) {
    (void)number, (void)information;
    memcpy(&usual_layout, (char *)((ucontext_t *)context)->uc_mcontext.fpregs + SOFTWARE_BYTES,
           sizeof usual_layout);
}

/* How this kernel lays out the vector registers in a frame: a signal to ourselves shows it. */
static bool learn_layout(void) {
    struct sigaction before;
    sigset_t only, mask;
    sigemptyset(&only);
    sigaddset(&only, SIGURG);
    sigaction(SIGURG, &(struct sigaction){.sa_sigaction = read_own_frame, .sa_flags = SA_SIGINFO}, &before);
    sigprocmask(SIG_UNBLOCK, &only, &mask);
    raise(SIGURG);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    sigaction(SIGURG, &before, NULL);
    return usual_layout.magic1 == FP_XSTATE_MAGIC1 && usual_layout.extended_size <= LARGEST_XSTATE;
}

/* A thread that has ever used AMX has a larger frame, and some kernels look for the end mark by that size. */
static bool save_vector_registers(pid_t thread, unsigned char *xstate) {
    struct iovec room = {xstate, LARGEST_XSTATE - sizeof(uint64_t)};
    if ((!usual_layout.magic1 && !learn_layout()) ||
        ptrace(PTRACE_GETREGSET, thread, NT_X86_XSTATE, &room) != 0)
        return false;
    uint64_t in_use;
    memcpy(&in_use, xstate + FEATURES_IN_USE, sizeof in_use);
    if (in_use & ~usual_layout.xstate_bv)
        return false;
    const uint32_t end_mark = FP_XSTATE_MAGIC2;
    memcpy(xstate + SOFTWARE_BYTES, &usual_layout, sizeof usual_layout);
    memcpy(xstate + usual_layout.xstate_size, &end_mark, sizeof end_mark);
    if (room.iov_len > usual_layout.xstate_size)
        memcpy(xstate + room.iov_len, &end_mark, sizeof end_mark);
    return true;
}

static void save_registers(const struct user_regs_struct *r, ucontext_t *context) {
    bool repeats_call = was_asleep(r);
    const uint64_t saved[NGREG] = {
        [REG_R8] = r->r8,
        [REG_R9] = r->r9,
        [REG_R10] = r->r10,
        [REG_R11] = r->r11,
        [REG_R12] = r->r12,
        [REG_R13] = r->r13,
        [REG_R14] = r->r14,
        [REG_R15] = r->r15,
        [REG_RDI] = r->rdi,
        [REG_RSI] = r->rsi,
        [REG_RBP] = r->rbp,
        [REG_RBX] = r->rbx,
        [REG_RDX] = r->rdx,
        [REG_RCX] = r->rcx,
        [REG_RSP] = r->rsp,
        [REG_EFL] = r->eflags,
        [REG_RAX] = repeats_call ? r->orig_rax : r->rax,
        [REG_RIP] = repeats_call ? r->rip - SYSCALL_SIZE : r->rip,
        [REG_CSGSFS] = r->cs | r->ss << 48,
    };
    memcpy(context->uc_mcontext.gregs, saved, sizeof saved);
    context->uc_flags = HAS_XSTATE;
    /* The kernel passes over flags that make no sense, and so leaves the thread's signal stack as it is. */
    context->uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE;
}

bool mt_call_dlopen(pid_t thread, int memory, const mt_remote_libc *libc, const char *path) {
    frame saved = {.return_address = libc->sigreturn};
    struct user_regs_struct registers;
    if (strlen(path) >= sizeof saved.path || ptrace(PTRACE_GETREGS, thread, NULL, &registers) != 0 ||
        ptrace(PTRACE_GETSIGMASK, thread, sizeof(uint64_t), &saved.context.uc_sigmask) != 0 ||
        !save_vector_registers(thread, saved.xstate))
        return false;
    uint64_t address = (registers.rsp - RED_ZONE - sizeof saved) & -_Alignof(frame);
    memcpy(saved.path, path, strlen(path) + 1);
    save_registers(&registers, &saved.context);
    saved.context.uc_mcontext.fpregs = (fpregset_t)(address + offsetof(frame, xstate));
    if (pwrite(memory, &saved, sizeof saved, (off_t)address) != sizeof saved)
        return false;

    registers.rsp = address + offsetof(frame, return_address);
    registers.rip = libc->dlopen;
    registers.rdi = address + offsetof(frame, path);
    registers.rsi = RTLD_NOW;
    registers.orig_rax = UINT64_MAX; /* Or the kernel would restart the call itself. */
    registers.eflags &= ~(uint64_t)DIRECTION_FLAG;
    return ptrace(PTRACE_SETREGS, thread, NULL, &registers) == 0;
}
