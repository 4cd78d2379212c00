#include "vgpu/runtime/runtime.h"

#define ERROR(in_driver, code, text) {code, #code},

/* The runtime numbers its errors as the driver does. */
static const struct {
    cudaError_t code;
    const char *name;
} names[] = {
#include "vgpu/errors.def"
};

static const char unknown[] = "unrecognized error code";
static _Thread_local cudaError_t last_error;

cudaError_t vgpu_status(CUresult result) {
    if (result != CUDA_SUCCESS)
        last_error = (cudaError_t)result;
    return (cudaError_t)result;
}

int vgpu_refuse_runtime_call(const char *call) {
    vgpu_report_unsupported(call);
    return vgpu_status(CUDA_ERROR_NOT_SUPPORTED);
}

cudaError_t cudaPeekAtLastError(void) {
    return last_error;
}

cudaError_t cudaGetLastError(void) {
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorName(cudaError_t error) {
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (names[i].code == error)
            return names[i].name;
    return unknown;
}

const char *cudaGetErrorString(cudaError_t error) {
    const char *text;
    return cuGetErrorString((CUresult)error, &text) == CUDA_SUCCESS ? text : unknown;
}
