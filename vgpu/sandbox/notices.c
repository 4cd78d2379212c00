/* Tells the guardian of what it cannot see from outside, so that it can name the flag that would allow it. */
#include "vgpu/sandbox/library.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static pid_t command;

bool mt_ask_guardian(mt_request_kind kind, const char *text) {
    mt_sandbox_mark mark = mt_sandbox_mark_of(0);
    if (!mark.guardian)
        return false;
    int saved_errno = errno, connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    struct sockaddr_un address;
    socklen_t length = mt_guardian_address(mark, &address);
    char request[PATH_MAX] = {(char)kind}, answer = 0;
    memcpy(request + 1, text, strnlen(text, sizeof request - 2));
    if (connect(connection, (struct sockaddr *)&address, length) == 0 &&
        send(connection, request, strlen(request), MSG_NOSIGNAL) > 0)
        TEMP_FAILURE_RETRY(recv(connection, &answer, 1, 0));
    if (connection >= 0)
        close(connection);
    errno = saved_errno;
    return answer;
}

void mt_report_failed_write(int folder, const char *path) {
    /* EOVERFLOW: a layer cannot copy a file whose owner or group is unknown in the user namespace. */
    int error = errno;
    char here[PATH_MAX] = "", absolute[2 * PATH_MAX];
    if ((error == EROFS || error == EOVERFLOW) &&
        (path[0] == '/' || (folder == AT_FDCWD && getcwd(here, sizeof here)))) {
        snprintf(absolute, sizeof absolute, "%s%s%s", here, here[0] && here[1] ? "/" : "", path);
        mt_ask_guardian(MT_REQUEST_WRITE_FAILED, absolute);
    }
    errno = error;
}

HOOK(int, getaddrinfo, (const char *host, const char *port, const void *hints, void *found)) {
    int error = NEXT(getaddrinfo)(host, port, hints, found);
    if (error == EAI_AGAIN && host)
        mt_ask_guardian(MT_REQUEST_LOOKUP_FAILED, host);
    return error;
}

/* With no name server to ask, an address goes by its number. Otherwise PyTorch warns of each rank's. */
HOOK(int, getnameinfo,
     (const void *address, socklen_t length, char *host, socklen_t host_size, char *port, socklen_t port_size,
      int flags)) {
    int error = NEXT(getnameinfo)(address, length, host, host_size, port, port_size, flags);
    if (error != EAI_AGAIN || (flags & NI_NAMEREQD) || !mt_sandbox_mark_of(0).is_offline)
        return error;
    return NEXT(getnameinfo)(address, length, host, host_size, port, port_size, flags | NI_NUMERICHOST);
}

static void announce_end(int status, void *unused) {
    (void)unused;
    if (getpid() == command)
        mt_ask_guardian(MT_REQUEST_COMMAND_ENDS, status ? "failed" : "");
}

HOOK(void, _exit, (int status)) {
    announce_end(status, NULL);
    NEXT(_exit)(status);
}

/* Under Yama, the guardian needs this permission to read the arguments of the calls that it judges. */
static void trust_guardian(void) {
    int saved_errno = errno;
    mt_sandbox_mark mark = mt_sandbox_mark_of(0);
    if (mark.guardian)
        prctl(PR_SET_PTRACER, (unsigned long)mark.guardian);
    errno = saved_errno;
}

__attribute__((constructor)) static void load(void) {
    const char *pid = getenv(MT_SANDBOX_COMMAND_VARIABLE);
    command = pid ? (pid_t)strtol(pid, NULL, 10) : 0;
    on_exit(announce_end, NULL);
    trust_guardian();
    pthread_atfork(NULL, NULL, trust_guardian);
}
