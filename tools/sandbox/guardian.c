#include "tools/sandbox/guardian.h"

#include "tools/attach/process.h"
#include "tools/sandbox/file_calls.h"
#include "tools/sandbox/scratch.h"
#include "tools/sandbox/service.h"
#include "tools/sandbox/traps.h"
#include "vgpu/sandbox/requests.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DESCRIPTORS = sizeof(mt_served_descriptors) / sizeof(int) };

typedef struct {
    int descriptors[DESCRIPTORS]; /* the sender's numbers, which say which ones came */
    bool has_own_network;
} handover;

typedef union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(mt_served_descriptors))];
} descriptor_room;

int mt_listen_for_requests(const mt_sandbox *sandbox) {
    struct sockaddr_un address;
    socklen_t length = mt_guardian_address(sandbox->mark, &address);
    int listening = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (bind(listening, (struct sockaddr *)&address, length) == 0 && listen(listening, SOMAXCONN) == 0)
        return listening;
    close(listening);
    return -1;
}

mt_error mt_send_to_guardian(int channel, const mt_sandbox *sandbox, const mt_served_descriptors *served) {
    handover sent = {.has_own_network = sandbox->has_own_network};
    memcpy(sent.descriptors, served, sizeof *served);
    descriptor_room room = {.bytes = ""};
    size_t size = 0;
    for (int i = 0; i < DESCRIPTORS; i++) {
        if (sent.descriptors[i] >= 0) {
            memcpy(CMSG_DATA(&room.header) + size, &sent.descriptors[i], sizeof(int));
            size += sizeof(int);
        }
    }
    room.header.cmsg_len = CMSG_LEN(size);
    room.header.cmsg_level = SOL_SOCKET;
    room.header.cmsg_type = SCM_RIGHTS;
    struct msghdr envelope = {.msg_iov = &(struct iovec){&sent, sizeof sent},
                              .msg_iovlen = 1,
                              .msg_control = &room,
                              .msg_controllen = CMSG_SPACE(size)};
    return syscall(SYS_sendmsg, channel, &envelope, MSG_NOSIGNAL, MT_PAST_TRAPS) == sizeof sent
               ? NULL
               : mt_format("cannot reach the sandbox's guardian (%s). Try again.", strerror(errno));
}

static bool receive_descriptors(int channel, mt_sandbox *sandbox, mt_served_descriptors *served) {
    handover got;
    descriptor_room room;
    struct msghdr envelope = {.msg_iov = &(struct iovec){&got, sizeof got},
                              .msg_iovlen = 1,
                              .msg_control = &room,
                              .msg_controllen = sizeof room};
    if (recvmsg(channel, &envelope, MSG_CMSG_CLOEXEC) != sizeof got || (envelope.msg_flags & MSG_CTRUNC))
        return false;
    for (size_t i = 0, taken = 0; i < DESCRIPTORS; i++)
        if (got.descriptors[i] >= 0)
            memcpy(&got.descriptors[i], CMSG_DATA(&room.header) + sizeof(int) * taken++, sizeof(int));
    memcpy(served, got.descriptors, sizeof *served);
    sandbox->has_own_network = got.has_own_network;
    return true;
}

static int out_of_streams(int descriptor) {
    return fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

/* Closes all descriptors but standard error, the scratch folder's lock and the channel, whose new number
 * it returns. */
static int let_go_of_job(int channel) {
    static const int ignored[] = {SIGINT,  SIGTERM, SIGHUP,  SIGQUIT, SIGPIPE,
                                  SIGTTOU, SIGUSR1, SIGUSR2, SIGXFSZ};
    for (size_t i = 0; i < sizeof ignored / sizeof *ignored; i++)
        signal(ignored[i], SIG_IGN);
    setsid();
    prctl(PR_SET_NAME, "memtrace-guard");
    /* If stderr was closed, one of ours has its number. */
    bool has_stderr = fcntl(STDERR_FILENO, F_GETFD) == 0;
    int lock = out_of_streams(mt_scratch_lock()), kept = out_of_streams(channel);
    mt_pids all = mt_pids_in("/proc/self/fd");
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i] > STDERR_FILENO && all.items[i] != lock && all.items[i] != kept)
            close(all.items[i]);
    free(all.items);
    int nothing = open("/dev/null", O_RDWR);
    for (int stream = 0; stream <= (has_stderr ? STDOUT_FILENO : STDERR_FILENO); stream++)
        dup2(nothing, stream);
    return kept;
}

/* The job writes its run through /proc/GUARDIAN/root, which it may enter only if it has all the guardian's
 * capabilities. A user namespace gave the guardian every one, and the job loses them at exec. */
static void drop_capabilities(void) {
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (geteuid() != 0)
        syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, none);
}

static _Noreturn void be_guardian(mt_sandbox *sandbox, pid_t command, int channel) {
    channel = let_go_of_job(channel);
    drop_capabilities();
    mt_command_watch watch = mt_watch_command(command);
    pid_t self = getpid();
    sandbox->mark.guardian = (uint32_t)self;
    mt_served_descriptors served;
    if (chdir("/") == 0 && write(channel, &self, sizeof self) == sizeof self &&
        receive_descriptors(channel, sandbox, &served))
        mt_serve_sandbox(sandbox, &watch, &served);
    mt_remove_shared_memory();
    close(STDERR_FILENO); /* So that whoever reads stderr need not wait for the clean-up. */
    mt_remove_tree(sandbox->scratch);
    mt_sweep_scratch(sandbox->scratch);
    _exit(0);
}

mt_error mt_start_guardian(mt_sandbox *sandbox, int *channel) {
    int ends[2];
    pid_t command = getpid(), guardian = 0, go_between = -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 && (go_between = fork()) == 0) {
        if (fork() == 0)
            be_guardian(sandbox, command, ends[1]);
        _exit(0);
    }
    if (go_between > 0) {
        close(ends[1]);
        waitpid(go_between, NULL, 0);
    }
    if (go_between < 0 || TEMP_FAILURE_RETRY(read(ends[0], &guardian, sizeof guardian)) != sizeof guardian)
        return "cannot start the sandbox's guardian. Check `ulimit -u` and `ulimit -n`.";
    sandbox->mark.guardian = (uint32_t)guardian;
    prctl(PR_SET_PTRACER, (unsigned long)guardian); /* Under Yama, it needs this to read a trapped call. */
    *channel = ends[0];
    return NULL;
}
