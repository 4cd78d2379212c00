#include "vgpu/driver/driver.h"

#include <stdio.h>

#define NAMED(code) code, #code

typedef struct {
    CUresult code;
    const char *name, *text;
} error;

/* Every error that this driver returns. */
static const error errors[] = {
    {NAMED(CUDA_SUCCESS), "no error"},
    {NAMED(CUDA_ERROR_INVALID_VALUE), "invalid argument"},
    {NAMED(CUDA_ERROR_OUT_OF_MEMORY), "out of memory"},
    {NAMED(CUDA_ERROR_NOT_INITIALIZED), "initialization error"},
    {NAMED(CUDA_ERROR_NO_DEVICE), "no CUDA-capable device is detected"},
    {NAMED(CUDA_ERROR_INVALID_DEVICE), "invalid device ordinal"},
    {NAMED(CUDA_ERROR_INVALID_CONTEXT), "invalid device context"},
    {NAMED(CUDA_ERROR_INVALID_HANDLE), "invalid resource handle"},
    {NAMED(CUDA_ERROR_NOT_FOUND), "named symbol not found"},
    {NAMED(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED), "part of the memory range is already mapped"},
    {NAMED(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED),
     "pointer does not correspond to a registered memory region"},
    {NAMED(CUDA_ERROR_CONTEXT_IS_DESTROYED), "context is destroyed"},
    {NAMED(CUDA_ERROR_ILLEGAL_STATE), "the operation cannot be performed in the present state"},
    {NAMED(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED), "operation not permitted when stream is capturing"},
    {NAMED(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED), "operation failed due to a previous error during capture"},
    {NAMED(CUDA_ERROR_NOT_SUPPORTED), "operation not supported"},
};

static _Thread_local char last_refusal[128];

void vgpu_report_unsupported(const char *call) {
    snprintf(last_refusal, sizeof last_refusal, "unsupported call: %s", call);
    fprintf(stderr, "memtrace vgpu: %s\n", last_refusal);
}

int vgpu_refuse_driver_call(const char *call) {
    vgpu_report_unsupported(call);
    return CUDA_ERROR_NOT_SUPPORTED;
}

static const error *find(CUresult code) {
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++)
        if (errors[i].code == code)
            return &errors[i];
    return NULL;
}

CUresult cuGetErrorName(CUresult code, const char **pStr) {
    const error *known = find(code);
    *pStr = known ? known->name : NULL;
    return known ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult code, const char **pStr) {
    const error *known = find(code);
    *pStr = known ? known->text : NULL;
    if (code == CUDA_ERROR_NOT_SUPPORTED && last_refusal[0])
        *pStr = last_refusal; /* So that the program's own exception names the call. */
    return known ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* This driver keeps no error log, so the callback is never called. */
VGPU_EXACT(CUresult, cuLogsRegisterCallback, (void *callback, void *data, void **handle)) {
    (void)data;
    if (handle)
        *handle = callback;
    return CUDA_SUCCESS;
}

VGPU_ACCEPTED(cuLogsUnregisterCallback)
