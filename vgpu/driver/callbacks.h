/* The driver's side of CUPTI's callback API. Only calls that bear on memory raise callbacks. */
#pragma once

#include "vgpu/driver/driver.h"

#pragma GCC visibility push(default)
#include <cupti.h>
#pragma GCC visibility pop

/* For the virtual CUPTI. */

/* False if there is a subscriber already. A NULL function unsubscribes. */
VGPU_API bool vgpu_set_subscriber(CUpti_CallbackFunc function, void *user);
VGPU_API void vgpu_enable_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, bool is_enabled);
VGPU_API CUdevice vgpu_device_of_context(CUcontext context);

/* For the driver. */

/* Loads the tool that CUDA_INJECTION64_PATH names, the first time. */
void vgpu_inject(void);

void vgpu_raise_resource(CUpti_CallbackIdResource id, CUcontext context);

typedef struct {
    CUpti_CallbackData data;
    uint64_t correlation;
    CUresult result;
} vgpu_api_call;

void vgpu_raise_call(CUpti_CallbackId id, CUpti_ApiCallbackSite site, vgpu_api_call *call);

/* Defines a public call, which does its work between the two callbacks. The rest name its parameters. */
#define VGPU_TRACED(name, parameters, work, ...)                                                             \
    VGPU_API CUresult name parameters {                                                                      \
        const name##_params given_ = {__VA_ARGS__};                                                          \
        vgpu_api_call call_ = {.data = {.functionName = #name, .functionParams = &given_}};                  \
        vgpu_raise_call(CUPTI_DRIVER_TRACE_CBID_##name, CUPTI_API_ENTER, &call_);                            \
        call_.result = (work);                                                                               \
        vgpu_raise_call(CUPTI_DRIVER_TRACE_CBID_##name, CUPTI_API_EXIT, &call_);                             \
        return call_.result;                                                                                 \
    }
