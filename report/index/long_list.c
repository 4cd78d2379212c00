#include "report/index/long_list.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { LARGEST_ON_HEAP = 128 << 10, MOST_SPILLED = 16 };

typedef struct {
    void *items;
    size_t bytes;
    int file;
} spilled;

static _Thread_local spilled lists[MOST_SPILLED];

static spilled *find(const void *items) {
    for (spilled *each = lists; each < lists + MOST_SPILLED; each++)
        if (each->items == items)
            return each;
    return NULL;
}

/* So that a full disk is a failure here, and no signal later. */
static bool reserve(int file, size_t bytes) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes <= limit.rlim_cur &&
           posix_fallocate(file, 0, (off_t)bytes) == 0;
}

/* It stays on the heap if there is nowhere to put it. */
static void *spill(void *items, size_t used) {
    const char *folder = getenv("TMPDIR");
    spilled *vacant = find(NULL);
    int file = vacant ? open(folder && *folder ? folder : "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600) : -1;
    if (file < 0)
        return NULL;
    void *mapping = reserve(file, 2 * used)
                        ? mmap(NULL, 2 * used, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                        : MAP_FAILED;
    if (mapping == MAP_FAILED) {
        close(file);
        return NULL;
    }
    *vacant = (spilled){memcpy(mapping, items, used), 2 * used, file};
    free(items);
    return mapping;
}

static void *enlarge(spilled *list, size_t used) {
    void *larger = reserve(list->file, 2 * used) ? mremap(list->items, list->bytes, 2 * used, MREMAP_MAYMOVE)
                                                 : MAP_FAILED;
    if (larger != MAP_FAILED) {
        *list = (spilled){larger, 2 * used, list->file};
        return larger;
    }
    larger = memcpy(mt_allocate(2, used), list->items, used);
    mt_free_long(list->items);
    return larger;
}

void *mt_grow_long(void *items, size_t count, size_t size) {
    size_t used = count * size;
    if ((count & (count - 1)) == 0) {
        spilled *list = items ? find(items) : NULL;
        void *larger = list                              ? enlarge(list, used)
                       : items && used > LARGEST_ON_HEAP ? spill(items, used)
                                                         : NULL;
        items = larger ? larger : mt_grow(items, count, size);
    }
    mt_shed_now_and_then(count + 1);
    memset((char *)items + used, 0, size);
    return items;
}

void mt_free_long(void *items) {
    spilled *list = items ? find(items) : NULL;
    if (!list) {
        free(items);
        return;
    }
    munmap(list->items, list->bytes);
    close(list->file);
    *list = (spilled){0};
}

void mt_shed_long_lists(void) {
    for (const spilled *each = lists; each < lists + MOST_SPILLED; each++)
        if (each->items)
            madvise(each->items, each->bytes, MADV_DONTNEED);
}
