#include "vgpu/driver/callbacks.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

enum { MOST_IDS = 2048 };

static _Atomic CUpti_CallbackFunc subscriber;
static void *_Atomic user_data;
static _Atomic bool enabled[CUPTI_CB_DOMAIN_SIZE][MOST_IDS];

bool vgpu_set_subscriber(CUpti_CallbackFunc function, void *user) {
    if (function) {
        if (!atomic_compare_exchange_strong(&subscriber, &(CUpti_CallbackFunc){NULL}, function))
            return false;
        user_data = user;
        return true;
    }
    for (int domain = 0; domain < CUPTI_CB_DOMAIN_SIZE; domain++)
        for (int id = 0; id < MOST_IDS; id++)
            enabled[domain][id] = false;
    subscriber = NULL;
    return true;
}

void vgpu_enable_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, bool is_enabled) {
    if (domain < CUPTI_CB_DOMAIN_SIZE && id < MOST_IDS)
        enabled[domain][id] = is_enabled;
}

static void raise_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    CUpti_CallbackFunc function = subscriber;
    if (function && enabled[domain][id])
        function(user_data, domain, id, data);
}

void vgpu_raise_resource(CUpti_CallbackIdResource id, CUcontext context) {
    raise_callback(CUPTI_CB_DOMAIN_RESOURCE, id, &(CUpti_ResourceData){.context = context});
}

void vgpu_raise_call(CUpti_CallbackId id, CUpti_ApiCallbackSite site, vgpu_api_call *call) {
    static _Atomic uint32_t calls;
    if (site == CUPTI_API_ENTER)
        call->data.correlationId = ++calls;
    call->data.callbackSite = site;
    call->data.correlationData = &call->correlation;
    call->data.functionReturnValue = site == CUPTI_API_EXIT ? &call->result : NULL;
    cuCtxGetCurrent(&call->data.context);
    raise_callback(CUPTI_CB_DOMAIN_DRIVER_API, id, &call->data);
}

/* Other threads wait for the tool, and the tool itself may call cuInit. */
void vgpu_inject(void) {
    static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    static bool has_begun;
    static _Atomic bool is_done;
    if (is_done)
        return;
    pthread_mutex_lock(&lock);
    if (!has_begun) {
        has_begun = true;
        const char *path = getenv("CUDA_INJECTION64_PATH");
        void *tool = path && *path ? dlopen(path, RTLD_NOW) : NULL;
        int (*initialise)(void) = tool ? dlsym(tool, "InitializeInjection") : NULL;
        if (initialise)
            initialise();
        is_done = true;
    }
    pthread_mutex_unlock(&lock);
}
