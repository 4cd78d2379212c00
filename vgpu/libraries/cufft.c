/* cuFFT, as PyTorch uses it: with a work area from its own allocator. */
#include "vgpu/libraries/arguments.h"
#include "vgpu/libraries/data_types.h"

/* NVIDIA's manual puts the work area between one and eight complex copies of the data. The most is for a
 * length with a prime factor above 127, which takes Bluestein's algorithm. */
enum { LARGEST_RADIX = 127, BLUESTEIN_COPIES = 8 };

static bool has_large_factor(int64_t length) {
    for (int64_t factor = 2; factor <= LARGEST_RADIX && length > 1; factor++)
        while (length % factor == 0)
            length /= factor;
    return length > 1;
}

static int64_t work_area(int64_t rank, const long long *lengths, int64_t input, int64_t output,
                         int64_t batch) {
    bool is_real = !vgpu_is_complex(input) || !vgpu_is_complex(output), is_awkward = false;
    int64_t bytes = batch * vgpu_element_size(vgpu_is_complex(input) ? input : output);
    for (int64_t i = 0; i < rank; i++)
        is_awkward |= has_large_factor(lengths[i]);
    /* Half of a real signal's spectrum mirrors the rest. */
    for (int64_t i = 0; i < rank; i++)
        bytes *= is_real && !is_awkward && i == rank - 1 ? lengths[i] / 2 + 1 : lengths[i];
    return is_awkward ? BLUESTEIN_COPIES * bytes : bytes;
}

VGPU_API int cufftCreate(int *plan) {
    static _Atomic int plans;
    *plan = ++plans;
    return 0;
}

VGPU_BY_POSITION(cufftXtMakePlanMany, 13,
                 vgpu_give_size(VGPU_POINTER(13), work_area(VGPU_INT(2), VGPU_POINTER(3), VGPU_INT(7),
                                                            VGPU_INT(11), VGPU_LONG(12))))

VGPU_ACCEPTED(cufftDestroy)
VGPU_ACCEPTED(cufftSetAutoAllocation)
VGPU_ACCEPTED(cufftSetStream)
VGPU_ACCEPTED(cufftSetWorkArea)
VGPU_KERNEL(cufftXtExec)
