/* NVML as it answers on the machines that $MACHINE names, in front of the virtual GPU's card. */
#include "vgpu/driver/machine.h"

#include <nvml.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HOST_PID = 4194200, NEIGHBOURS = 40 };

#define MIB (1ULL << 20)

static bool is(const char *machine) {
    const char *named = getenv("MACHINE");
    return named && strcmp(named, machine) == 0;
}

nvmlReturn_t nvmlInit_v2(void) {
    return is("no driver") ? NVML_ERROR_DRIVER_NOT_LOADED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
    *(const char **)device = "the only one";
    const char *prefix = is("mig") || is("locked mig") ? "MIG-" : "GPU-";
    return strstr(uuid, prefix) == uuid && !is("unknown device") ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

static unsigned long long neighbours_share(void) {
    return is("crowded container") || is("crowded")              ? 1024 * MIB
           : is("container") || is("shared") || is("driver 535") ? MIB
                                                                 : 0;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    (void)device;
    memory->total = vgpu_get_machine()->capacity;
    memory->used = vgpu_card_used(0) + NEIGHBOURS * neighbours_share();
    memory->free = memory->total - memory->used;
    return is("spark") ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

static nvmlReturn_t list(unsigned *count, nvmlProcessInfo_t *processes, unsigned pid,
                         unsigned long long used) {
    unsigned room = *count;
    *count = neighbours_share() ? 1 + NEIGHBOURS : 1;
    if (room < *count)
        return NVML_ERROR_INSUFFICIENT_SIZE;
    size_t stride = is("driver 535") ? sizeof(nvmlProcessDetail_v1_t) : sizeof(nvmlProcessInfo_t);
    for (unsigned i = 0; i < *count; i++) {
        nvmlProcessDetail_v1_t entry = {.pid = HOST_PID + 1 + i, .usedGpuMemory = neighbours_share()};
        if (i == *count / 2)
            entry = (nvmlProcessDetail_v1_t){.pid = pid, .usedGpuMemory = used};
        memcpy((char *)processes + i * stride, &entry, stride);
    }
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *infoCount,
                                                     nvmlProcessInfo_t *infos) {
    (void)device;
    if (is("locked mig"))
        return NVML_ERROR_NO_PERMISSION;
    if (is("mps"))
        return list(infoCount, infos, HOST_PID, 30 * MIB);
    return list(infoCount, infos, is("container") || is("crowded container") ? HOST_PID : (unsigned)getpid(),
                is("wsl") ? (unsigned long long)NVML_VALUE_NOT_AVAILABLE : vgpu_card_used(0));
}

nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *infoCount,
                                                        nvmlProcessInfo_t *infos) {
    (void)device;
    if (is("mps"))
        return list(infoCount, infos, (unsigned)getpid(), vgpu_card_used(0));
    *infoCount = 0;
    return NVML_SUCCESS;
}

/* PyTorch asks for these two as it words an OOM. */
nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *pciBusId, nvmlDevice_t *device) {
    *(const char **)device = pciBusId;
    return NVML_SUCCESS;
}

nvmlReturn_t list_nobody(nvmlDevice_t device,
                         unsigned *count) __asm__("nvmlDeviceGetComputeRunningProcesses");
nvmlReturn_t list_nobody(nvmlDevice_t device, unsigned *count) {
    (void)device;
    *count = 0;
    return NVML_SUCCESS;
}

/* And it only wants these to be there. */
#define PRESENT(name)                                                                                        \
    extern __typeof__(list_nobody) stub_##name __asm__(#name)                                                \
        __attribute__((alias("nvmlDeviceGetComputeRunningProcesses")));
PRESENT(nvmlDeviceGetNvLinkRemoteDeviceType)
PRESENT(nvmlDeviceGetNvLinkRemotePciInfo_v2)
PRESENT(nvmlSystemGetCudaDriverVersion_v2)
