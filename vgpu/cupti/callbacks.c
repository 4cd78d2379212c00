/* CUPTI's callback API. NVIDIA's own library needs undocumented tables of the driver's. */
#include "vgpu/driver/callbacks.h"

struct CUpti_Subscriber_st {
    _Atomic bool is_active;
};

static struct CUpti_Subscriber_st only_subscriber;

static bool is_valid(CUpti_SubscriberHandle subscriber) {
    return subscriber == &only_subscriber && subscriber->is_active;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback, void *userdata) {
    if (!subscriber || !callback)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (!vgpu_set_subscriber(callback, userdata))
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    only_subscriber.is_active = true;
    *subscriber = &only_subscriber;
    return CUPTI_SUCCESS;
}

VGPU_EXACT(CUptiResult, cuptiSubscribe_v2,
           (CUpti_SubscriberHandle * subscriber, CUpti_CallbackFunc callback, void *userdata)) {
    return cuptiSubscribe(subscriber, callback, userdata);
}

CUptiResult cuptiFinalize(void) {
    only_subscriber.is_active = false;
    vgpu_set_subscriber(NULL, NULL);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) {
    return is_valid(subscriber) ? cuptiFinalize() : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId cbid) {
    if (!is_valid(subscriber) || domain == CUPTI_CB_DOMAIN_INVALID || cbid == 0)
        return CUPTI_ERROR_INVALID_PARAMETER;
    vgpu_enable_callback(domain, cbid, enable);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber,
                              CUpti_CallbackDomain domain) {
    CUptiResult result = CUPTI_SUCCESS;
    for (CUpti_CallbackId id = 1; id < CUPTI_DRIVER_TRACE_CBID_SIZE && result == CUPTI_SUCCESS; id++)
        result = cuptiEnableCallback(enable, subscriber, domain, id);
    return result;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *deviceId) {
    if (!context)
        cuCtxGetCurrent(&context);
    if (!deviceId)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (!context)
        return CUPTI_ERROR_INVALID_DEVICE;
    *deviceId = (uint32_t)vgpu_device_of_context(context);
    return CUPTI_SUCCESS;
}

#define CALLBACK(api, name) {CUPTI_CB_DOMAIN_##api##_API, CUPTI_##api##_TRACE_CBID_##name, #name},

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char **name) {
    static const struct {
        CUpti_CallbackDomain domain;
        uint32_t id;
        const char *name;
    } callbacks[] = {
#include "callback_ids.def"
    };
    for (size_t i = 0; name && i < sizeof callbacks / sizeof *callbacks; i++) {
        if (callbacks[i].domain == domain && callbacks[i].id == cbid) {
            *name = callbacks[i].name;
            return CUPTI_SUCCESS;
        }
    }
    return CUPTI_ERROR_INVALID_PARAMETER;
}
