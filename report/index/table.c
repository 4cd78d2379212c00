#include "report/index/table.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    SMALLEST = 1 << 8,
    LARGEST_PARKED_ON_HEAP = 8 << 10,
    LARGEST_ON_HEAP = 512 << 10,
    STEP_IN_FILE = 1 << 20
};

/* So that a full disk or a limit on file size is a failure here, and no signal later. A file stops growing
 * once it is as large as the room that is left, since a running job may need that. */
static bool reserve(int file, size_t from, size_t to) {
    struct rlimit limit;
    struct statvfs disk;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && to <= limit.rlim_cur && fstatvfs(file, &disk) == 0 &&
           to <= disk.f_bavail * disk.f_frsize && posix_fallocate(file, (off_t)from, (off_t)(to - from)) == 0;
}

static void release(mt_storage *storage) {
    if (storage->is_mapped)
        munmap(*storage->items, storage->capacity);
    else
        free(*storage->items);
    if (storage->is_mapped && storage->file >= 0)
        close(storage->file);
}

static void move_to(mt_storage *storage, void *items, size_t capacity, int file) {
    if (storage->capacity > 0)
        memcpy(items, *storage->items, storage->capacity);
    release(storage);
    *storage->items = items;
    *storage = (mt_storage){storage->items, capacity, file >= 0, file, storage->next};
}

static bool move_to_file(mt_storage *storage, size_t capacity) {
    const char *folder = getenv("TMPDIR");
    int file = open(folder && *folder ? folder : "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    void *mapping = file >= 0 && reserve(file, 0, capacity)
                        ? mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                        : MAP_FAILED;
    if (mapping != MAP_FAILED)
        move_to(storage, mapping, capacity, file);
    else if (file >= 0)
        close(file);
    return mapping != MAP_FAILED;
}

static bool enlarge_file(mt_storage *storage, size_t capacity) {
    if (storage->file < 0 || !reserve(storage->file, storage->capacity, capacity))
        return false;
    madvise(*storage->items, storage->capacity, MADV_DONTNEED);
    void *larger = mremap(*storage->items, storage->capacity, capacity, MREMAP_MAYMOVE);
    if (larger == MAP_FAILED)
        return false;
    *storage->items = larger;
    storage->capacity = capacity;
    return true;
}

void mt_enlarge_table(mt_tables *tables, mt_storage *storage, void **items, size_t bytes) {
    if (!storage->items) {
        *storage = (mt_storage){items, .next = tables->first};
        tables->first = storage;
    }
    size_t in_file = (bytes / STEP_IN_FILE + 1) * STEP_IN_FILE;
    if (storage->is_mapped ? enlarge_file(storage, in_file)
                           : bytes > LARGEST_ON_HEAP && move_to_file(storage, in_file))
        return;
    size_t on_heap = mt_larger(mt_larger(bytes, SMALLEST), 2 * storage->capacity);
    if (storage->is_mapped) {
        move_to(storage, mt_checked(malloc(on_heap)), on_heap, -1);
    } else {
        *items = mt_checked(realloc(*items, on_heap));
        storage->capacity = on_heap;
    }
}

void mt_fill_rows(const mt_storage *storage, void *rows, const void *bytes, size_t size) {
    if (!storage->is_mapped ||
        pwrite(storage->file, bytes, size, (char *)rows - (char *)*storage->items) != (ssize_t)size)
        memcpy(rows, bytes, size);
}

void mt_shed(mt_tables *tables) {
    tables->used = 0;
    for (const mt_storage *each = tables->first; each; each = each->next)
        if (each->is_mapped)
            madvise(*each->items, each->capacity, MADV_DONTNEED);
}

void mt_park_tables(mt_tables *tables) {
    for (mt_storage *each = tables->first; each; each = each->next) {
        if (!each->is_mapped && each->capacity > LARGEST_PARKED_ON_HEAP)
            move_to_file(each, each->capacity);
        if (each->is_mapped && each->file >= 0)
            close(each->file);
        each->file = -1;
    }
    mt_shed(tables);
}

uint64_t mt_size_of_tables(const mt_tables *tables) {
    uint64_t size = 0;
    for (const mt_storage *each = tables->first; each; each = each->next)
        size += each->capacity;
    return size;
}

void mt_tables_free(mt_tables *tables) {
    for (mt_storage *each = tables->first; each; each = each->next)
        release(each);
    tables->first = NULL;
}
