/* cuSPARSE. No index is known here, so a sparse result has as many entries as it could have if its operands'
 * were spread evenly. Workspaces are estimates. */
#include "vgpu/libraries/arguments.h"

enum { ALLOCATION_FAILED = 2, NO_ZERO_PIVOT = -1 };

/* Bytes of workspace for each entry: an index, or a key and a value to sort or accumulate. */
enum { TO_WALK = 4, TO_REARRANGE = 16 };

typedef struct {
    int64_t rows, columns, entries;
} matrix;

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

VGPU_API int cusparseCreateCsr(matrix **made, int64_t rows, int64_t columns, int64_t entries) {
    *made = malloc(sizeof **made);
    if (!*made)
        return ALLOCATION_FAILED;
    **made = (matrix){rows, columns, entries};
    return 0;
}

VGPU_API int cusparseDestroySpMat(matrix *self) {
    free(self);
    return 0;
}

VGPU_SAME_AS(cusparseCreateCsr, cusparseCreateCoo);

VGPU_API int cusparseSpMatGetSize(const matrix *self, int64_t *rows, int64_t *columns, int64_t *entries) {
    *rows = self->rows;
    *columns = self->columns;
    *entries = self->entries;
    return 0;
}

static int64_t entries_of(const matrix *self) {
    return self->entries;
}

/* The call that sizes an operation's workspace, at `out`, by the entries of the matrix at `sparse`. */
#define WORKSPACE(name, out, sparse, bytes)                                                                  \
    VGPU_BY_POSITION(cusparse##name##_bufferSize, out,                                                       \
                     vgpu_give_size(VGPU_POINTER(out), (bytes)*entries_of(VGPU_POINTER(sparse))))

WORKSPACE(SpMV, 10, 4, TO_WALK)
WORKSPACE(SpMM, 11, 5, TO_WALK)
WORKSPACE(SDDMM, 11, 8, TO_WALK)
WORKSPACE(SpSV, 10, 4, TO_REARRANGE)
WORKSPACE(SpSM, 11, 5, TO_REARRANGE)

/* Each entry of the left matrix meets one row of the right. */
static int64_t products_of(const matrix *left, const matrix *right) {
    return right->rows ? left->entries * ((right->entries + right->rows - 1) / right->rows) : 0;
}

static int multiply(const matrix *left, const matrix *right, matrix *result, size_t *bytes) {
    result->entries = smaller(products_of(left, right), result->rows * result->columns);
    vgpu_give_size(bytes, TO_REARRANGE * products_of(left, right));
    return vgpu_launch();
}

VGPU_BY_POSITION(cusparseSpGEMM_workEstimation, 12,
                 vgpu_give_size(VGPU_POINTER(12), TO_WALK *entries_of(VGPU_POINTER(5))))
VGPU_BY_POSITION(cusparseSpGEMM_compute, 12,
                 multiply(VGPU_POINTER(5), VGPU_POINTER(6), VGPU_POINTER(8), VGPU_POINTER(12)))

/* The count may be wanted on the host or on the device. */
static int report(int *out, int64_t count) {
    int value;
    vgpu_give_int(&value, count);
    return vgpu_launch() || cuMemcpy((uintptr_t)out, (uintptr_t)&value, sizeof value) != CUDA_SUCCESS;
}

VGPU_BY_POSITION(cusparseXcsrgeam2Nnz, 14,
                 report(VGPU_POINTER(14), smaller(VGPU_INT(5) + VGPU_INT(9), VGPU_INT(2) * VGPU_INT(3))))
VGPU_BY_POSITION(cusparseXbsrsv2_zeroPivot, 3, report(VGPU_POINTER(3), NO_ZERO_PIVOT))
VGPU_BY_POSITION(cusparseXbsrsm2_zeroPivot, 3, report(VGPU_POINTER(3), NO_ZERO_PIVOT))
VGPU_BY_POSITION(cusparseXcoosort_bufferSizeExt, 7,
                 vgpu_give_size(VGPU_POINTER(7), TO_REARRANGE *VGPU_INT(4)))
VGPU_BY_POSITION(cusparseXcsrsort_bufferSizeExt, 7,
                 vgpu_give_size(VGPU_POINTER(7), TO_REARRANGE *VGPU_INT(4)))

#define IN_PRECISION(letter)                                                                                 \
    VGPU_BY_POSITION(cusparse##letter##csrgeam2_bufferSizeExt, 20,                                           \
                     vgpu_give_size(VGPU_POINTER(20), TO_WALK *(VGPU_INT(6) + VGPU_INT(12))))                \
    VGPU_BY_POSITION(cusparse##letter##bsrsv2_bufferSize, 12,                                                \
                     vgpu_give_int(VGPU_POINTER(12), TO_REARRANGE *VGPU_INT(5)))                             \
    VGPU_BY_POSITION(cusparse##letter##bsrsm2_bufferSize, 14,                                                \
                     vgpu_give_int(VGPU_POINTER(14), TO_REARRANGE *VGPU_INT(7)))                             \
    VGPU_KERNEL(cusparse##letter##csrgeam2)                                                                  \
    VGPU_KERNEL(cusparse##letter##bsrmm)                                                                     \
    VGPU_KERNEL(cusparse##letter##bsrmv)                                                                     \
    VGPU_KERNEL(cusparse##letter##bsrsv2_analysis)                                                           \
    VGPU_KERNEL(cusparse##letter##bsrsv2_solve)                                                              \
    VGPU_KERNEL(cusparse##letter##bsrsm2_analysis)                                                           \
    VGPU_KERNEL(cusparse##letter##bsrsm2_solve)

IN_PRECISION(S)
IN_PRECISION(D)
IN_PRECISION(C)
IN_PRECISION(Z)

VGPU_KERNEL(cusparseSpMV)
VGPU_KERNEL(cusparseSpMM)
VGPU_KERNEL(cusparseSDDMM)
VGPU_KERNEL(cusparseSDDMM_preprocess)
VGPU_KERNEL(cusparseSpGEMM_copy)
VGPU_KERNEL(cusparseSpSV_analysis)
VGPU_KERNEL(cusparseSpSV_solve)
VGPU_KERNEL(cusparseSpSM_analysis)
VGPU_KERNEL(cusparseSpSM_solve)
VGPU_KERNEL(cusparseXcoo2csr)
VGPU_KERNEL(cusparseXcsr2coo)
VGPU_KERNEL(cusparseXcoosortByRow)
VGPU_KERNEL(cusparseXcsrsort)
VGPU_KERNEL(cusparseCreateIdentityPermutation)

VGPU_OBJECT(cusparseCreate, cusparseDestroy, ALLOCATION_FAILED)
VGPU_OBJECT(cusparseCreateMatDescr, cusparseDestroyMatDescr, ALLOCATION_FAILED)
VGPU_OBJECT(cusparseCreateDnMat, cusparseDestroyDnMat, ALLOCATION_FAILED)
VGPU_OBJECT(cusparseCreateDnVec, cusparseDestroyDnVec, ALLOCATION_FAILED)
VGPU_OBJECT(cusparseCreateBsrsv2Info, cusparseDestroyBsrsv2Info, ALLOCATION_FAILED)
VGPU_OBJECT(cusparseCreateBsrsm2Info, cusparseDestroyBsrsm2Info, ALLOCATION_FAILED)
VGPU_OBJECT(cusparseSpGEMM_createDescr, cusparseSpGEMM_destroyDescr, ALLOCATION_FAILED)
VGPU_OBJECT(cusparseSpSV_createDescr, cusparseSpSV_destroyDescr, ALLOCATION_FAILED)
VGPU_OBJECT(cusparseSpSM_createDescr, cusparseSpSM_destroyDescr, ALLOCATION_FAILED)

VGPU_ACCEPTED(cusparseSetStream)
VGPU_ACCEPTED(cusparseSetPointerMode)
VGPU_ACCEPTED(cusparseSetMatDiagType)
VGPU_ACCEPTED(cusparseSetMatFillMode)
VGPU_ACCEPTED(cusparseSetMatIndexBase)
VGPU_ACCEPTED(cusparseSetMatType)
VGPU_ACCEPTED(cusparseSpMatSetAttribute)
VGPU_ACCEPTED(cusparseCsrSetPointers)
VGPU_ACCEPTED(cusparseCsrSetStridedBatch)
VGPU_ACCEPTED(cusparseCooSetStridedBatch)
VGPU_ACCEPTED(cusparseDnMatSetStridedBatch)
