/* The rest of CUPTI, as profilers use it. No kernel runs, so there is never any activity to record. */
#include "vgpu/driver/callbacks.h"

int vgpu_refuse_cupti_call(const char *call) {
    vgpu_report_unsupported(call);
    return CUPTI_ERROR_NOT_SUPPORTED;
}

CUptiResult cuptiGetVersion(uint32_t *version) {
    *version = CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **str) {
    *str = result == CUPTI_SUCCESS               ? "CUPTI_SUCCESS"
           : result == CUPTI_ERROR_NOT_SUPPORTED ? "CUPTI_ERROR_NOT_SUPPORTED"
           : result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED
               ? "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED"
               : "CUPTI_ERROR_INVALID_PARAMETER";
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t streamId, size_t *dropped) {
    (void)context, (void)streamId;
    *dropped = 0;
    return CUPTI_SUCCESS;
}

VGPU_ACCEPTED(cuptiActivityRegisterCallbacks)
VGPU_ACCEPTED(cuptiActivityRegisterTimestampCallback)
VGPU_ACCEPTED(cuptiActivitySetAttribute)
VGPU_ACCEPTED(cuptiActivityEnable)
VGPU_ACCEPTED(cuptiActivityEnableDriverApi)
VGPU_ACCEPTED(cuptiActivityEnableRuntimeApi)
VGPU_ACCEPTED(cuptiActivityEnableCudaEventDeviceTimestamps)
VGPU_ACCEPTED(cuptiActivityDisable)
VGPU_ACCEPTED(cuptiActivityFlushAll)
VGPU_ACCEPTED(cuptiActivityPushExternalCorrelationId)
VGPU_ACCEPTED(cuptiActivityPopExternalCorrelationId)
