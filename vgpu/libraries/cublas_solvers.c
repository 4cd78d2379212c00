/* The parts of cuBLAS that linear algebra stands on. None has a workspace. */
#include "vgpu/libraries/arguments.h"

/* These say on the host whether their arguments were valid. */
#define WITH_INFO(name, info)                                                                                \
    VGPU_BY_POSITION(name, info, vgpu_give_int(VGPU_POINTER(info), 0) || vgpu_launch())

#define IN_PRECISION(letter)                                                                                 \
    WITH_INFO(cublas##letter##geqrfBatched, 7)                                                               \
    WITH_INFO(cublas##letter##gelsBatched, 10)                                                               \
    WITH_INFO(cublas##letter##getrsBatched, 10)                                                              \
    VGPU_KERNEL(cublas##letter##getrfBatched)                                                                \
    VGPU_KERNEL(cublas##letter##getriBatched)                                                                \
    VGPU_KERNEL(cublas##letter##trsmBatched)                                                                 \
    VGPU_KERNEL(cublas##letter##gemmBatched)                                                                 \
    VGPU_KERNEL(cublas##letter##trsm_v2)                                                                     \
    VGPU_KERNEL(cublas##letter##trsv_v2)                                                                     \
    VGPU_KERNEL(cublas##letter##trmm_v2)                                                                     \
    VGPU_KERNEL(cublas##letter##syrk_v2)

IN_PRECISION(S)
IN_PRECISION(D)
IN_PRECISION(C)
IN_PRECISION(Z)
