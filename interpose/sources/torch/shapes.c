#include "interpose/sources/torch/shapes.h"

#include "interpose/arch/abi.h"
#include "interpose/runtime/loader.h"
#include "interpose/runtime/process.h"
#include "interpose/runtime/quick_path.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/cpu_tensors.h"
#include "interpose/sources/torch/pinned_tensors.h"
#include "interpose/sources/torch/tensor_facts.h"
#include "interpose/sources/torch/uncached.h"

#define EMPTY_PREFIX                                                                                         \
    "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeE"
#define EMPTY EMPTY_PREFIX "St8optionalINS1_12MemoryFormatEE"
#define EMPTY_BEFORE_STD_OPTIONAL EMPTY_PREFIX "NS1_8optionalINS1_12MemoryFormatEEE"
#define EMPTY_STRIDED                                                                                        \
    "_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_14DispatchKeySetENS1_"    \
    "10ScalarTypeE"
#define RESIZE "_ZN2at6native12resize_cuda_ERKNS_6TensorEN3c108ArrayRefIlEE"
#define RESIZE_ON_CPU "_ZN2at6native7resize_ERKNS_6TensorEN3c108ArrayRefIlEE"
#define FORMAT "St8optionalINS4_12MemoryFormatEE"
#define FORMAT_BEFORE_STD_OPTIONAL "NS4_8optionalINS4_12MemoryFormatEEE"

/* c10::ScalarType, whose numbers are part of PyTorch's file formats. */
static const char *const dtype_names[] = {
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "float32",
    "float64",
    "complex32",
    "complex64",
    "complex128",
    "bool",
    "qint8",
    "quint8",
    "qint32",
    "bfloat16",
    "quint4x2",
    "quint2x4",
    "bits1x8",
    "bits2x4",
    "bits4x2",
    "bits8",
    "bits16",
    "float8_e5m2",
    "float8_e4m3fn",
    "float8_e5m2fnuz",
    "float8_e4m3fnuz",
    "uint16",
    "uint32",
    "uint64",
    "uint1",
    "uint2",
    "uint3",
    "uint4",
    "uint5",
    "uint6",
    "uint7",
    "int1",
    "int2",
    "int3",
    "int4",
    "int5",
    "int6",
    "int7",
    "float8_e8m0fnu",
    "float4_e2m1fn_x2",
};
enum { DTYPES = sizeof dtype_names / sizeof *dtype_names };

typedef struct {
    const int64_t *data;
    size_t length;
} c10_int_array;

typedef struct {
    c10_int_array sizes;
    uint8_t dtype;
    mt_word allocator;
    mt_word resized; /* the tensor, which then has the dtype; or 0 */
} tensor_request;

static MT_THREAD_LOCAL const tensor_request *under_construction;
static MT_THREAD_LOCAL mt_cache shapes;
MT_QUICK_DATA static _Atomic mt_word pinned_allocator;
MT_QUICK_DATA static _Atomic uint32_t dtype_ids[DTYPES];

static void restore(const tensor_request *const *outer) {
    under_construction = *outer;
}

/* Sets under_construction until the block ends, or an out-of-memory exception leaves it. */
#define CONSTRUCTING(sizes, dtype, allocator, resized)                                                       \
    const tensor_request request = {sizes, (uint8_t)(dtype), allocator, resized};                            \
    const tensor_request *const outer __attribute__((cleanup(restore), unused)) = under_construction;        \
    under_construction = &request

static MT_CXX_RESULT constructed(MT_CXX_RESULT tensor, mt_word allocator) {
    if (mt_unjudged_caller)
        mt_judge_malloc_as_tensor();
    if (allocator == pinned_allocator)
        mt_record_pinned_tensor(mt_cxx_address(tensor), 0);
    return tensor;
}

#define EMPTY_HOOK(hook, symbol)                                                                             \
    MT_EXPORT_CXX(symbol, hook, MT_CXX_RESULT tensor, c10_int_array sizes, mt_word allocator, mt_word keys,  \
                  mt_word dtype, mt_word format) {                                                           \
        __typeof__(&(hook)) real = MT_SOLE_ORIGINAL(symbol);                                                 \
        if (mt_is_asleep)                                                                                    \
            return MT_CALL_CXX(real, tensor, sizes, allocator, keys, dtype, format);                         \
        CONSTRUCTING(sizes, dtype, allocator, 0);                                                            \
        return constructed(MT_CALL_CXX(real, tensor, sizes, allocator, keys, dtype, format), allocator);     \
    }

EMPTY_HOOK(hook_empty, EMPTY)
EMPTY_HOOK(hook_empty_before_std_optional, EMPTY_BEFORE_STD_OPTIONAL)

MT_EXPORT_CXX(EMPTY_STRIDED, hook_empty_strided, MT_CXX_RESULT tensor, c10_int_array sizes,
              c10_int_array strides, mt_word allocator, mt_word keys, mt_word dtype) {
    __typeof__(hook_empty_strided) *real = MT_SOLE_ORIGINAL(EMPTY_STRIDED);
    if (mt_is_asleep)
        return MT_CALL_CXX(real, tensor, sizes, strides, allocator, keys, dtype);
    CONSTRUCTING(sizes, dtype, allocator, 0);
    return constructed(MT_CALL_CXX(real, tensor, sizes, strides, allocator, keys, dtype), allocator);
}

/* Many operators make an empty result and then resize it. */
#define RESIZE_HOOK(hook, symbol, is_on_cpu)                                                                 \
    MT_EXPORT_AS(symbol, mt_word hook(mt_word tensor, c10_int_array sizes, mt_word format)) {                \
        __typeof__(&(hook)) real = MT_SOLE_ORIGINAL(symbol);                                                 \
        if (mt_is_asleep)                                                                                    \
            return real(tensor, sizes, format);                                                              \
        CONSTRUCTING(sizes, 0, 0, tensor);                                                                   \
        mt_word resized = real(tensor, sizes, format);                                                       \
        if (mt_unjudged_caller)                                                                              \
            mt_judge_malloc_as_tensor();                                                                     \
        if (is_on_cpu)                                                                                       \
            mt_on_cpu_resize(tensor);                                                                        \
        return resized;                                                                                      \
    }

RESIZE_HOOK(hook_resize, RESIZE FORMAT, false)
RESIZE_HOOK(hook_resize_before_std_optional, RESIZE FORMAT_BEFORE_STD_OPTIONAL, false)
RESIZE_HOOK(hook_resize_on_cpu, RESIZE_ON_CPU FORMAT, true)
RESIZE_HOOK(hook_resize_on_cpu_before_std_optional, RESIZE_ON_CPU FORMAT_BEFORE_STD_OPTIONAL, true)

void mt_note_pinned_allocator(void) {
    if (under_construction && under_construction->allocator)
        pinned_allocator = under_construction->allocator;
}

static void reset_in_child(void) {
    for (size_t dtype = 0; dtype < DTYPES; dtype++)
        dtype_ids[dtype] = 0;
}
MT_LISTEN(forked, reset_in_child);

static void describe_shape(uint32_t dtype, const int64_t *sizes, size_t dimensions, mt_shape *shape) {
    shape->dtype = dtype;
    shape->dimensions = dimensions;
    for (size_t i = 0; i < dimensions; i++)
        shape->size[i] = (uint64_t)sizes[i];
}

uint32_t mt_define_shape(uint32_t dtype, const int64_t *sizes, size_t dimensions) {
    if (dimensions > MT_MAX_DIMENSIONS)
        return 0;
    mt_record record;
    record.type = MT_SHAPE;
    describe_shape(dtype, sizes, dimensions, &record.shape);
    return mt_define_cached(&shapes, &record);
}

static uint8_t dtype_of(const tensor_request *request) {
    return request->resized ? mt_torch_dtype_of(request->resized) : request->dtype;
}

__attribute__((noinline)) static const mt_cached *look_up_shape(uint32_t dtype, c10_int_array sizes) {
    if (!dtype || sizes.length > MT_MAX_DIMENSIONS)
        return NULL;
    mt_shape shape;
    describe_shape(dtype, sizes.data, sizes.length, &shape);
    return mt_cache_find(&shapes, &shape, offsetof(mt_shape, size) + sizes.length * sizeof *shape.size);
}

MT_QUICK bool mt_find_current_shape(const mt_cached **shape) {
    const tensor_request *request = under_construction;
    if (!request) {
        *shape = NULL;
        return true;
    }
    uint8_t number = dtype_of(request);
    uint32_t dtype = number < DTYPES ? dtype_ids[number] : 0;
    const mt_shape *guess = *shape ? mt_key_of(*shape) : NULL;
    bool is_right = guess && dtype && guess->dtype == dtype && guess->dimensions == request->sizes.length;
    for (size_t i = 0; is_right && i < request->sizes.length; i++)
        is_right = guess->size[i] == (uint64_t)request->sizes.data[i];
    return is_right || (*shape = look_up_shape(dtype, request->sizes));
}

uint32_t mt_define_dtype(uint8_t dtype) {
    if (dtype >= DTYPES)
        return 0;
    if (!dtype_ids[dtype])
        dtype_ids[dtype] = mt_define_string(dtype_names[dtype]);
    return dtype_ids[dtype];
}

uint32_t mt_current_shape(void) {
    const tensor_request *request = under_construction;
    return request ? mt_define_shape(mt_define_dtype(dtype_of(request)), request->sizes.data,
                                     request->sizes.length)
                   : 0;
}
MT_LISTEN(current_shape, mt_current_shape);
