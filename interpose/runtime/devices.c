#include "interpose/runtime/devices.h"

#include "interpose/runtime/loader.h"
#include "interpose/runtime/recorder.h"

#include <stdatomic.h>
#include <stdio.h>

#define DRIVER "libcuda.so.1"

static mt_driver_calls driver;
static _Atomic bool is_virtual;

static int fail(void) {
    return -1;
}

static void *find(const char *name) {
    void *function = mt_loaded_symbol(DRIVER, name);
    return function ? function : (void *)fail;
}

static void find_driver(void) {
    driver = (mt_driver_calls){
        .context = find("cuCtxGetCurrent"),
        .context_device = find("cuCtxGetDevice"),
        .count_devices = find("cuDeviceGetCount"),
        .device = find("cuDeviceGet"),
        .primary_context_state = find("cuDevicePrimaryCtxGetState"),
        .name = find("cuDeviceGetName"),
        .total_memory = find("cuDeviceTotalMem_v2"),
        .uuid = find("cuDeviceGetUuid_v2"),
        .address_range = find("cuMemGetAddressRange_v2"),
        .default_pool = find("cuDeviceGetDefaultMemPool"),
        .pool_attribute = find("cuMemPoolGetAttribute"),
        .graph_attribute = find("cuDeviceGetGraphMemAttribute"),
        .exchange_capture_mode = find("cuThreadExchangeStreamCaptureMode"),
    };
    is_virtual = mt_loaded_symbol(DRIVER, "memtrace_virtual_gpu") != NULL;
}

/* Not pthread_once: a thread that holds the loader's lock must never wait for one that needs it. */
const mt_driver_calls *mt_driver(void) {
    static _Atomic bool is_found;
    if (!is_found) {
        find_driver();
        is_found = (void *)driver.device != (void *)fail;
    }
    return &driver;
}

bool mt_is_gpu_virtual(void) {
    return is_virtual;
}

bool mt_has_primary_context(unsigned device) {
    int handle, is_active;
    return mt_driver()->device(&handle, (int)device) == 0 &&
           driver.primary_context_state(handle, &(unsigned){0}, &is_active) == 0 && is_active;
}

bool mt_device_uuid(unsigned device, char text[MT_UUID_TEXT_SIZE]) {
    int handle;
    unsigned char uuid[16];
    if (mt_driver()->device(&handle, (int)device) != 0 || driver.uuid(uuid, handle) != 0)
        return false;
    text += sprintf(text, "GPU");
    for (int i = 0; i < 16; i++)
        text += sprintf(text, "%s%02x", i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "", uuid[i]);
    return true;
}

void mt_describe_device(unsigned device) {
    static _Atomic bool described[MT_MAX_DEVICES];
    if (described[device] || atomic_exchange(&described[device], true))
        return;
    int handle;
    if (mt_driver()->device(&handle, (int)device) != 0) {
        described[device] = false; /* The driver may yet be initialised. */
        return;
    }
    if (is_virtual)
        mt_set_property("virtual", "1");
    mt_record record = {.type = MT_DEVICE, .device.index = device};
    char text[256];
    size_t capacity;
    if (driver.name(text, sizeof text, handle) == 0)
        record.device.name = mt_define_vital_string(text);
    if (driver.total_memory(&capacity, handle) == 0)
        record.device.capacity = capacity;
    if (mt_device_uuid(device, text))
        record.device.uuid = mt_define_vital_string(text);
    mt_define(&record);
}
