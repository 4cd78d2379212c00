#include "tools/sandbox/command_watch.h"

#include "base/process.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Older headers lack them. */
enum { PIDFD_OPEN_CALL = 434, WITH_STATUS = 1 << 3 };

typedef struct {
    uint64_t parts, cgroup;
    uint32_t ids[11];
    int32_t status;
} process_info;

#define GET_INFO _IOWR(0xFF, 11, process_info)

mt_command_watch mt_watch_command(pid_t pid) {
    return (mt_command_watch){pid, mt_process_start_time(pid), (int)syscall(PIDFD_OPEN_CALL, pid, 0)};
}

bool mt_has_command_ended(const mt_command_watch *watch) {
    return watch->descriptor >= 0 ? poll(&(struct pollfd){watch->descriptor, POLLIN, 0}, 1, 0) > 0
                                  : mt_process_start_time(watch->pid) != watch->start_time;
}

bool mt_read_command_status(const mt_command_watch *watch, int *status) {
    process_info info = {.parts = WITH_STATUS};
    bool is_known = ioctl(watch->descriptor, GET_INFO, &info) == 0 && (info.parts & WITH_STATUS);
    *status = info.status;
    return is_known;
}
