#include "vgpu/driver/driver.h"

#include "base/notes.h"
#include "base/run_folder.h"

#include <stdio.h>

#define ERROR(code, in_runtime, text) {code, #code, text},

typedef struct {
    CUresult code;
    const char *name, *text;
} error;

static const error errors[] = {
#include "vgpu/errors.def"
};

static _Thread_local char last_refusal[128];

void vgpu_report_unsupported(const char *call) {
    snprintf(last_refusal, sizeof last_refusal, "unsupported call: %s", call);
    fprintf(stderr, "memtrace vgpu: %s\n", last_refusal);
    const char *run = getenv(MT_OUTPUT_VARIABLE);
    if (run && getenv(MT_FIT_VARIABLE))
        mt_write_note(run, MT_NOTE_UNSUPPORTED, call);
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
