#include "tools/sandbox/traps.h"

#include "tools/arch/processor.h"
#include "tools/sandbox/file_calls.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Linux 5.1 to 5.19; older headers lack them. */
enum { IO_URING_SETUP_CALL = 425, FIRST_X32_CALL = 1 << 30 };
enum { NEW_LISTENER = 1 << 3, ONLY_KILL_INTERRUPTS = 1 << 5, NOTIFY = 0x7fc00000 };
enum { CONTINUE = 1, ADD_AND_ANSWER = 1 << 1 };

typedef struct {
    uint64_t id;
    uint32_t thread, flags;
    struct seccomp_data data;
} notification;

typedef struct {
    uint64_t id;
    int64_t value;
    int32_t error;
    uint32_t flags;
} answer;

typedef struct {
    uint64_t id;
    uint32_t flags, source, target, target_flags;
} added_file;

#define RECEIVE _IOWR('!', 0, notification)
#define ANSWER _IOWR('!', 1, answer)
#define ADD_FILE _IOW('!', 3, added_file)

typedef MT_LIST(struct sock_filter) program;

static void emit(program *filter, uint16_t code, uint32_t operand, uint8_t if_true, uint8_t if_false) {
    *MT_APPEND(*filter) = (struct sock_filter){code, if_true, if_false, operand};
}

static void load(program *filter, size_t offset) {
    emit(filter, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset, 0, 0);
}

static void end_with(program *filter, uint32_t action) {
    emit(filter, BPF_RET, action, 0, 0);
}

static void on_call(program *filter, int number, uint32_t action) {
    load(filter, offsetof(struct seccomp_data, nr));
    emit(filter, BPF_JMP | BPF_JEQ, (uint32_t)number, 0, 1);
    end_with(filter, action);
}

/* The test, BPF_JEQ or BPF_JSET, is of the argument's lower half. */
static void on_argument(program *filter, int number, int argument, uint16_t test, uint32_t operand,
                        uint32_t action) {
    load(filter, offsetof(struct seccomp_data, nr));
    emit(filter, BPF_JMP | BPF_JEQ, (uint32_t)number, 0, 3);
    load(filter, offsetof(struct seccomp_data, args) + sizeof(uint64_t) * (size_t)argument);
    emit(filter, BPF_JMP | test, operand, 0, 1);
    end_with(filter, action);
}

static void trap_network(program *filter, bool has_own_network) {
    static const int families[] = {AF_UNIX, AF_INET, AF_INET6, AF_NETLINK};
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        on_argument(filter, SYS_socket, 0, BPF_JEQ, (uint32_t)families[i], SECCOMP_RET_ALLOW);
    on_call(filter, SYS_socket, SECCOMP_RET_ERRNO | EAFNOSUPPORT);
    on_call(filter, SYS_connect, NOTIFY);
    on_argument(filter, SYS_sendto, 5, BPF_JSET, UINT32_MAX, NOTIFY);
    if (has_own_network)
        return;
    on_argument(filter, SYS_sendmsg, 3, BPF_JEQ, MT_PAST_TRAPS, SECCOMP_RET_ALLOW);
    on_call(filter, SYS_sendmsg, NOTIFY);
    on_call(filter, SYS_sendmmsg, NOTIFY);
}

static void trap_files(program *filter) {
    for (const mt_file_call *call = mt_file_calls; call->change; call++) {
        if (call->change == MT_OPEN && call->flags)
            on_argument(filter, call->number, call->flags, BPF_JSET, O_ACCMODE | O_CREAT | O_TRUNC, NOTIFY);
        else
            on_call(filter, call->number, NOTIFY);
    }
}

/* Where only traps confine the job, it must not make calls that they do not see: 32-bit, x32 or io_uring. */
static void close_other_ways(program *filter, bool are_traps_needed) {
    uint32_t action = are_traps_needed ? SECCOMP_RET_ERRNO | ENOSYS : SECCOMP_RET_ALLOW;
    load(filter, offsetof(struct seccomp_data, arch));
    emit(filter, BPF_JMP | BPF_JEQ, MT_AUDIT_ARCH, 1, 0);
    end_with(filter, action);
    load(filter, offsetof(struct seccomp_data, nr));
    emit(filter, BPF_JMP | BPF_JGE, FIRST_X32_CALL, 0, 1);
    end_with(filter, action);
    on_call(filter, IO_URING_SETUP_CALL, action);
}

static int install(const program *filter) {
    struct sock_fprog whole = {(unsigned short)filter->count, filter->items};
    /* Without SPEC_ALLOW, older kernels slow the job down to guard it against speculation. */
    unsigned flags = NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    long traps = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | ONLY_KILL_INTERRUPTS, &whole);
    return (int)(traps < 0 && errno == EINVAL ? syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &whole)
                                              : traps);
}

int mt_set_traps(const mt_sandbox *sandbox) {
    bool traps_files = sandbox->mark.files == MT_FILES_READ_ONLY;
    if (!traps_files && !sandbox->mark.is_offline)
        return -1;
    program filter = {0};
    close_other_ways(&filter, traps_files || !sandbox->has_own_network);
    if (sandbox->mark.is_offline)
        trap_network(&filter, sandbox->has_own_network);
    if (traps_files)
        trap_files(&filter);
    end_with(&filter, SECCOMP_RET_ALLOW);
    int traps = install(&filter);
    if (traps < 0 && errno == EACCES && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
        traps = install(&filter);
    free(filter.items);
    return traps;
}

void mt_serve_trap(const mt_sandbox *sandbox, int traps) {
    notification trapped = {0};
    if (ioctl(traps, RECEIVE, &trapped) != 0)
        return;
    mt_trapped_call call = {(pid_t)trapped.thread, trapped.data.nr, {0}};
    memcpy(call.arguments, trapped.data.args, sizeof call.arguments);
    const mt_file_call *kind = mt_file_calls;
    while (kind->change && kind->number != call.number)
        kind++;
    mt_trap_verdict verdict =
        kind->change ? mt_judge_file_call(sandbox, kind, &call) : mt_judge_connection(sandbox, &call);
    if (verdict.kind == MT_GIVE_FILE) {
        added_file file = {trapped.id, ADD_AND_ANSWER, (uint32_t)verdict.value, 0,
                           verdict.closes_on_exec ? O_CLOEXEC : 0};
        int error = ioctl(traps, ADD_FILE, &file) < 0 ? errno : 0;
        close(verdict.value);
        if (!error)
            return;
        verdict.value = -error;
    }
    ioctl(traps, ANSWER,
          &(answer){trapped.id, 0, verdict.value, verdict.kind == MT_LET_THROUGH ? CONTINUE : 0});
}

size_t mt_read_caller(const mt_trapped_call *call, uint64_t address, void *bytes, size_t size) {
    int memory = open(mt_format("/proc/%d/mem", call->thread), O_RDONLY | O_CLOEXEC);
    if (memory < 0)
        return 0;
    ssize_t count = pread(memory, bytes, size, (off_t)address);
    close(memory);
    return count > 0 ? (size_t)count : 0;
}
