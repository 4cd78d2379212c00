/* cuSOLVER's dense solvers. NVIDIA does not publish their workspaces, so these are estimates. Each solver's
 * `info` is on the device, where it reads as 0, for success, after any kernel. */
#include "vgpu/libraries/arguments.h"
#include "vgpu/libraries/data_types.h"

enum { ALLOCATION_FAILED = 2 };

/* Workspaces, in elements. */
static int64_t to_factor(int64_t rows, int64_t columns) {
    return rows * columns;
}

static int64_t for_eigenvalues(int64_t order) {
    return 4 * order * order;
}

static int64_t for_singular_values(int64_t rows, int64_t columns) {
    int64_t rank = rows < columns ? rows : columns;
    return 2 * rows * columns + 2 * rank * rank;
}

/* Jacobi's method on small matrices pads each to 32 x 32. */
static int64_t for_small_batch(int64_t rows, int64_t columns, int64_t batch) {
    return batch * (32 * 32 + (rows + 1) * (columns + 1));
}

/* The older interface has a call for each precision, and counts elements in the argument at `out`. */
#define SOLVER(name, last, out, elements)                                                                    \
    VGPU_KERNEL(cusolverDn##name)                                                                            \
    VGPU_BY_POSITION(cusolverDn##name##_bufferSize, last, vgpu_give_int(VGPU_POINTER(out), elements))

#define SOLVERS(real, complex, last, out, elements)                                                          \
    SOLVER(S##real, last, out, elements)                                                                     \
    SOLVER(D##real, last, out, elements)                                                                     \
    SOLVER(C##complex, last, out, elements)                                                                  \
    SOLVER(Z##complex, last, out, elements)

SOLVERS(potrf, potrf, 6, 6, to_factor(VGPU_INT(3), VGPU_INT(3)))
SOLVERS(getrf, getrf, 6, 6, to_factor(VGPU_INT(2), VGPU_INT(3)))
SOLVERS(geqrf, geqrf, 6, 6, to_factor(VGPU_INT(2), VGPU_INT(3)))
SOLVERS(sytrf, sytrf, 5, 5, to_factor(VGPU_INT(2), VGPU_INT(2)))
SOLVERS(orgqr, ungqr, 8, 8, to_factor(VGPU_INT(2), VGPU_INT(3)))
SOLVERS(ormqr, unmqr, 12, 12, to_factor(VGPU_INT(4), VGPU_INT(5)))
SOLVERS(syevd, heevd, 8, 8, for_eigenvalues(VGPU_INT(4)))
SOLVERS(syevj, heevj, 8, 8, for_eigenvalues(VGPU_INT(4)))
SOLVERS(syevjBatched, heevjBatched, 10, 8, for_small_batch(VGPU_INT(4), VGPU_INT(4), VGPU_INT(10)))
SOLVERS(gesvd, gesvd, 4, 4, for_singular_values(VGPU_INT(2), VGPU_INT(3)))
SOLVERS(gesvdj, gesvdj, 13, 13, for_singular_values(VGPU_INT(4), VGPU_INT(5)))
SOLVERS(gesvdjBatched, gesvdjBatched, 14, 12, for_small_batch(VGPU_INT(3), VGPU_INT(4), VGPU_INT(14)))
SOLVERS(gesvdaStridedBatched, gesvdaStridedBatched, 18, 17,
        VGPU_INT(18) * for_singular_values(VGPU_INT(4), VGPU_INT(5)))

static int give_bytes(size_t *on_device, size_t *on_host, int64_t type, int64_t elements) {
    vgpu_give_size(on_host, 0);
    return vgpu_give_size(on_device, elements * vgpu_element_size(type));
}

/* The newer one is told the type, and counts bytes: on the device at `out`, and on the host after it. */
#define TYPED_SOLVER(name, last, out, type, elements)                                                        \
    VGPU_KERNEL(cusolverDnX##name)                                                                           \
    VGPU_BY_POSITION(cusolverDnX##name##_bufferSize, last,                                                   \
                     give_bytes(VGPU_POINTER(out), VGPU_POINTER((out) + 1), VGPU_INT(type), elements))

TYPED_SOLVER(potrf, 10, 9, 5, to_factor(VGPU_LONG(4), VGPU_LONG(4)))
TYPED_SOLVER(getrf, 10, 9, 5, to_factor(VGPU_LONG(3), VGPU_LONG(4)))
TYPED_SOLVER(geqrf, 12, 11, 5, to_factor(VGPU_LONG(3), VGPU_LONG(4)))
TYPED_SOLVER(sytrs, 13, 12, 5, to_factor(VGPU_LONG(3), VGPU_LONG(4)))
TYPED_SOLVER(syevd, 13, 12, 6, for_eigenvalues(VGPU_LONG(5)))
TYPED_SOLVER(syevBatched, 14, 12, 6, VGPU_LONG(14) * for_eigenvalues(VGPU_LONG(5)))
TYPED_SOLVER(geev, 19, 18, 6, for_eigenvalues(VGPU_LONG(5)))

#define IN_EACH_PRECISION(name)                                                                              \
    VGPU_KERNEL(cusolverDnS##name)                                                                           \
    VGPU_KERNEL(cusolverDnD##name)                                                                           \
    VGPU_KERNEL(cusolverDnC##name)                                                                           \
    VGPU_KERNEL(cusolverDnZ##name)

IN_EACH_PRECISION(getrs)
IN_EACH_PRECISION(potrs)
IN_EACH_PRECISION(potrfBatched)
IN_EACH_PRECISION(potrsBatched)
VGPU_KERNEL(cusolverDnXgetrs)
VGPU_KERNEL(cusolverDnXpotrs)

VGPU_OBJECT(cusolverDnCreate, cusolverDnDestroy, ALLOCATION_FAILED)
VGPU_OBJECT(cusolverDnCreateParams, cusolverDnDestroyParams, ALLOCATION_FAILED)
VGPU_OBJECT(cusolverDnCreateGesvdjInfo, cusolverDnDestroyGesvdjInfo, ALLOCATION_FAILED)
VGPU_OBJECT(cusolverDnCreateSyevjInfo, cusolverDnDestroySyevjInfo, ALLOCATION_FAILED)
VGPU_ACCEPTED(cusolverDnSetStream)
VGPU_ACCEPTED(cusolverDnXgesvdjSetMaxSweeps)
VGPU_ACCEPTED(cusolverDnXgesvdjSetSortEig)
VGPU_ACCEPTED(cusolverDnXgesvdjSetTolerance)
VGPU_ACCEPTED(cusolverDnXsyevjSetSortEig)
