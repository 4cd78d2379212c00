/* The arithmetic of NCCL's reductions. */
#include "vgpu/libraries/nccl.h"

enum { INT8, UINT8, INT32, UINT32, INT64, UINT64, HALF, FLOAT, DOUBLE, BFLOAT16 };

size_t vgpu_bytes_of(size_t count, int type) {
    static const size_t widths[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
    return count * ((unsigned)type <= BFLOAT16 ? widths[type] : 1); /* The rest are 8-bit floats. */
}

typedef union {
    float value;
    uint32_t bits;
} single;

static float from_bfloat16(uint16_t bits) {
    return (single){.bits = (uint32_t)bits << 16}.value;
}

static uint16_t to_bfloat16(float value) {
    uint32_t bits = (single){value}.bits;
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* A half has a float's layout, with 3 bits less of exponent and 13 less of fraction. */
#define HALF_SCALE 0x1p112F
enum { HALF_SIGN = 0x8000, HALF_INFINITY = 0x7c00, FLOAT_INFINITY = 0x7f800000 };

static float from_half(uint16_t bits) {
    single size = {.bits = (uint32_t)(bits & ~HALF_SIGN) << 13};
    if ((bits & HALF_INFINITY) == HALF_INFINITY)
        size.bits |= FLOAT_INFINITY;
    return size.value * (bits & HALF_SIGN ? -HALF_SCALE : HALF_SCALE);
}

static uint16_t to_half(float value) {
    uint32_t bits = (single){value / HALF_SCALE}.bits, size = bits & INT32_MAX;
    uint32_t rounded = (size + 0xfff + (size >> 13 & 1)) >> 13;
    return (uint16_t)((bits >> 16 & HALF_SIGN) | (size > FLOAT_INFINITY     ? INT16_MAX
                                                  : rounded < HALF_INFINITY ? rounded
                                                                            : HALF_INFINITY));
}

#define COMBINE(stored, type, load, store)                                                                   \
    for (size_t i = 0; i < count; i++) {                                                                     \
        type total = load(((const stored *)vgpu_payload_of(group, 0))[first + i]);                           \
        for (int rank = 1; rank < group->ranks; rank++) {                                                    \
            type next = load(((const stored *)vgpu_payload_of(group, rank))[first + i]);                     \
            bool replaces = reduction == NCCL_MAXIMUM ? next > total : next < total;                         \
            total = reduction == NCCL_PRODUCT                                ? (type)(total * next)          \
                    : reduction == NCCL_MAXIMUM || reduction == NCCL_MINIMUM ? (replaces ? next : total)     \
                                                                             : (type)(total + next);         \
        }                                                                                                    \
        ((stored *)out)[i] = store(reduction == NCCL_AVERAGE ? (type)(total / (type)group->ranks) : total);  \
    }                                                                                                        \
    break

#define COMBINE_PLAIN(type) COMBINE(type, type, , )

void vgpu_combine(const vgpu_group *group, void *out, size_t first, size_t count, int type, int reduction) {
    switch (reduction <= NCCL_AVERAGE ? type : -1) {
    case INT8:
        COMBINE_PLAIN(int8_t);
    case UINT8:
        COMBINE_PLAIN(uint8_t);
    case INT32:
        COMBINE_PLAIN(int32_t);
    case UINT32:
        COMBINE_PLAIN(uint32_t);
    case INT64:
        COMBINE_PLAIN(int64_t);
    case UINT64:
        COMBINE_PLAIN(uint64_t);
    case FLOAT:
        COMBINE_PLAIN(float);
    case DOUBLE:
        COMBINE_PLAIN(double);
    case HALF:
        COMBINE(uint16_t, float, from_half, to_half);
    case BFLOAT16:
        COMBINE(uint16_t, float, from_bfloat16, to_bfloat16);
    default:
        break;
    }
}
