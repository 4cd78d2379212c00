#include "interpose/sources/torch/tensor_facts.h"

#include "interpose/runtime/loader.h"
#include "interpose/sources/torch/library.h"

/* PyTorch's C interface for compiled models, whose handle is the address of an at::Tensor. */
typedef int32_t getter(uintptr_t tensor, void *result);
static getter *get_dtype, *get_data, *get_storage_size, *get_dimensions, *get_sizes;

static _Atomic enum { UNREADABLE, BY_INTERFACE, BY_LAYOUT } means;

/* These releases lack some of that interface. They will not change, so their c10::StorageImpl and
 * c10::TensorImpl can be read as they lie. */
enum { LAST_RELEASE_BY_LAYOUT = 4, INLINE_DIMENSIONS = 5 };

typedef struct {
    uintptr_t header[3];
    uintptr_t data, context_and_device[3];
    int64_t size;
} storage_impl;

typedef struct {
    uintptr_t header[3];
    const storage_impl *storage;
    uintptr_t autograd_and_python[5];
    int64_t dimensions;
    union {
        const int64_t *elsewhere;
        int64_t here[2 * INLINE_DIMENSIONS];
    } sizes;
    int64_t offset, elements;
    uint16_t dtype;
} tensor_impl;

void mt_connect_tensor_facts(long minor_release) {
    get_dtype = mt_loaded_symbol(MT_LIBTORCH_CPU, "aoti_torch_get_dtype");
    get_data = mt_loaded_symbol(MT_LIBTORCH_CPU, "aoti_torch_get_data_ptr");
    get_storage_size = mt_loaded_symbol(MT_LIBTORCH_CPU, "aoti_torch_get_storage_size");
    get_dimensions = mt_loaded_symbol(MT_LIBTORCH_CPU, "aoti_torch_get_dim");
    get_sizes = mt_loaded_symbol(MT_LIBTORCH_CPU, "aoti_torch_get_sizes");
    if (get_dtype && get_data && get_storage_size && get_dimensions && get_sizes)
        means = BY_INTERFACE;
    else if (minor_release >= 1 && minor_release <= LAST_RELEASE_BY_LAYOUT)
        means = BY_LAYOUT;
}

uint8_t mt_torch_dtype_of(uintptr_t tensor) {
    int32_t dtype;
    if (means == BY_LAYOUT)
        return (uint8_t)(*(const tensor_impl *const *)tensor)->dtype;
    return means == BY_INTERFACE && get_dtype(tensor, &dtype) == 0 ? (uint8_t)dtype : UINT8_MAX;
}

static bool read_layout(const tensor_impl *tensor, mt_tensor_facts *facts) {
    if (!tensor->storage)
        return false;
    facts->data = tensor->storage->data;
    facts->storage_size = tensor->storage->size;
    facts->dimensions = tensor->dimensions;
    facts->sizes = tensor->dimensions > INLINE_DIMENSIONS ? tensor->sizes.elsewhere : tensor->sizes.here;
    return true;
}

bool mt_read_tensor(uintptr_t tensor, mt_tensor_facts *facts) {
    if (means == BY_LAYOUT)
        return read_layout(*(const tensor_impl *const *)tensor, facts);
    return means == BY_INTERFACE && get_data(tensor, &facts->data) == 0 &&
           get_storage_size(tensor, &facts->storage_size) == 0 &&
           get_dimensions(tensor, &facts->dimensions) == 0 && get_sizes(tensor, (void *)&facts->sizes) == 0;
}
