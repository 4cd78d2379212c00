#include "interpose/sources/torch/cpu_tensors.h"

#include "base/hash.h"
#include "base/scope.h"
#include "base/text.h"
#include "interpose/runtime/host_blocks.h"
#include "interpose/runtime/host_settings.h"
#include "interpose/runtime/loader.h"
#include "interpose/runtime/mappings.h"
#include "interpose/runtime/process.h"
#include "interpose/runtime/quick_path.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/library.h"
#include "interpose/sources/torch/safe_points.h"
#include "interpose/sources/torch/shapes.h"
#include "interpose/sources/torch/tensor_facts.h"
#include "interpose/stack/context.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ALLOCATE "_ZN3c109alloc_cpuEm"
#define FREE "_ZN3c108free_cpuEPv"

/* With the file_system strategy, a shared block begins with a count of its users. */
enum { LONGEST_SHARED_HEADER = 64 };

/* The shared-memory block that this thread has just made, whose shape is not yet known. The thread's next
 * step shows it: it frees the tensor that it copied there, or gives the empty block a shape. */
static MT_THREAD_LOCAL mt_host_block unexplained;

static bool is_worth_recording(uint64_t size) {
    if (size < mt_smallest_host_tensor)
        return false;
    MT_NOTIFY(uses_host);
    return mt_is_recording();
}

static mt_host_block add(mt_host_block block) {
    mt_connect_torch_on_host();
    MT_NOTIFY(
        host_tensors_will_change); /* By now the earlier tensors have been filled, and so are resident. */
    block.context = mt_capture_context(MT_ASKED_OF_ALLOCATOR, MT_HOST_DEVICE);
    mt_add_host_block(block);
    mt_on_allocated_total(MT_HOST_DEVICE, mt_host_bytes());
    return block;
}

static void explain(uint32_t context, uint32_t shape) {
    unexplained.context = context;
    unexplained.shape = shape;
    mt_amend_host_block(unexplained);
}

__attribute__((noinline)) static void record_private(const void *address, size_t size) {
    MT_GUARD(guard);
    unexplained.address = 0;
    if (guard.entered)
        add((mt_host_block){(uintptr_t)address, size, .shape = mt_current_shape(), .kind = MT_HOST_PRIVATE});
}

MT_EXPORT_AS(ALLOCATE, MT_QUICK void *hook_allocate(size_t size)) {
    __typeof__(hook_allocate) *real = MT_SOLE_ORIGINAL(ALLOCATE);
    void *address = real(size);
    if (!mt_is_asleep && address && is_worth_recording(size))
        record_private(address, size);
    return address;
}

__attribute__((noinline)) static void record_free(const void *address, mt_host_kind kind) {
    MT_GUARD(guard);
    mt_host_block freed;
    if (!guard.entered)
        return;
    MT_NOTIFY(host_tensors_will_change);
    if (!mt_remove_host_block((uintptr_t)address, kind, &freed))
        return;
    mt_on_allocated_total(MT_HOST_DEVICE, mt_host_bytes());
    if (unexplained.address && kind == MT_HOST_PRIVATE &&
        unexplained.size - freed.size <= LONGEST_SHARED_HEADER)
        explain(freed.context, freed.shape);
    unexplained.address = 0;
    if (kind == MT_HOST_PRIVATE)
        MT_NOTIFY(returned_to_heap, freed.size);
}

MT_EXPORT_AS(FREE, MT_QUICK void hook_free(void *address)) {
    __typeof__(hook_free) *real = MT_SOLE_ORIGINAL(FREE);
    if (!mt_is_asleep && mt_may_be_host_block((uintptr_t)address))
        record_free(address, MT_HOST_PRIVATE);
    real(address);
}

/* PyTorch names shared memory torch_PID_RANDOM_SERIAL. Any other name stands for itself. */
static void identify(mt_host_block *block) {
    mt_mapping_name name = mt_name_of_mapping(block->address, block->size);
    bool is_in_ram = mt_starts_with(name.text, "/dev/shm/") || mt_starts_with(name.text, "/memfd:");
    const char *own = is_in_ram ? strstr(name.text, "torch_") : NULL;
    block->kind = is_in_ram ? MT_HOST_SHARED : MT_HOST_FILE;
    if (own) {
        block->creator = (uint32_t)strtoul(own + strlen("torch_"), NULL, 10);
        block->serial = (uint32_t)strtoul(strrchr(own, '_') + 1, NULL, 10);
    } else {
        block->serial = (uint32_t)XXH3_64bits(name.text, strlen(name.text));
    }
}

static void record_mapping(const void *address, uint64_t size) {
    MT_GUARD(guard);
    if (!guard.entered)
        return;
    mt_host_block block = {.address = (uintptr_t)address, .size = size};
    identify(&block);
    unexplained = add(block);
    if (block.creator != (uint32_t)getpid())
        unexplained.address = 0;
}

/* While torch.profiler runs, the plain allocator reports its blocks too. */
static bool is_plain_allocator(const void *caller) {
    static _Atomic uintptr_t start, end;
    mt_loaded_object library;
    MT_KEEP_ERRNO;
    if (!end && mt_object_at((uintptr_t)MT_SOLE_ORIGINAL(ALLOCATE), &library)) {
        start = library.start;
        end = library.end;
    }
    return (uintptr_t)caller >= start && (uintptr_t)caller < end;
}

void mt_on_cpu_report(const void *address, int64_t size, const void *caller) {
    if (!address || is_plain_allocator(caller))
        return;
    if (size < 0)
        record_free(address, MT_HOST_SHARED);
    else if (is_worth_recording((uint64_t)size))
        record_mapping(address, (uint64_t)size);
}

void mt_on_cpu_resize(uintptr_t tensor) {
    if (!unexplained.address)
        return;
    MT_GUARD(guard);
    mt_tensor_facts facts;
    if (!guard.entered || !mt_read_tensor(tensor, &facts) ||
        facts.data - unexplained.address > LONGEST_SHARED_HEADER)
        return;
    explain(unexplained.context, mt_current_shape());
    unexplained.address = 0;
}
