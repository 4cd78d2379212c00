#include "base/control.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define MAGIC "memtrace-1\n"

typedef union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} descriptor_room;

bool mt_control_send(int connection, mt_control_kind kind, long rank, const char *text, int folder) {
    mt_control_message message = {MAGIC, kind, (int32_t)rank, ""};
    snprintf(message.text, sizeof message.text, "%s", text);
    descriptor_room room = {.header = {CMSG_LEN(sizeof folder), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&room.header), &folder, sizeof folder);
    struct msghdr envelope = {.msg_iov = &(struct iovec){&message, sizeof message},
                              .msg_iovlen = 1,
                              .msg_control = folder >= 0 ? &room : NULL,
                              .msg_controllen = folder >= 0 ? sizeof room : 0};
    return sendmsg(connection, &envelope, MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof message;
}

/* No loop is needed: a message is sent in one call, and so arrives whole. */
bool mt_control_receive(int connection, int milliseconds, mt_control_message *message, int *folder) {
    *folder = -1;
    int ready;
    while ((ready = poll(&(struct pollfd){connection, POLLIN, 0}, 1, milliseconds)) < 0 && errno == EINTR)
        continue;
    descriptor_room room;
    /* CMSG_LEN, since CMSG_SPACE's padding would admit a second descriptor. */
    struct msghdr envelope = {.msg_iov = &(struct iovec){message, sizeof *message},
                              .msg_iovlen = 1,
                              .msg_control = &room,
                              .msg_controllen = CMSG_LEN(sizeof *folder)};
    ssize_t size = ready > 0 ? recvmsg(connection, &envelope, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) : -1;
    if (size >= 0 && envelope.msg_controllen >= CMSG_LEN(sizeof *folder) &&
        room.header.cmsg_type == SCM_RIGHTS)
        memcpy(folder, CMSG_DATA(&room.header), sizeof *folder);
    if (size == sizeof *message && memcmp(message->magic, MAGIC, sizeof MAGIC) == 0) {
        message->text[sizeof message->text - 1] = '\0';
        return true;
    }
    if (*folder >= 0)
        close(*folder);
    *folder = -1;
    return false;
}

int mt_control_connect(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connection < 0 || connect(connection, (struct sockaddr *)&address, sizeof address) == 0)
        return connection;
    int error = errno;
    close(connection);
    errno = error;
    return -1;
}
