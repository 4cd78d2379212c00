#include "interpose/sources/torch/pinned_tensors.h"

#include "interpose/runtime/host_blocks.h"
#include "interpose/runtime/loader.h"
#include "interpose/runtime/process.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/library.h"
#include "interpose/sources/torch/shapes.h"
#include "interpose/sources/torch/tensor_facts.h"
#include "interpose/stack/context.h"

#define PIN "_ZN2at6native11_pin_memoryERKNS_6TensorESt8optionalIN3c106DeviceEE"
#define PIN_FOR_CUDA "_ZN2at6native16_pin_memory_cudaERKNS_6TensorE" /* before PyTorch 2.5 */

static _Atomic bool has_any;

static void on_pinning(uintptr_t address, uint64_t size) {
    (void)address, (void)size;
    has_any = true;
    mt_note_pinned_allocator();
}
MT_LISTEN(has_pinned, on_pinning);

static void reset_in_child(void) {
    has_any = false;
}
MT_LISTEN(forked, reset_in_child);

void mt_record_pinned_tensor(uintptr_t tensor, uintptr_t source) {
    if (!has_any)
        return;
    MT_GUARD(guard);
    if (!guard.entered)
        return;
    mt_connect_torch_on_host();
    mt_tensor_facts facts, copied;
    mt_host_block block, original = {0};
    if (!mt_read_tensor(tensor, &facts) || !mt_find_host_block(facts.data, &block) ||
        block.kind != MT_HOST_PINNED_BLOCK)
        return;
    /* Rounding never doubles a request. So this is one of the blocks that pinned_reserve_segment_size_mb
     * carves from a segment, which stays whole in the trace. */
    if (facts.data != block.address || (!block.asked && block.size >= 2 * (uint64_t)facts.storage_size))
        return;
    if (source && mt_read_tensor(source, &copied))
        mt_find_host_block(copied.data, &original);
    block.context = mt_capture_context(MT_ASKED_OF_ALLOCATOR, MT_HOST_DEVICE);
    block.shape =
        mt_define_shape(mt_define_dtype(mt_torch_dtype_of(tensor)), facts.sizes, (size_t)facts.dimensions);
    block.creator = original.creator;
    block.serial = original.creator ? original.serial : 0;
    bool is_reused = block.asked > 0;
    block.asked = (uint64_t)facts.storage_size;
    (is_reused ? mt_add_host_block : mt_amend_host_block)(block);
}

#define PIN_HOOK(hook, symbol)                                                                               \
    MT_EXPORT_CXX(symbol, hook, MT_CXX_RESULT pinned, mt_word tensor, mt_word device) {                      \
        __typeof__(&(hook)) real = MT_SOLE_ORIGINAL(symbol);                                                 \
        MT_CALL_CXX(real, pinned, tensor, device);                                                           \
        if (!mt_is_asleep)                                                                                   \
            mt_record_pinned_tensor(mt_cxx_address(pinned), tensor);                                         \
        return pinned;                                                                                       \
    }

PIN_HOOK(hook_pin, PIN)
PIN_HOOK(hook_pin_for_cuda, PIN_FOR_CUDA "St8optionalIN3c106DeviceEE")
PIN_HOOK(hook_pin_before_std_optional, PIN_FOR_CUDA "N3c108optionalINS4_6DeviceEEE")
