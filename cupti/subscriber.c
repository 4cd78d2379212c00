#include "cupti/subscriber.h"

#include "cupti/driver_calls.h"
#include "cupti/library.h"

#include <dlfcn.h>
#include <stdatomic.h>

typedef void callback(void *user, int domain, uint32_t id, const void *data);

static struct {
    int (*subscribe)(void **subscriber, callback *function, void *user);
    int (*unsubscribe)(void *subscriber);
    int (*enable)(uint32_t enable, void *subscriber, int domain, uint32_t id);
    int (*device_of)(void *context, uint32_t *device);
} cupti;

static const mt_cuda_sink *sink;
static void *_Atomic subscriber;
static _Atomic bool is_given_up;

static void set_context(mt_cuda_call *call, void *context) {
    call->context = (uintptr_t)context;
    uint32_t device;
    if (!call->names_device && context && cupti.device_of(context, &device) == MT_CUPTI_SUCCESS)
        call->device = device;
}

/* Only the outermost call counts, should the driver serve one by making another. */
static void on_driver_call(uint32_t id, const mt_callback_data *data) {
    static _Thread_local unsigned depth;
    mt_cuda_call call;
    if (!mt_read_driver_call(id, data, &call) || !data->correlation)
        return;
    if (data->site == MT_API_ENTER) {
        if (depth++ == 0)
            *data->correlation = sink->before(&call);
    } else if (depth > 0 && --depth == 0) {
        set_context(&call, data->context);
        sink->after(&call, *data->correlation);
    }
}

static void on_context(uint32_t id, void *const *context) {
    mt_cuda_call call = {.action = id == MT_CONTEXT_CREATED ? MT_CALL_OPEN_CONTEXT : MT_CALL_CLOSE_CONTEXT};
    set_context(&call, *context);
    sink->after(&call, sink->before(&call));
}

static void on_callback(void *user, int domain, uint32_t id, const void *data) {
    (void)user;
    if (domain == MT_DOMAIN_DRIVER)
        on_driver_call(id, data);
    else if (domain == MT_DOMAIN_RESOURCE && (id == MT_CONTEXT_CREATED || id == MT_CONTEXT_DESTROY_STARTING))
        on_context(id, data);
}

static bool load(const char *path) {
    void *library = mt_find_cupti(path);
    if (!library)
        return false;
    cupti.subscribe = dlsym(library, "cuptiSubscribe");
    cupti.unsubscribe = dlsym(library, "cuptiUnsubscribe");
    cupti.enable = dlsym(library, "cuptiEnableCallback");
    cupti.device_of = dlsym(library, "cuptiGetDeviceId");
    dlerror();
    return cupti.subscribe && cupti.unsubscribe && cupti.enable && cupti.device_of;
}

#define ID(name, id, reader) id,

/* Callbacks are enabled one by one, since a whole domain would slow every kernel launch. */
static int enable_callbacks(void *ours) {
    static const uint32_t ids[] = {MT_DRIVER_CALLS(ID)};
    int error = cupti.enable(1, ours, MT_DOMAIN_RESOURCE, MT_CONTEXT_CREATED);
    if (!error)
        error = cupti.enable(1, ours, MT_DOMAIN_RESOURCE, MT_CONTEXT_DESTROY_STARTING);
    for (size_t i = 0; i < sizeof ids / sizeof *ids && !error; i++)
        error = cupti.enable(1, ours, MT_DOMAIN_DRIVER, ids[i]);
    return error;
}

mt_subscription mt_subscribe(const mt_cuda_sink *given, const char *path, int *error) {
    *error = MT_CUPTI_SUCCESS;
    if (is_given_up || mt_is_called_by_cupti())
        return MT_SLOT_GIVEN_UP;
    if (!load(path))
        return MT_NO_CUPTI;
    if (!mt_is_driver_new_enough((const void *)cupti.subscribe))
        return MT_DRIVER_TOO_OLD;
    sink = given;
    void *ours;
    *error = cupti.subscribe(&ours, on_callback, NULL);
    if (*error)
        return *error == MT_CUPTI_OTHER_SUBSCRIBER ? MT_SLOT_TAKEN : MT_SUBSCRIPTION_REFUSED;
    *error = enable_callbacks(ours);
    subscriber = ours;
    if (!*error && !is_given_up)
        return MT_SUBSCRIBED;
    mt_give_up_slot();
    return *error ? MT_SUBSCRIPTION_REFUSED : MT_SLOT_GIVEN_UP;
}

const void *mt_function_in_cupti(void) {
    return (const void *)cupti.unsubscribe;
}

bool mt_give_up_slot(void) {
    is_given_up = true;
    void *ours = atomic_exchange(&subscriber, NULL);
    if (ours)
        cupti.unsubscribe(ours);
    return ours != NULL;
}
