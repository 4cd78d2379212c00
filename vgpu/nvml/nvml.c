/* The part of NVML that finds cards and says what memory is used on them, and by which process.
 * It is reached by dlsym, so any other call fails there, by name. */
#include "vgpu/driver/machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7 };

#define NOT_IN_MIG UINT32_MAX

/* A handle is the card's index plus one. */
typedef uintptr_t device_handle;

typedef struct {
    unsigned pid;
    unsigned long long used;
} process_info;

typedef struct {
    process_info process;
    unsigned gpu_instance, compute_instance;
} process_info_v2;

typedef struct {
    unsigned long long total, free, used;
} memory_info;

static int card_of(device_handle device) {
    return (int)device - 1;
}

VGPU_API int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = (unsigned)vgpu_get_machine()->cards;
    return SUCCESS;
}

VGPU_API int nvmlDeviceGetHandleByIndex_v2(unsigned index, device_handle *device) {
    if (index >= (unsigned)vgpu_get_machine()->cards)
        return INVALID_ARGUMENT;
    *device = index + 1;
    return SUCCESS;
}

VGPU_API int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, device_handle *device) {
    const char *bus = strchr(bus_id, ':');
    unsigned card = bus ? (unsigned)strtoul(bus + 1, NULL, 16) - 1 : VGPU_MAX_DEVICES;
    return nvmlDeviceGetHandleByIndex_v2(card, device) == SUCCESS ? SUCCESS : NOT_FOUND;
}

VGPU_API int nvmlDeviceGetHandleByUUID(const char *uuid, device_handle *device) {
    for (int card = 0; card < vgpu_get_machine()->cards; card++) {
        char text[64];
        vgpu_card_uuid_text(card, text, sizeof text);
        if (strcmp(text, uuid) == 0)
            return nvmlDeviceGetHandleByIndex_v2((unsigned)card, device);
    }
    return NOT_FOUND;
}

VGPU_API int nvmlDeviceGetUUID(device_handle device, char *uuid, unsigned size) {
    vgpu_card_uuid_text(card_of(device), uuid, size);
    return SUCCESS;
}

VGPU_API int nvmlDeviceGetName(device_handle device, char *name, unsigned size) {
    (void)device;
    snprintf(name, size, "%s", vgpu_get_machine()->model->product);
    return SUCCESS;
}

VGPU_API int nvmlDeviceGetMemoryInfo(device_handle device, memory_info *memory) {
    uint64_t total = vgpu_get_machine()->capacity, used = vgpu_card_used(card_of(device));
    *memory = (memory_info){total, vgpu_card_free(card_of(device)), used};
    return SUCCESS;
}

/* Each process has the virtual machine to itself. */
VGPU_API int nvmlDeviceGetComputeRunningProcesses(device_handle device, unsigned *count,
                                                  process_info *processes) {
    uint64_t used = vgpu_card_has_context(card_of(device)) ? vgpu_card_used(card_of(device)) : 0;
    unsigned room = *count;
    *count = used > 0;
    if (room < *count)
        return INSUFFICIENT_SIZE;
    if (used > 0)
        *processes = (process_info){(unsigned)getpid(), used};
    return SUCCESS;
}

VGPU_API int nvmlDeviceGetComputeRunningProcesses_v2(device_handle device, unsigned *count,
                                                     process_info_v2 *processes) {
    process_info only;
    int status = nvmlDeviceGetComputeRunningProcesses(device, count, &only);
    if (status == SUCCESS && *count > 0)
        *processes = (process_info_v2){only, NOT_IN_MIG, NOT_IN_MIG};
    return status;
}

VGPU_SAME_AS(nvmlDeviceGetComputeRunningProcesses_v2, nvmlDeviceGetComputeRunningProcesses_v3);

VGPU_API int nvmlSystemGetCudaDriverVersion_v2(int *version) {
    *version = VGPU_DRIVER_VERSION;
    return SUCCESS;
}

/* What NVML answers for a card with no NVLink. */
#define NO_NVLINK(name)                                                                                      \
    VGPU_API int name(void) {                                                                                \
        return NOT_SUPPORTED;                                                                                \
    }

NO_NVLINK(nvmlDeviceGetNvLinkRemoteDeviceType)
NO_NVLINK(nvmlDeviceGetNvLinkRemotePciInfo_v2)

/* How every version of the answer begins. */
typedef struct {
    unsigned version;
    unsigned char cluster[16];
    unsigned status, clique;
    unsigned char state; /* 0 for a card that is in no fabric */
} fabric_info;

/* PyTorch 2.13 takes a refusal here for an error. */
VGPU_API int nvmlDeviceGetGpuFabricInfoV(device_handle device, fabric_info *fabric) {
    (void)device;
    *fabric = (fabric_info){.version = fabric->version};
    return SUCCESS;
}

VGPU_ACCEPTED(nvmlInit)
VGPU_ACCEPTED(nvmlInit_v2)
VGPU_ACCEPTED(nvmlInitWithFlags)
VGPU_ACCEPTED(nvmlShutdown)
