#include "trace/exit_info.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* One field at a time, since two processes may be writing. */
#define WRITE_FIELD(field)                                                                                   \
    (!exit_info.field || header.exit_info.field ||                                                           \
     pwrite(file, &exit_info.field, sizeof exit_info.field, offsetof(mt_file_header, exit_info.field)) > 0)

static bool write_exit_info_at(int folder, const char *path, mt_exit_info exit_info) {
    int file = openat(folder, path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0)
        return false;
    mt_file_header header;
    bool is_written = pread(file, &header, sizeof header, 0) == sizeof header &&
                      memcmp(header.magic, MT_TRACE_MAGIC, sizeof header.magic) == 0 &&
                      WRITE_FIELD(stop_signal) && WRITE_FIELD(quick_exit) && WRITE_FIELD(oom_kills) &&
                      WRITE_FIELD(cgroup);
    close(file);
    return is_written;
}

void mt_write_exit_info(const char *path, mt_exit_info exit_info) {
    write_exit_info_at(AT_FDCWD, path, exit_info);
}

/* A host whose name only begins with ours has a pid where the time would be. */
mt_trace_name mt_read_trace_name(const char *name, const char *hostname) {
    enum { HIGHEST_PID = 1 << 22 };
    size_t length = strlen(hostname);
    if (strncmp(name, hostname, length) != 0 || name[length] != '-' || !strstr(name, MT_TRACE_SUFFIX))
        return (mt_trace_name){0};
    char *end;
    mt_trace_name read = {.pid = strtol(name + length + 1, &end, 10)};
    read.time = *end == '-' ? strtoll(end + 1, NULL, 10) : 0;
    return read.pid > 0 && read.time > HIGHEST_PID ? read : (mt_trace_name){0};
}

void mt_write_exit_info_in_run(const char *folder, bool (*passes)(long pid, long argument), long argument,
                               mt_exit_info exit_info) {
    int listing = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (listing < 0)
        return;
    char hostname[HOST_NAME_MAX + 1] = "";
    gethostname(hostname, sizeof hostname - 1);
    _Alignas(struct dirent64) char entries[1024];
    for (long size; (size = syscall(SYS_getdents64, listing, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
            long pid = mt_read_trace_name(entry->d_name, hostname).pid;
            if (pid && passes(pid, argument))
                write_exit_info_at(listing, entry->d_name, exit_info);
            at += entry->d_reclen;
        }
    }
    close(listing);
}
