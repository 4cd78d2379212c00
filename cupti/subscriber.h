/* Turns CUPTI's callbacks, which the driver raises beneath every runtime and library, into plain calls. */
#pragma once

#include "cupti/call.h"

/* These run on the calling thread, inside the driver, where no CUDA call is allowed. */
typedef struct {
    uint64_t (*before)(const mt_cuda_call *call);
    void (*after)(const mt_cuda_call *call, uint64_t from_before);
} mt_cuda_sink;

typedef enum {
    MT_SUBSCRIBED,
    MT_NO_CUPTI,
    MT_DRIVER_TOO_OLD,
    MT_SLOT_TAKEN,
    MT_SLOT_GIVEN_UP,
    MT_SUBSCRIPTION_REFUSED,
} mt_subscription;

/* Call once. The path is NULL to search for CUPTI. `error` gets CUPTI's own code. */
mt_subscription mt_subscribe(const mt_cuda_sink *sink, const char *path, int *error);

/* An address in the library that was subscribed to. */
const void *mt_function_in_cupti(void);

/* CUPTI allows one subscriber. This unsubscribes for good, and returns whether we were subscribed. A call
 * in flight may then get no `after`. */
bool mt_give_up_slot(void);
