#include "base/file_copy.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

bool mt_copy_file(int from_folder, const char *from, int to_folder, const char *to,
                  const struct stat *status) {
    int in = openat(from_folder, from, O_RDONLY | O_CLOEXEC);
    int out = in < 0 ? -1 : openat(to_folder, to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t copied = out < 0 ? -1 : 1;
    while (copied > 0)
        copied = TEMP_FAILURE_RETRY(sendfile(out, in, NULL, 1 << 30));
    bool is_copied = copied == 0 && fchmod(out, status->st_mode & 07777) == 0 &&
                     futimens(out, (struct timespec[]){status->st_atim, status->st_mtim}) == 0;
    if (in >= 0)
        close(in);
    if (out >= 0)
        close(out);
    return is_copied;
}
