#include "trace/disk.h"

#include "base/text.h"
#include "trace/format.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { POPULATE_FOR_WRITING = 23 /* MADV_POPULATE_WRITE */, MOST_TRIES = 1000 };
_Static_assert((int)MT_HEADER_SIZE == (int)MT_CHUNK_SIZE, "the header is reserved and mapped like a chunk");

/* The one link that may be followed, since nobody else can plant it. */
static bool is_own_descriptor(const char *path) {
    return mt_starts_with(path, MT_OWN_DESCRIPTORS) && !strchr(path + strlen(MT_OWN_DESCRIPTORS), '/');
}

bool mt_with_file(const char *path, int flags, bool (*work)(int file, void *data), void *data) {
    flags |= is_own_descriptor(path) ? 0 : O_NOFOLLOW;
    for (int tries = 0; tries < MOST_TRIES; tries++, flags &= ~O_EXCL) {
        int file = open(path, O_RDWR | O_CLOEXEC | flags, 0600);
        if (file < 0)
            return false;
        bool is_done = work(file, data);
        int error = errno;
        if (!is_done && error == EBADF)
            continue; /* The number was closed under us, and may be the job's by now. */
        close(file);
        errno = error;
        return is_done;
    }
    return false;
}

bool mt_read_at(int file, void *bytes, size_t size, int64_t offset) {
    errno = ESTALE; /* The cause of a short one. */
    return pread(file, bytes, size, offset) == (ssize_t)size;
}

bool mt_write_at(int file, const void *bytes, size_t size, int64_t offset) {
    errno = ENOSPC;
    return pwrite(file, bytes, size, offset) == (ssize_t)size;
}

bool mt_reserve(int file, int64_t offset) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)offset + MT_CHUNK_SIZE > limit.rlim_cur) {
        errno = EFBIG; /* Going past the limit would raise SIGXFSZ. */
        return false;
    }
    do
        errno = posix_fallocate(file, offset, MT_CHUNK_SIZE);
    while (errno == EINTR);
    return errno == 0;
}

uint8_t *mt_map_part(int file, int64_t offset) {
    void *mapping = mmap(NULL, MT_CHUNK_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
    if (mapping == MAP_FAILED)
        return NULL;
    /* One call in place of a fault for each page. Older kernels just refuse. */
    madvise(mapping, MT_CHUNK_SIZE, POPULATE_FOR_WRITING);
    /* A worker's copy would keep the whole file on disk after an abridged one has taken its place. */
    madvise(mapping, MT_CHUNK_SIZE, MADV_DONTFORK);
    return mapping;
}

/* Not by its inode, which some filesystems do not keep steady. An earlier try may have reserved one slot
 * more. */
bool mt_is_trace_of(int file, uint32_t slots) {
    struct stat status;
    mt_file_header header;
    if (fstat(file, &status) != 0 || !mt_read_at(file, &header, sizeof header, 0))
        return false;
    errno = ESTALE;
    return memcmp(header.magic, MT_TRACE_MAGIC, sizeof header.magic) == 0 && header.slot_count <= slots &&
           status.st_size >= mt_slot_offset(slots) && status.st_size <= mt_slot_offset(slots + 1);
}

void *mt_map_zeros(void *place, size_t size) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0);
    void *mapping = mmap(place, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    return mapping == MAP_FAILED ? NULL : mapping;
}
