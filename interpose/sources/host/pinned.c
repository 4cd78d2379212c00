/* Memory that CUDA has pinned. */
#include "base/map.h"
#include "base/scope.h"
#include "base/text.h"
#include "interpose/runtime/host_blocks.h"
#include "interpose/runtime/host_settings.h"
#include "interpose/runtime/loader.h"
#include "interpose/runtime/mappings.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/host/sampler.h"
#include "interpose/stack/context.h"

#include <pthread.h>

/* How the kernel counts a pinned range, in the order of the record's fields. */
typedef enum { IN_ANONYMOUS, IN_SHARED, ELSEWHERE, PAGE_KINDS } page_kind;

typedef struct {
    uintptr_t address;
    uint64_t size;
    page_kind counted;
} pinned_range;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mt_map ranges;
static uint64_t totals[PAGE_KINDS];
static _Atomic bool has_any;

/* The driver's own allocations are shared mappings of /dev/zero; what is registered may be anything. */
static page_kind page_kind_of(uintptr_t address, uint64_t size) {
    static const char *const shared[] = {"/dev/zero", "/dev/shm/", "/memfd:", "/SYSV"};
    mt_mapping_name name = mt_name_of_mapping(address, size);
    for (size_t i = 0; i < sizeof shared / sizeof *shared; i++)
        if (mt_starts_with(name.text, shared[i]))
            return IN_SHARED;
    return *name.text ? ELSEWHERE : IN_ANONYMOUS;
}

static void count(const pinned_range *range, uint64_t change) {
    totals[range->counted] += change;
    mt_emit(&(mt_record){.type = MT_HOST_PINNED,
                         .pinned = {totals[IN_ANONYMOUS], totals[IN_SHARED], totals[ELSEWHERE]}});
}

static bool remove_range(uintptr_t address) {
    MT_LOCK(&lock);
    pinned_range *range = mt_map_find(&ranges, address, sizeof *range);
    if (range) {
        count(range, -range->size);
        mt_map_remove(&ranges, range, sizeof *range);
    }
    return range != NULL;
}

static void record_pinning(uintptr_t address, uint64_t size) {
    if (!size || !mt_records_host())
        return;
    remove_range(address);
    const pinned_range added = {address, size, page_kind_of(address, size)};
    has_any = true;
    pthread_mutex_lock(&lock);
    pinned_range *range = mt_map_enter_densely(&ranges, address, sizeof *range);
    if (range) {
        *range = added;
        count(range, size);
    }
    pthread_mutex_unlock(&lock);

    mt_host_block tensor;
    /* An existing tensor that is pinned in place keeps its own block. */
    if (!mt_find_host_block(address, &tensor) || tensor.kind == MT_HOST_PINNED_BLOCK)
        mt_add_host_block((mt_host_block){address, size,
                                          .context = mt_capture_context(MT_ASKED_OF_CUDA, MT_HOST_DEVICE),
                                          .kind = MT_HOST_PINNED_BLOCK});
    MT_NOTIFY(host_tensors_will_change);
}
MT_LISTEN(has_pinned, record_pinning);

static void record_unpinning(uintptr_t address) {
    if (!has_any)
        return;
    MT_GUARD(guard);
    if (guard.entered && remove_range(address))
        mt_remove_host_block(address, MT_HOST_PINNED_BLOCK, NULL);
}
MT_LISTEN(may_unpin, record_unpinning);

static void clear_pinned(void) {
    MT_EACH_SLOT(const pinned_range, each, ranges)
        while (each->address)
            remove_range(each->address);
}
MT_LISTEN(attach_prepares, clear_pinned);

static void reset_in_child(void) {
    has_any = false;
}
MT_LISTEN(forked, reset_in_child);
