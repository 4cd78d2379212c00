#include "interpose/runtime/descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OUT_OF_THE_WAY = 768 };

mt_descriptor mt_keep_descriptor(int number) {
    if (number < 0)
        return (mt_descriptor){0};
    int moved = fcntl(number, F_DUPFD_CLOEXEC, OUT_OF_THE_WAY);
    if (moved < 0) /* The limit on open files is below OUT_OF_THE_WAY. */
        moved = fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(number);
    struct stat status;
    return moved >= 0 && fstat(moved, &status) == 0 ? (mt_descriptor){moved, status.st_dev, status.st_ino}
                                                    : (mt_descriptor){0};
}

int mt_descriptor_number(const mt_descriptor *kept) {
    struct stat status;
    int number = kept->number;
    bool is_ours = number && fstat(number, &status) == 0 && status.st_dev == kept->device &&
                   status.st_ino == kept->inode;
    return is_ours ? number : -1;
}

void mt_close_descriptor(mt_descriptor *kept) {
    int number = mt_descriptor_number(kept);
    kept->number = 0;
    if (number >= 0)
        close(number);
}
