/* Reads the parameters of the driver's calls. */
#pragma once

#include "cupti/abi.h"
#include "cupti/call.h"

/* False for a call that we do not follow. Pointers among the parameters are read only after a success. */
bool mt_read_driver_call(uint32_t id, const mt_callback_data *data, mt_cuda_call *call);

/* Sets the call's memory and device from allocation properties, the driver's or the runtime's. */
void mt_read_placement(const mt_placement *placement, mt_cuda_memory on_device, mt_cuda_call *call);
